package server

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill/waybill/internal/problem"
)

const (
	// A stream is not read further while this much of it is unanswered.
	streamWindowBytes    = 6 << 20
	streamWindowRequests = 1024
	// quietPeriod is how long a stream must be idle before a shutdown ends it. Ending it sooner would
	// leave requests that are on their way without an answer.
	quietPeriod = 500 * time.Millisecond
)

var errShuttingDown = problem.ShuttingDown.Errorf("the server is shutting down")

// answer waits for the response to a request that has begun. A nil response is not sent.
type answer[Response any] func() (*Response, error)

// pipeline serves a stream whose requests overlap, and are answered in order.
type pipeline[Request, Response any] struct {
	receive func() (*Request, error)
	send    func(*Response) error
	// begin starts on a request, and says how much memory it holds. An error ends the stream, after
	// every earlier request has been answered.
	begin func(*Request) (answer[Response], int, error)
	// draining ends when the server begins to shut down.
	draining context.Context
}

type inFlight[Response any] struct {
	answer   answer[Response]
	response *Response
	weight   int64
}

// run returns nil once the caller has closed its side and everything is answered.
func (p pipeline[Request, Response]) run(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	window := &window{freed: make(chan struct{}, 1)}
	begun, answered := make(chan *inFlight[Response], streamWindowRequests), make(chan *inFlight[Response], streamWindowRequests)
	var stages sync.WaitGroup
	// Waiting and sending are apart, so that a caller who does not read cannot hold the service's resources.
	stages.Go(func() {
		defer close(answered)
		for item := range begun {
			var err error
			if item.response, err = item.answer(); err != nil {
				fail(err)
			}
			item.answer = nil
			answered <- item
		}
	})
	stages.Go(func() {
		for item := range answered {
			if item.response != nil && ctx.Err() == nil {
				if err := p.send(item.response); err != nil {
					fail(err)
				}
			}
			window.free(item.weight)
		}
	})
	err := p.read(ctx, window, begun)
	close(begun)
	stages.Wait()
	// A failure to answer comes first: the reader's error would say that all earlier requests were answered.
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return err
}

func (p pipeline[Request, Response]) read(ctx context.Context, window *window, begun chan<- *inFlight[Response]) error {
	requests, ended := make(chan *Request), make(chan error, 1)
	// Receiving cannot be interrupted, so it has a goroutine that may outlast the handler by a moment.
	go func() {
		for {
			request, err := p.receive()
			if err != nil {
				ended <- err
				return
			}
			select {
			case requests <- request:
			case <-ctx.Done():
				return
			}
		}
	}()
	draining := p.draining.Done()
	var quiet <-chan time.Time
	var answered <-chan struct{}
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-ended:
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		case <-draining:
			draining, answered = nil, window.freed
		case <-answered:
		case <-quiet:
			return errShuttingDown
		case request := <-requests:
			answer, bytes, err := p.begin(request)
			if err != nil {
				return err
			}
			weight := int64(min(max(bytes, streamWindowBytes/streamWindowRequests), streamWindowBytes/2))
			window.used.Add(weight)
			begun <- &inFlight[Response]{answer: answer, weight: weight}
			window.awaitRoom(ctx)
		}
		// A caller that waits for answers before it sends more is not idle.
		if quiet = nil; draining == nil && window.used.Load() == 0 {
			quiet = time.After(quietPeriod)
		}
	}
}

// window counts what a stream has begun and not yet sent the answer to.
type window struct {
	used  atomic.Int64
	freed chan struct{}
}

func (w *window) awaitRoom(ctx context.Context) {
	for w.used.Load() >= streamWindowBytes && ctx.Err() == nil {
		select {
		case <-w.freed:
		case <-ctx.Done():
		}
	}
}

func (w *window) free(weight int64) {
	w.used.Add(-weight)
	signal(w.freed)
}

func signal(wanted chan<- struct{}) {
	select {
	case wanted <- struct{}{}:
	default:
	}
}
