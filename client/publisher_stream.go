package client

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/publish"
)

var errNoAnswer = status.Error(codes.DeadlineExceeded, "the server did not answer in time")

// publishStream is one PublishStream call, and its requests that are not answered yet.
type publishStream struct {
	call    waybillv1.PublisherService_PublishStreamClient
	ctx     context.Context
	cut     context.CancelCauseFunc
	timeout time.Duration
	// watchdog cuts the stream when the oldest request has waited for the timeout.
	watchdog *time.Timer

	mu         sync.Mutex
	unanswered queue[*flight]
	// retired says that the stream takes no more requests.
	retired bool
}

// sendOn sends a request on the stream or, if that is retired, on a new one. It returns the stream to use next.
func (p *Publisher) sendOn(stream *publishStream, f *flight) *publishStream {
	request := &waybillv1.PublishStreamRequest{Topic: p.topic, Messages: f.members.wire(), UnresolvedSince: f.members.doubts()}
	if stream == nil || !stream.expect(f) {
		if stream != nil {
			_ = stream.call.CloseSend()
		}
		var failed *CallError
		if stream, failed = p.openStream(); failed != nil {
			f.members.note(nil, failed, f.at)
			p.land(f)
			return nil
		}
		stream.expect(f)
		p.running.Go(func() { p.readAnswers(stream) })
	}
	// A failed Send ends the call, and the reader gets the status.
	_ = stream.call.Send(request)
	return stream
}

func (p *Publisher) openStream() (*publishStream, *CallError) {
	stream := &publishStream{timeout: p.client.timeout}
	stream.ctx, stream.cut = context.WithCancelCause(p.ctx)
	stream.watchdog = time.AfterFunc(stream.timeout, func() { stream.cut(errNoAnswer) })
	var err error
	if stream.call, err = p.client.publisher.PublishStream(stream.ctx); err != nil {
		defer stream.end()
		return nil, streamEnding(stream.ctx, err, 0)
	}
	return stream, nil
}

// expect reports whether the stream can still take a request, and if so awaits its answer.
func (s *publishStream) expect(f *flight) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.retired {
		return false
	}
	if s.unanswered.push(f); s.unanswered.len() == 1 {
		s.watchdog.Reset(s.timeout)
	}
	return true
}

// answered returns the request that a response belongs to, or nil if there is none.
func (s *publishStream) answered() *flight {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unanswered.len() == 0 {
		return nil
	}
	f := s.unanswered.pop()
	if s.watchdog.Stop(); s.unanswered.len() > 0 {
		s.watchdog.Reset(s.timeout - time.Since(s.unanswered.first().at))
	}
	return f
}

// close lets a stream that owes nothing end in an orderly way, if the server is prompt.
func (s *publishStream) close() {
	if s != nil {
		_ = s.call.CloseSend()
		s.watchdog.Reset(time.Second)
	}
}

func (s *publishStream) retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retired = true
}

// end returns the requests that will get no answer.
func (s *publishStream) end() []*flight {
	s.retire()
	s.cut(nil)
	s.watchdog.Stop()
	return s.unanswered.all()
}

func (p *Publisher) readAnswers(stream *publishStream) {
	var failed *CallError
	for departures := int32(1); ; departures = laterInStream {
		response, err := stream.call.Recv()
		if err != nil {
			failed = streamEnding(stream.ctx, err, departures)
			break
		}
		f := stream.answered()
		if f == nil {
			failed = unusable("it answers no request")
			break
		}
		f.members.note(response.GetResults(), nil, f.at)
		// Leaving a server that is stopping, before it cuts the stream, leaves nothing in doubt.
		if f.members[len(f.members)-1].failure().Code() == publish.CodeShuttingDown {
			stream.retire()
		}
		p.land(f)
	}
	for _, f := range stream.end() {
		f.members.note(nil, failed, f.at)
		p.land(f)
	}
}

// laterInStream counts as several departures: a refusal that ends a stream which had been working does not show that
// the unanswered requests were turned away.
const laterInStream = 2

// streamEnding says why a stream ended.
func streamEnding(ctx context.Context, err error, departures int32) *CallError {
	switch cause := context.Cause(ctx); {
	case errors.Is(err, io.EOF):
		err = status.Error(codes.Unavailable, "the server ended the stream")
	case cause != nil && status.Code(err) == codes.Canceled:
		err = cause
	}
	return newCallError(err, departures)
}
