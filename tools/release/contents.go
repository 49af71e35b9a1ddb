package main

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	mainPackage     = "./cmd/waybill"
	versionVariable = "github.com/waybill/waybill/internal/cli.releaseVersion"
)

var licenseName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice)([-_.][^.]*|.*\.(md|txt))?$`)

// file is one member of an archive.
type file struct {
	name       string
	data       []byte
	executable bool
}

func (f file) mode() fs.FileMode {
	if f.executable {
		return 0o755
	}
	return 0o644
}

type checkout struct {
	root string
	// committed dates every file, so that one commit always gives the same bytes.
	committed time.Time
}

func openCheckout() (source checkout, err error) {
	if source.root, err = source.output(nil, "git", "rev-parse", "--show-toplevel"); err != nil {
		return source, err
	}
	date, err := source.output(nil, "git", "log", "-1", "--no-show-signature", "--format=%cI")
	if err != nil {
		return source, err
	}
	source.committed, err = time.Parse(time.RFC3339, date)
	return source, err
}

func (c checkout) output(env []string, program string, args ...string) (string, error) {
	command := exec.Command(program, args...)
	command.Dir, command.Env, command.Stderr = c.root, append(os.Environ(), env...), os.Stderr
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w", program, args[0], err)
	}
	return strings.TrimSpace(string(output)), nil
}

func (c checkout) contents(version, system, arch string) ([]file, error) {
	target := []string{"CGO_ENABLED=0", "GOOS=" + system, "GOARCH=" + arch}
	binary, err := c.build(version, target)
	if err != nil {
		return nil, err
	}
	program := file{"waybill", binary, true}
	if system == "windows" {
		program.name += ".exe"
	}
	manual, err := c.manual()
	if err != nil {
		return nil, err
	}
	licenses, err := c.licenses(target)
	return slices.Concat([]file{program}, manual, licenses), err
}

func (c checkout) build(version string, target []string) ([]byte, error) {
	scratch, err := os.MkdirTemp("", "waybill-release")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	binary := filepath.Join(scratch, "waybill")
	if _, err := c.output(target, "go", "build", "-trimpath", "-ldflags=-s -w -X "+versionVariable+"="+version, "-o", binary, mainPackage); err != nil {
		return nil, err
	}
	return os.ReadFile(binary)
}

// manual takes tracked files only, which keeps the keys in deploy/certs out of a release.
func (c checkout) manual() (files []file, err error) {
	names, err := c.output(nil, "git", "ls-files", "-z", "LICENSE", "README.md", "CHANGELOG.md", "docs", "proto", "deploy", ":!*.go")
	if err != nil {
		return nil, err
	}
	for name := range strings.SplitSeq(strings.TrimSuffix(names, "\x00"), "\x00") {
		data, err := os.ReadFile(filepath.Join(c.root, name))
		if err != nil {
			return nil, err
		}
		files = append(files, file{name, data, path.Ext(name) == ".sh"})
	}
	return files, nil
}

// licenses gathers the notices of the linked modules, which their terms require beside a binary.
func (c checkout) licenses(target []string) (files []file, err error) {
	const format = "{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}"
	modules, err := c.output(target, "go", "list", "-deps", "-f", format, mainPackage)
	if err != nil {
		return nil, err
	}
	for _, line := range slices.Compact(slices.Sorted(strings.SplitSeq(modules, "\n"))) {
		module, dir, _ := strings.Cut(line, " ")
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.IsDir() || !licenseName.MatchString(entry.Name()) {
				continue
			}
			data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			if err != nil {
				return nil, err
			}
			files = append(files, file{name: path.Join("licenses", module, entry.Name()), data: data})
		}
	}
	return files, nil
}
