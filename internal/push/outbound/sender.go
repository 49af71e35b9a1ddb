package outbound

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/waybill/waybill/internal/push/attempt"
)

const (
	// MaxBody is how much of a response body is read.
	MaxBody = 64 << 10
	// maxHeader is generous, because a response whose header passes it is lost.
	maxHeader = 1 << 20
	// bodyTimeout bounds the wait for a body, which can refine a verdict but not change it.
	bodyTimeout = 2 * time.Second
	// A request that meets a closing connection is ambiguous, so HTTP/1.1
	// connections are dropped before the five seconds that many servers allow.
	idleHTTP1 = 4 * time.Second
	// HTTP/2 connections are checked with pings, and APNs asks that they be kept.
	idleHTTP2    = 3 * time.Minute
	pingInterval = 30 * time.Second
)

// Options configures a Sender.
type Options struct {
	Guard *Guard
	// TLS is nil for the system's roots.
	TLS *tls.Config
	// Concurrency is how many requests may be under way, and so how many idle connections are kept.
	Concurrency int
	// HTTP2 offers HTTP/2 as well as HTTP/1.1. Without it, a connection that
	// the server retires or loses puts at most one attempt in doubt.
	HTTP2 bool
}

// Sender is the one way in which adapters make HTTP requests. It uses no proxy,
// follows no redirect and never sends a POST twice.
type Sender struct {
	transport *http.Transport
}

// NewSender returns a sender with its own pool of connections.
func NewSender(o Options) *Sender {
	t := &http.Transport{
		DialContext:            o.Guard.DialContext,
		TLSClientConfig:        o.TLS.Clone(),
		TLSHandshakeTimeout:    dialTimeout,
		DisableCompression:     true,
		MaxIdleConns:           o.Concurrency,
		MaxIdleConnsPerHost:    o.Concurrency,
		IdleConnTimeout:        idleHTTP1,
		MaxResponseHeaderBytes: maxHeader,
		Protocols:              new(http.Protocols),
	}
	t.Protocols.SetHTTP1(true)
	if o.HTTP2 {
		t.Protocols.SetHTTP2(true)
		t.IdleConnTimeout = idleHTTP2
		t.HTTP2 = &http.HTTP2Config{SendPingTimeout: pingInterval}
	}
	return &Sender{t}
}

// NewPost returns a POST that net/http cannot replay: it has a body, even if an
// empty one, and no GetBody with which to rewind it.
func NewPost(target *url.URL, contentType string, body []byte) *http.Request {
	r := NewGet(target)
	r.Method = http.MethodPost
	r.Header["Content-Type"] = []string{contentType}
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return r
}

// NewGet returns a GET.
func NewGet(target *url.URL) *http.Request {
	header := make(http.Header, 8)
	header["User-Agent"] = []string{"Waybill"}
	return &http.Request{Method: http.MethodGet, URL: target, Host: target.Host, Header: header}
}

// Reply is the observation of a request, and the raw material for adding the
// provider's code and reference to it.
type Reply struct {
	Observation attempt.Observation
	Header      http.Header
	// Body is as much of the body as could be read, up to MaxBody.
	Body []byte
}

// Do sends the request once. Only a request that never had a connection counts
// as not sent: neither the kind of error nor any later trace event is proof.
func (s *Sender) Do(ctx context.Context, request *http.Request) Reply {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}

	response, err := s.transport.RoundTrip(request.WithContext(httptrace.WithClientTrace(ctx, trace)))
	now := time.Now()
	if err != nil {
		o := attempt.Unsent(CauseOf(ctx, err), now)
		if connected.Load() {
			o.Transmission = attempt.Unanswered
		}
		return Reply{Observation: o}
	}
	defer func() { _ = response.Body.Close() }()
	return Reply{Observation: observe(response, now), Header: response.Header, Body: readBody(response, cancel)}
}

func observe(response *http.Response, now time.Time) attempt.Observation {
	o := attempt.Observation{At: now, Transmission: attempt.Answered, Status: response.StatusCode}
	if response.StatusCode >= http.StatusBadRequest {
		if wait, ok := attempt.ParseRetryAfter(response.Header["Retry-After"], now); ok {
			o.RetryAfter = &wait
		}
	}
	return o
}

func readBody(response *http.Response, abort func()) []byte {
	// After a 101 the body is the bare connection, which abort would not interrupt.
	if response.ContentLength == 0 || response.StatusCode < http.StatusOK {
		return nil
	}
	defer time.AfterFunc(bodyTimeout, abort).Stop()
	body, _ := io.ReadAll(io.LimitReader(response.Body, MaxBody)) // The status stands whatever happens here.
	return body
}

// Close drops idle connections.
func (s *Sender) Close() { s.transport.CloseIdleConnections() }
