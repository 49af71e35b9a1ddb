package procs

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// Process is a program that can be stopped and started again, with the same ports and directory.
type Process struct {
	Name string
	// Dir holds the process's data.
	Dir string
	// Args and Env apply from the next Start. Env adds to this process's environment, less its WAYBILL_ variables.
	Args, Env []string

	program, logPath string
	probe            func(context.Context) error

	mu      sync.Mutex
	current *life
}

// life is one run of a process.
type life struct {
	process *os.Process
	exited  chan struct{}
	err     error // set before exited is closed
}

// Start starts the process unless it is running. It does not wait for readiness.
func (p *Process) Start() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current.running() {
		return nil
	}
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	command := exec.Command(p.program, p.Args...)
	inherited := slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "WAYBILL_") })
	command.Env = slices.Concat(inherited, p.Env)
	command.Stdout, command.Stderr, command.SysProcAttr = log, log, dieWithParent()
	next, started := &life{exited: make(chan struct{})}, make(chan error)
	go next.live(command, started)
	if err := <-started; err != nil {
		return fmt.Errorf("start %s: %w", p.Name, err)
	}
	p.current = next
	return nil
}

func (l *life) live(command *exec.Cmd, started chan<- error) {
	// Linux kills the child when the thread that started it ends, so the thread must last.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := command.Start()
	l.process = command.Process
	started <- err
	if err == nil {
		l.err = command.Wait()
		close(l.exited)
	}
}

func (l *life) running() bool {
	if l == nil {
		return false
	}
	select {
	case <-l.exited:
		return false
	default:
		return true
	}
}

func (p *Process) life() *life {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current
}

// Running reports whether the process is alive, frozen or not.
func (p *Process) Running() bool { return p.life().running() }

// PID is the process id of the latest run.
func (p *Process) PID() int { return p.life().process.Pid }

// Exited is closed when the latest run has ended.
func (p *Process) Exited() <-chan struct{} { return p.life().exited }

// WaitReady waits until the process says that it is ready. It fails at once if the process exits.
func (p *Process) WaitReady(ctx context.Context) error { return p.await(ctx, p.probe) }

func (p *Process) await(ctx context.Context, probe func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	current := p.life()
	go func() {
		select {
		case <-current.exited:
			cancel(fmt.Errorf("it exited (%w)", current.err))
		case <-ctx.Done():
		}
	}()
	if err := Await(ctx, probe); err != nil {
		return fmt.Errorf("%s is not ready: %w\n%s", p.Name, err, p.logTail())
	}
	return nil
}

// Kill is kill -9. It returns when the process is gone.
func (p *Process) Kill() {
	if current := p.life(); current.running() {
		_ = current.process.Kill()
		<-current.exited
	}
}

// Terminate sends SIGTERM and waits for the exit. It returns nil for exit status 0. Windows has no such signal.
func (p *Process) Terminate(ctx context.Context) error {
	current := p.life()
	if err := current.process.Signal(syscall.SIGTERM); err != nil {
		return fmt.Errorf("terminate %s: %w", p.Name, err)
	}
	select {
	case <-current.exited:
		return current.err
	case <-ctx.Done():
		return fmt.Errorf("%s is still running after SIGTERM: %w", p.Name, ctx.Err())
	}
}

// Quit ends the process with SIGQUIT, which makes a Go program write its goroutines to the log.
func (p *Process) Quit() {
	if current := p.life(); current.process.Signal(syscall.SIGQUIT) == nil && p.Thaw() == nil {
		<-current.exited
	}
	p.Kill()
}

// Restart kills the process if it is running, starts it and waits until it is ready.
func (p *Process) Restart(ctx context.Context) error {
	p.Kill()
	if err := p.Start(); err != nil {
		return err
	}
	return p.WaitReady(ctx)
}

// Freeze is SIGSTOP. On Windows it returns errors.ErrUnsupported.
func (p *Process) Freeze() error { return freeze(p.life().process) }

// Thaw is SIGCONT.
func (p *Process) Thaw() error { return thaw(p.life().process) }

// BreakWrites makes every write of the running process to a file fail, as on a full disk, until mend is called.
// That includes its log. Outside Linux it returns errors.ErrUnsupported.
func (p *Process) BreakWrites() (mend func() error, err error) { return breakWrites(p.PID()) }

// Log is all that the process has written to stdout and stderr, over all its runs.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.logPath) // A process that never started has no log.
	return string(text)
}

func (p *Process) logTail() string {
	const tailBytes = 4 << 10
	text := p.Log()
	return text[max(0, len(text)-tailBytes):]
}
