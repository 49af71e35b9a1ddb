package demo

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/waybill/waybill/internal/faultkit/proxy"
)

// loseWrites cuts the broker's connection under an order, until the caller's time is up. Mostly the write is lost,
// which leaves the order unresolved; every third time it is the reply, and the order turns out to be held.
func (s *Shop) loseWrites(ctx context.Context) {
	every(ctx, 45*time.Second, func(round int) {
		order, action := s.newOrder(), proxy.CutBeforeRequest
		if round%3 == 2 {
			action = proxy.CutBeforeReply
		}
		s.brokerUp.Lock()
		defer s.brokerUp.Unlock()
		trap := s.brokerLink.Arm(proxy.Fault{Action: action, Containing: order.ID, ThenRefuse: true})
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, _ = s.client.Publish(ctx, orders, order)
		trap.Release()
		s.brokerLink.Accept()
	})
}

// startCarrier runs a webhook that is sometimes busy, and sometimes hangs up after it has read a request.
func startCarrier() (url string, stop func() error, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	var requests atomic.Int64
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch requests.Add(1) % 50 {
		case 1, 20, 35:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 2:
			panic(http.ErrAbortHandler)
		}
	})}
	go func() { _ = server.Serve(listener) }()
	return "http://" + listener.Addr().String() + "/shipments", server.Close, nil
}
