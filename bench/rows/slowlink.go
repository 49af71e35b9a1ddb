package rows

import (
	"context"
	"io"
	"net"

	"golang.org/x/time/rate"
)

// slowLink returns the URL of a relay to the cell's broker that carries at most that many bytes a second toward it.
func (c *cell) slowLink(bytesPerSecond int) string {
	const burst = 64 << 10
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if !c.ok(err) {
		return ""
	}
	c.undo = append(c.undo, func() { listener.Close() })
	limiter := rate.NewLimiter(rate.Limit(bytesPerSecond), burst)
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(c.ctx, near, c.nats.Nodes[0].Addr, limiter)
		}
	}()
	return "nats://" + listener.Addr().String()
}

func relay(ctx context.Context, near net.Conn, address string, limiter *rate.Limiter) {
	defer near.Close()
	far, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer far.Close()
	go func() { _, _ = io.Copy(near, far) }()
	for chunk := make([]byte, limiter.Burst()/2); ; {
		size, err := near.Read(chunk)
		if err != nil || limiter.WaitN(ctx, size) != nil {
			return
		}
		if _, err := far.Write(chunk[:size]); err != nil {
			return
		}
	}
}
