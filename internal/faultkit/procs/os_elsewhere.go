//go:build !linux

package procs

import (
	"errors"
	"syscall"
)

// dieWithParent has no counterpart outside Linux, where Lab.Close alone ends the children.
func dieWithParent() *syscall.SysProcAttr { return nil }

func breakWrites(int) (mend func() error, err error) { return nil, errors.ErrUnsupported }
