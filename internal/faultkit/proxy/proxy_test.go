package proxy_test

import (
	"context"
	"net"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/faultkit/proxy"
)

// hop is a real server behind a proxy. Each call uses a connection of its own.
type hop struct {
	*proxy.Proxy
	seen chan string
	call func(text string) error
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newHop(t *testing.T, target string, protocol proxy.Protocol) *hop {
	p, err := proxy.Start(target, protocol)
	must(t, err)
	t.Cleanup(p.Close)
	return &hop{Proxy: p, seen: make(chan string, 8)}
}

type admin struct {
	waybillv1.UnimplementedAdminServiceServer
	seen chan<- string
}

func (a admin) GetTopic(_ context.Context, request *waybillv1.GetTopicRequest) (*waybillv1.GetTopicResponse, error) {
	a.seen <- request.GetName()
	return &waybillv1.GetTopicResponse{}, nil
}

func grpcHop(t *testing.T) *hop {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	h, server := newHop(t, listener.Addr().String(), proxy.GRPC), grpc.NewServer()
	waybillv1.RegisterAdminServiceServer(server, admin{seen: h.seen})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	h.call = func(text string) error {
		conn, err := grpc.NewClient(h.Addr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			return err
		}
		defer conn.Close()
		_, err = waybillv1.NewAdminServiceClient(conn).GetTopic(t.Context(), &waybillv1.GetTopicRequest{Name: text})
		return err
	}
	return h
}

func natsHop(t *testing.T) *hop {
	server, err := natsserver.NewServer(&natsserver.Options{Host: "127.0.0.1", Port: -1, NoSigs: true})
	must(t, err)
	server.Start()
	t.Cleanup(server.Shutdown)
	if !server.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	h := newHop(t, server.Addr().String(), proxy.NATS)
	responder, err := nats.Connect(server.ClientURL())
	must(t, err)
	t.Cleanup(responder.Close)
	_, err = responder.Subscribe("echo", func(m *nats.Msg) {
		h.seen <- string(m.Data)
		_ = m.Respond(nil)
	})
	must(t, err)
	must(t, responder.Flush())
	h.call = func(text string) error {
		conn, err := nats.Connect(h.Addr(), nats.NoReconnect(), nats.Timeout(time.Minute))
		if err != nil {
			return err
		}
		defer conn.Close()
		_, err = conn.Request("echo", []byte(text), time.Minute)
		return err
	}
	return h
}

func onBothHops(t *testing.T, name string, test func(*testing.T, *hop)) {
	for protocol, start := range map[string]func(*testing.T) *hop{"gRPC": grpcHop, "NATS": natsHop} {
		t.Run(name+"/"+protocol, func(t *testing.T) {
			t.Parallel()
			test(t, start(t))
		})
	}
}

// pass makes a call that must succeed, and must be the next that the server sees.
func (h *hop) pass(t *testing.T, text string) {
	t.Helper()
	must(t, h.call(text))
	h.expect(t, text)
}

func (h *hop) expect(t *testing.T, want string) {
	t.Helper()
	if got := <-h.seen; got != want {
		t.Fatalf("the server saw %q, want %q", got, want)
	}
}

func TestTraps(t *testing.T) {
	for name, c := range map[string]struct {
		action                         proxy.Action
		seenAtOnce, seenLate, answered bool
	}{
		"cut before request": {action: proxy.CutBeforeRequest},
		"cut mid-request":    {action: proxy.CutMidRequest},
		"cut before reply":   {action: proxy.CutBeforeReply, seenAtOnce: true},
		"hold request":       {action: proxy.HoldRequest, seenLate: true, answered: true},
		"hold reply":         {action: proxy.HoldReply, seenAtOnce: true, answered: true},
	} {
		onBothHops(t, name, func(t *testing.T, h *hop) {
			trap := h.Arm(proxy.Fault{Action: c.action, Containing: "victim"})
			h.pass(t, "before")
			outcome := make(chan error, 1)
			go func() { outcome <- h.call("victim") }()
			<-trap.Sprung()
			if c.seenAtOnce {
				h.expect(t, "victim")
			}
			h.pass(t, "during")
			if c.answered && len(outcome) > 0 {
				t.Fatal("the call ended while it was held")
			}
			trap.Release()
			if err := <-outcome; (err == nil) != c.answered {
				t.Fatalf("the call ended with %v", err)
			}
			if c.seenLate {
				h.expect(t, "victim")
			}
			h.pass(t, "victim again")
		})
	}
}

func TestStrandedRequestLandsAfterItsCallerGaveUp(t *testing.T) {
	h := natsHop(t)
	trap := h.Arm(proxy.Fault{Action: proxy.StrandRequest})
	if h.call("late") == nil {
		t.Fatal("the stranded call was answered")
	}
	h.pass(t, "overtaker")
	trap.Release()
	h.expect(t, "late")
}

func TestRefuseAndFreeze(t *testing.T) {
	onBothHops(t, "refuse", func(t *testing.T, h *hop) {
		h.Arm(proxy.Fault{Action: proxy.CutBeforeRequest, ThenRefuse: true})
		if h.call("cut") == nil || h.call("refused") == nil {
			t.Fatal("a call got through")
		}
		h.Accept()
		h.pass(t, "accepted")
	})
	onBothHops(t, "freeze", func(t *testing.T, h *hop) {
		h.Freeze()
		outcome := make(chan error, 1)
		go func() { outcome <- h.call("frozen") }()
		select {
		case <-h.seen:
			t.Fatal("a call got through")
		case <-time.After(50 * time.Millisecond):
		}
		h.Thaw()
		must(t, <-outcome)
	})
}
