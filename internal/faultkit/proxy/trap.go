package proxy

import (
	"bytes"
	"slices"
	"sync"
)

// Action is what a fault does to the request that it catches.
type Action uint8

const (
	// CutBeforeRequest breaks the connection, and the server sees none of the request's body.
	CutBeforeRequest Action = iota + 1
	// CutMidRequest breaks the connection after half of the request's frame.
	CutMidRequest
	// CutBeforeReply lets the request through, waits for the server's reply, drops it and breaks the connection.
	CutBeforeReply
	// HoldRequest holds the request, and all behind it on its connection, until Release.
	HoldRequest
	// HoldReply lets the request through and holds the reply, and all behind it, until Release.
	HoldReply
	// StrandRequest breaks the caller's side at once and delivers the request on Release: a write that lands late.
	StrandRequest
	// DropReply lets the request through and loses only its reply.
	DropReply
)

// Fault describes one fault.
type Fault struct {
	Action Action
	// Containing picks the first request with this text in one frame, such as a message id. Empty picks any request.
	Containing string
	// ThenRefuse makes the proxy close new connections from the moment of the fault until Accept.
	ThenRefuse bool
}

// Trap is a fault that waits for its request. It springs at most once.
type Trap struct {
	proxy    *Proxy
	fault    Fault
	sprung   chan struct{}
	released chan struct{}
	release  sync.Once
}

// Arm sets a trap for the next matching request on any connection. On a gRPC stream, "the reply" is the
// stream's next response.
func (p *Proxy) Arm(fault Fault) *Trap {
	trap := &Trap{proxy: p, fault: fault, sprung: make(chan struct{}), released: make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.armed = append(p.armed, trap)
	return trap
}

// Sprung is closed when the fault happens. For the actions on a reply, the server has answered by then.
func (t *Trap) Sprung() <-chan struct{} { return t.sprung }

// Release lets held traffic go on, and disarms a trap that has not sprung.
func (t *Trap) Release() {
	t.release.Do(func() { close(t.released) })
	t.proxy.mu.Lock()
	defer t.proxy.mu.Unlock()
	t.proxy.armed = slices.DeleteFunc(t.proxy.armed, func(armed *Trap) bool { return armed == t })
}

func (t *Trap) spring() {
	if t.fault.ThenRefuse {
		t.proxy.setRefusing(true)
	}
	close(t.sprung)
}

// takeTrap removes and returns the first trap that wants this request, or nil.
func (p *Proxy) takeTrap(request []byte) *Trap {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, trap := range p.armed {
		if bytes.Contains(request, []byte(trap.fault.Containing)) {
			p.armed = slices.Delete(p.armed, i, i+1)
			return trap
		}
	}
	return nil
}
