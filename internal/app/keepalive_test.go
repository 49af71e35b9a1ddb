package app_test

import (
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
)

// impatientProxy relays one connection, and cuts it after a silence. It closes outlived once the connection has
// been kept up for longer than that without a word from either application.
type impatientProxy struct {
	net.Listener
	patience   time.Duration
	quietSince atomic.Pointer[time.Time]
	outlived   chan struct{}
}

func startImpatientProxy(t *testing.T, target string, patience time.Duration) *impatientProxy {
	p := &impatientProxy{Listener: rig.Must(net.Listen("tcp", "127.0.0.1:0"))(t), patience: patience, outlived: make(chan struct{}, 1)}
	t.Cleanup(func() { _ = p.Close() })
	server := rig.Must(net.Dial("tcp", target))(t)
	go func() {
		defer server.Close()
		if caller, err := p.Accept(); err == nil {
			defer caller.Close()
			go p.relay(caller, server)
			p.relay(server, caller)
		}
	}()
	return p
}

func (p *impatientProxy) relay(to, from net.Conn) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		_ = from.SetReadDeadline(time.Now().Add(p.patience))
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		_, _ = to.Write(buffer[:n])
		if since := p.quietSince.Load(); since != nil && time.Since(*since) > p.patience && p.quietSince.CompareAndSwap(since, nil) {
			close(p.outlived)
		}
	}
}

func TestKeepaliveHoldsADefaultClientsStreamOpenThroughAnIdleProxy(t *testing.T) {
	t.Parallel()
	for keepalive, survives := range map[time.Duration]bool{time.Second: true, time.Hour: false} {
		t.Run(keepalive.String(), func(t *testing.T) {
			t.Parallel()
			config := shop(t, "")
			config.Keepalive = keepalive
			instance, c := launch(t, config)
			proxy := startImpatientProxy(t, instance.App.Addr(), 3500*time.Millisecond)
			stream := rig.Must(rig.Dial(t, proxy.Addr().String()).ReceiveStream(rig.Context(t)))(t)
			check(t, stream.Send(&waybillv1.ReceiveStreamRequest{Subscription: "billing", Credit: &waybillv1.Credit{Messages: 1}}))
			proxy.quietSince.Store(new(time.Now()))
			received := make(chan error, 1)
			go func() { _, err := stream.Recv(); received <- err }()
			var err error
			select {
			case <-proxy.outlived:
				rig.Must(c.Publish(rig.Context(t), "orders", client.Message{ID: "after the silence"}))(t)
				err = <-received
			case err = <-received:
			}
			if (err == nil) != survives {
				t.Errorf("the stream got %v", err)
			}
		})
	}
}
