package procs

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// dieWithParent ends the child even if this process is killed or panics before Lab.Close.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// breakWrites sets the file size limit to zero. Unlike permissions, that binds open files, and root too.
func breakWrites(pid int) (mend func() error, err error) {
	var before unix.Rlimit
	if err := unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &before); err != nil {
		return nil, err
	}
	mend = func() error { return unix.Prlimit(pid, unix.RLIMIT_FSIZE, &before, nil) }
	return mend, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Max: before.Max}, nil)
}
