// Package gen holds the Go code generated from proto/. Regenerate it with `go generate ./gen`.
package gen

//go:generate go -C .. tool -modfile=tools/go.mod buf generate
