// Package proxy is a loopback TCP proxy that loses, cuts and delays gRPC or NATS traffic on demand.
// It reads both protocols' frames, so a fault hits a real request or its reply and never a ping.
package proxy

import (
	"fmt"
	"net"
	"sync"
)

// Proxy forwards connections to one target.
type Proxy struct {
	target   string
	protocol Protocol
	listener net.Listener
	running  sync.WaitGroup

	mu       sync.Mutex
	links    map[*link]struct{}
	armed    []*Trap
	refusing bool
	thawed   chan struct{} // closed unless frozen
}

// Start listens on a free loopback port and forwards to target, a host:port that need not be up yet.
func Start(target string, protocol Protocol) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start a proxy to %s: %w", target, err)
	}
	p := &Proxy{target: target, protocol: protocol, listener: listener, links: map[*link]struct{}{}, thawed: make(chan struct{})}
	close(p.thawed)
	p.running.Go(p.acceptAll)
	return p, nil
}

// Addr is the host:port to connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Close ends every connection and waits for the proxy's goroutines.
func (p *Proxy) Close() {
	p.listener.Close()
	p.Refuse()
	p.running.Wait()
}

// CutAll breaks every open connection. New ones are still accepted.
func (p *Proxy) CutAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.cut()
	}
}

// Refuse breaks every open connection, and closes new ones unread until Accept.
func (p *Proxy) Refuse() {
	p.setRefusing(true)
	p.CutAll()
}

// Accept ends a Refuse.
func (p *Proxy) Accept() { p.setRefusing(false) }

func (p *Proxy) setRefusing(refusing bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusing = refusing
}

// Freeze holds all traffic in both directions, pings too, until Thaw. Nothing is lost.
func (p *Proxy) Freeze() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if isClosed(p.thawed) {
		p.thawed = make(chan struct{})
	}
}

// Thaw ends a Freeze.
func (p *Proxy) Thaw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !isClosed(p.thawed) {
		close(p.thawed)
	}
}

func (p *Proxy) thawSignal() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.thawed
}

func (p *Proxy) acceptAll() {
	for {
		caller, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() { p.serve(caller) })
	}
}

func (p *Proxy) serve(caller net.Conn) {
	defer caller.Close()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	l := newLink(p, caller, server)
	defer l.cut()
	if p.admit(l) {
		l.run()
		p.forget(l)
	}
}

func (p *Proxy) admit(l *link) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.refusing {
		p.links[l] = struct{}{}
	}
	return !p.refusing
}

func (p *Proxy) forget(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, l)
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
