// Package waybilltest runs a real Waybill inside a test, and forces the outcome of publishes.
//
// Nothing is faked: a forced outcome leaves the topic as the same outcome would in production, so Lookup, Resolve, a
// retry and a receiver all see what they would see there.
package waybilltest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/app"
)

// Outcome is how publishes end.
type Outcome int32

const (
	// Confirmed leaves publishes alone, so a good one is CONFIRMED.
	Confirmed Outcome = iota
	// Rejected makes the server refuse them, with TOPIC_NOT_FOUND. Their ids stay free.
	Rejected
	// AmbiguousStored lets the server store them, and loses its answer.
	AmbiguousStored
	// AmbiguousNotStored loses them on the way to the server.
	AmbiguousNotStored
)

// Server is a Waybill on a loopback port, with an embedded broker and data of its own.
type Server struct {
	front   *front
	client  *client.Client
	closers []func() error
}

// Start is New for one test. It fails the test on error, and closes the Server when the test ends.
func Start(t testing.TB, topic string, subscriptions ...string) *Server {
	t.Helper()
	server, err := New(t.Context(), topic, subscriptions...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	})
	return server
}

// New starts a Server that has a topic and subscriptions of it. Create others through Client. ctx limits the start only.
func New(ctx context.Context, topic string, subscriptions ...string) (*Server, error) {
	server := &Server{}
	err := server.start(ctx)
	if err == nil {
		err = server.define(ctx, topic, subscriptions)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("waybilltest: %w", err), server.Close())
	}
	return server, nil
}

func (s *Server) start(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "waybilltest-")
	if err != nil {
		return err
	}
	s.closers = append(s.closers, func() error { return os.RemoveAll(dir) })
	waybill, err := app.Start(context.WithoutCancel(ctx), app.Config{Listen: "127.0.0.1:0", DataDir: dir})
	if err != nil {
		return err
	}
	s.closers = append(s.closers, waybill.Close)
	if s.front, err = startFront(waybill.Addr()); err != nil {
		return err
	}
	s.closers = append(s.closers, s.front.close)
	if s.client, err = client.New(s.Addr(), QuickRetries()); err != nil {
		return err
	}
	s.closers = append(s.closers, s.client.Close)
	return nil
}

func (s *Server) define(ctx context.Context, topic string, subscriptions []string) error {
	if _, err := s.client.CreateTopic(ctx, &client.Topic{Name: topic}); err != nil {
		return err
	}
	for _, name := range subscriptions {
		if _, err := s.client.CreateSubscription(ctx, &client.Subscription{Name: name, Topic: topic}); err != nil {
			return err
		}
	}
	return nil
}

// QuickRetries makes a client give up after three prompt attempts. Without it, a client retries a forced AMBIGUOUS
// until its timeout.
func QuickRetries() client.Option {
	return client.WithRetry(client.Retry{MaxAttempts: 3, Backoff: time.Millisecond})
}

// Addr is the HOST:PORT to connect to. Forced outcomes apply to every client of it.
func (s *Server) Addr() string { return s.front.listener.Addr().String() }

// Client is connected to the Server, with QuickRetries. The Server closes it.
func (s *Server) Client() *client.Client { return s.client }

// Force makes every publish end so, retries included, until the next Force. Other calls are left alone.
func (s *Server) Force(outcome Outcome) { s.front.outcome.Store(int32(outcome)) }

// Close stops the Server and deletes its data.
func (s *Server) Close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	s.closers = nil
	return err
}
