// Package procs runs real Waybill and NATS processes on loopback, and kills, freezes and restarts them.
// It builds both programs itself, so it needs only Go and a working directory inside this module.
package procs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/waybill/waybill/internal/faultkit/proxy"
)

// Lab owns a set of processes with their ports and directories.
type Lab struct {
	dir string

	mu           sync.Mutex
	processes    []*Process
	reservations []io.Closer
	proxies      []*proxy.Proxy
	counts       map[string]int
}

// New returns a lab that keeps its data and logs under dir. Close it when done.
func New(dir string) *Lab { return &Lab{dir: dir, counts: map[string]int{}} }

// TB is the part of testing.TB that ForTest needs.
type TB interface {
	TempDir() string
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
}

// ForTest returns a lab that closes with the test, and shows the end of each log if the test failed.
func ForTest(t TB) *Lab {
	lab := New(t.TempDir())
	t.Cleanup(func() {
		lab.Close()
		if t.Failed() {
			for _, process := range lab.Processes() {
				t.Logf("%s logged:\n%s", process.Name, process.logTail())
			}
		}
	})
	return lab
}

// Processes lists all that the lab has started, running or not.
func (l *Lab) Processes() []*Process {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.processes
}

// Close kills every process and gives up the ports.
func (l *Lab) Close() {
	for _, process := range l.Processes() {
		process.Kill()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, reservation := range l.reservations {
		reservation.Close()
	}
	for _, p := range l.proxies {
		p.Close()
	}
}

// StartProxy starts a proxy that closes with the lab.
func (l *Lab) StartProxy(target string, protocol proxy.Protocol) (*proxy.Proxy, error) {
	p, err := proxy.Start(target, protocol)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.proxies = append(l.proxies, p)
	return p, nil
}

// newProcess prepares a process of the given kind, with a directory of its own.
func (l *Lab) newProcess(kind, program string) (*Process, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[kind]++
	name := fmt.Sprintf("%s-%d", kind, l.counts[kind])
	process := &Process{Name: name, Dir: filepath.Join(l.dir, name), logPath: filepath.Join(l.dir, name+".log"), program: program}
	l.processes = append(l.processes, process)
	return process, os.MkdirAll(process.Dir, 0o700)
}

// reserve fills each target with a loopback address that stays free while its process is down. The ports lie
// below the range that systems hand out by themselves, and a UDP socket of the same number keeps other labs off.
func (l *Lab) reserve(targets ...*string) error {
	const lowest, count, tries = 12000, 18000, 1000
	l.mu.Lock()
	defer l.mu.Unlock()
	for try := 0; len(targets) > 0; try++ {
		if try == tries {
			return errors.New("found no free loopback port")
		}
		addr := fmt.Sprintf("127.0.0.1:%d", lowest+rand.IntN(count))
		reservation, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		l.reservations = append(l.reservations, reservation)
		if probe, err := net.Listen("tcp", addr); err == nil {
			probe.Close()
			*targets[0], targets = addr, targets[1:]
		}
	}
	return nil
}

// Await repeats probe until it succeeds. If ctx ends first, it returns the probe's last error.
func Await(ctx context.Context, probe func(context.Context) error) error {
	const interval, patience = 20 * time.Millisecond, 3 * time.Second
	var last error
	for {
		attempt, cancel := context.WithTimeout(ctx, patience)
		err := probe(attempt)
		cancel()
		if err == nil {
			return nil
		}
		// A try that ctx cut short says less than the one before it.
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), last)
		case <-time.After(interval):
		}
	}
}
