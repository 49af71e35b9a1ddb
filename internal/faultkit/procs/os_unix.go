//go:build unix

package procs

import (
	"os"
	"syscall"
)

const exeSuffix = ""

func freeze(process *os.Process) error { return process.Signal(syscall.SIGSTOP) }

func thaw(process *os.Process) error { return process.Signal(syscall.SIGCONT) }
