//go:build !linux

package procs

import "syscall"

// dieWithParent has no counterpart outside Linux, where Lab.Close alone ends the children.
func dieWithParent() *syscall.SysProcAttr { return nil }
