// Package client is the Go SDK of Waybill.
//
// Every publish ends CONFIRMED, REJECTED or AMBIGUOUS, and the error is nil for CONFIRMED only, so a caller
// who checks nothing but the error never takes doubt for success. Settlements work the same way.
//
// A [Client] makes single calls. A [Publisher] batches and pipelines publishes, and a [Subscriber] runs a handler on
// a subscription's messages. Package waybilltest forces each outcome in tests.
package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/publish"
)

// DefaultAddress is where a server listens unless told otherwise.
const DefaultAddress = "127.0.0.1:7600"

// Message is what a producer publishes and a receiver gets.
type Message = publish.Message

// Client is a connection to Waybill. It is safe for concurrent use.
type Client struct {
	conn    *grpc.ClientConn
	retry   Retry
	timeout time.Duration

	publisher   waybillv1.PublisherServiceClient
	subscriber  waybillv1.SubscriberServiceClient
	evidence    waybillv1.EvidenceServiceClient
	admin       waybillv1.AdminServiceClient
	deadLetters waybillv1.DeadLetterServiceClient
	push        waybillv1.PushServiceClient
}

// New returns a client of the server at address, which is HOST:PORT, or several of those separated by commas.
// It connects on first use, and again whenever the connection breaks.
func New(address string, options ...Option) (*Client, error) {
	chosen := settings{timeout: 30 * time.Second}
	for _, option := range options {
		option(&chosen)
	}
	if chosen.timeout <= 0 {
		return nil, errors.New("waybill: the timeout must be above zero")
	}
	conn, err := dial(address, &chosen)
	if err != nil {
		return nil, fmt.Errorf("waybill: %w", err)
	}
	return &Client{
		conn:        conn,
		retry:       chosen.retry.withDefaults(),
		timeout:     chosen.timeout,
		publisher:   waybillv1.NewPublisherServiceClient(conn),
		subscriber:  waybillv1.NewSubscriberServiceClient(conn),
		evidence:    waybillv1.NewEvidenceServiceClient(conn),
		admin:       waybillv1.NewAdminServiceClient(conn),
		deadLetters: waybillv1.NewDeadLetterServiceClient(conn),
		push:        waybillv1.NewPushServiceClient(conn),
	}, nil
}

// Conn is the underlying connection, for generated stubs and health checks.
func (c *Client) Conn() grpc.ClientConnInterface { return c.conn }

// Close ends the connection and the calls on it. Close publishers and stop subscribers first.
func (c *Client) Close() error { return c.conn.Close() }

// bound gives a call the client's timeout, lengthened by extra, unless the caller has set a deadline.
func (c *Client) bound(ctx context.Context, extra time.Duration) (context.Context, context.CancelFunc) {
	if _, set := ctx.Deadline(); set {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, c.timeout+extra)
}
