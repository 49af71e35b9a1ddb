package proxy

import (
	"bufio"
	"net"
	"sync"
)

const bufferBytes = 64 << 10

// link is one proxied connection.
type link struct {
	proxy          *Proxy
	caller, server net.Conn
	broken         chan struct{}
	cut            func()

	mu       sync.Mutex
	awaiting map[string]*Trap // by call: traps whose request has gone through
}

func newLink(p *Proxy, caller, server net.Conn) *link {
	l := &link{proxy: p, caller: caller, server: server, broken: make(chan struct{}), awaiting: map[string]*Trap{}}
	l.cut = sync.OnceFunc(func() {
		close(l.broken)
		caller.Close()
		server.Close()
	})
	return l
}

func (l *link) run() {
	var requests sync.WaitGroup
	requests.Go(func() {
		l.pump(l.caller, l.server, l.proxy.protocol.requests(), l.passRequest)
		// A half close lets the server read all that was sent; a full one could reset the connection first.
		if server, ok := l.server.(*net.TCPConn); !ok || server.CloseWrite() != nil {
			l.cut()
		}
	})
	l.pump(l.server, l.caller, l.proxy.protocol.replies(), l.passReply)
	l.cut()
	requests.Wait()
}

// pump copies frames until the source ends or pass says no. It outlives a failed write, since the
// other direction may still hold a request that is to land late.
func (l *link) pump(from, to net.Conn, next frameReader, pass func(*frame, *bufio.Writer) bool) {
	out := bufio.NewWriterSize(to, bufferBytes)
	defer out.Flush()
	in := bufio.NewReaderSize(flushingReader{from, out}, bufferBytes)
	for {
		f, err := next(in)
		if err != nil || !l.waitFor(l.proxy.thawSignal(), out) || f.call != "" && !pass(&f, out) {
			return
		}
		_, _ = out.Write(f.bytes)
	}
}

// flushingReader sends what is buffered before it waits for more.
type flushingReader struct {
	from net.Conn
	out  *bufio.Writer
}

func (r flushingReader) Read(into []byte) (int, error) {
	_ = r.out.Flush()
	return r.from.Read(into)
}

func (l *link) passRequest(request *frame, out *bufio.Writer) bool {
	trap := l.proxy.takeTrap(request.bytes)
	if trap == nil {
		return true
	}
	switch trap.fault.Action {
	case CutBeforeReply, HoldReply, DropReply:
		l.mu.Lock()
		defer l.mu.Unlock()
		l.awaiting[request.call] = trap
		return true
	case HoldRequest:
		trap.spring()
		return l.waitFor(trap.released, out)
	case StrandRequest:
		trap.spring()
		l.caller.Close()
		return l.waitFor(trap.released, out)
	case CutMidRequest:
		_, _ = out.Write(request.bytes[:len(request.bytes)/2])
	case CutBeforeRequest:
	}
	_ = out.Flush()
	trap.spring()
	l.cut()
	return false
}

func (l *link) passReply(reply *frame, out *bufio.Writer) bool {
	l.mu.Lock()
	trap := l.awaiting[reply.call]
	delete(l.awaiting, reply.call)
	l.mu.Unlock()
	if trap == nil || isClosed(trap.released) {
		return true
	}
	trap.spring()
	if trap.fault.Action == DropReply {
		reply.bytes = nil
		return true
	}
	return trap.fault.Action == HoldReply && l.waitFor(trap.released, out)
}

// waitFor reports whether the signal came before the link broke.
func (l *link) waitFor(signal <-chan struct{}, out *bufio.Writer) bool {
	if isClosed(signal) {
		return true
	}
	_ = out.Flush()
	select {
	case <-signal:
		return true
	case <-l.broken:
		return false
	}
}
