package procs

import "syscall"

// dieWithParent ends the child even if this process is killed or panics before Lab.Close.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
