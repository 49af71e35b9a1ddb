package client

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

// Handler deals with one delivery. Returning nil acks it. An error or a panic releases it, to come again after the
// subscription's backoff; DeadLetter and RetryAfter make errors that ask for something else.
//
// The context has the values of Run's and the producer's trace context. It ends with the cause ErrLeaseLost or
// ErrShutdown, and means nothing once the handler has returned.
type Handler func(ctx context.Context, delivery *Delivery) error

// The causes with which a handler's context ends.
var (
	ErrLeaseLost = errors.New("waybill: the lease is lost, and another receiver may have the message")
	ErrShutdown  = errors.New("waybill: the subscriber is stopping")
)

// disposal is a handler's error that says how to settle.
type disposal struct {
	settlement.Request
	text string
}

func (d *disposal) Error() string { return d.text }

// DeadLetter returns an error that makes a Subscriber set the message aside. The reason is cut to 1,024 bytes.
func DeadLetter(reason string) error {
	reason = publish.Clip(reason, settlement.MaxReasonBytes)
	return &disposal{settlement.Request{Action: settlement.DeadLetter, Reason: reason}, "dead letter: " + reason}
}

// RetryAfter returns an error that makes a Subscriber release the message with a delay, of at most 7 days, in place of
// the backoff. The delivery counts toward the subscription's limit.
func RetryAfter(delay time.Duration) error {
	delay = min(max(delay, 0), settlement.MaxDelay)
	return &disposal{settlement.Request{Action: settlement.Release, Delay: &delay}, "retry after " + delay.String()}
}

// PanicError is a handler's panic. Its message was released.
type PanicError struct {
	MessageID string
	// Value is what the handler panicked with, or nil if it called runtime.Goexit.
	Value any
	Stack []byte
}

// Error leaves out a value of the handler's own making, which may hold the payload.
func (e *PanicError) Error() string {
	what := fmt.Sprintf("a value of type %T", e.Value)
	if fault, isRuntime := e.Value.(runtime.Error); isRuntime {
		what = fault.Error()
	}
	return fmt.Sprintf("waybill: the handler of %q panicked with %s\n%s", e.MessageID, what, e.Stack)
}

// work runs the handler on one message after another until the Subscriber stops. Its context serves them all, to save
// making one for each, so a worker whose context has ended hands over to a new one. So does one that panics.
func (r *reception) work() {
	ctx, interrupt := context.WithCancelCause(r.handlerCtx)
	defer interrupt(nil)
	var message *held
	defer func() {
		if message != nil {
			panicked := &PanicError{MessageID: message.ID, Value: recover(), Stack: debug.Stack()}
			r.replaceWorker(message, settlement.Request{Action: settlement.Release})
			r.config.OnError(panicked)
		}
	}()
	r.mu.Lock()
	for {
		message = r.begin(interrupt)
		if r.mu.Unlock(); message == nil {
			return
		}
		request := r.requestFor(ctx, r.handler(ExtractTrace(ctx, &message.Message), &message.Delivery))
		if r.mu.Lock(); message.stage == interrupted {
			r.mu.Unlock()
			r.replaceWorker(message, request)
			message = nil
			return
		}
		r.handled(message, request)
	}
}

func (r *reception) replaceWorker(last *held, request settlement.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.handled(last, request)
	r.workers.Go(r.work)
}

// begin waits for a message, and returns nil once the Subscriber stops.
func (r *reception) begin(interrupt context.CancelCauseFunc) *held {
	for !r.stopping && r.stopRequested.Err() == nil {
		if r.queued.len() == 0 {
			r.runnable.Wait()
			continue
		}
		message := r.queued.pop()
		if message.stage == interrupted {
			r.settleLater(message, unprocessed)
			continue
		}
		message.stage, message.begun, message.interrupt = running, true, interrupt
		if r.queued.len() > 0 {
			r.runnable.Signal()
		}
		return message
	}
	return nil
}

func (r *reception) handled(message *held, request settlement.Request) {
	r.load.handled++
	r.settleLater(message, request)
}

var unprocessed = settlement.Request{Action: settlement.Release, Unprocessed: true}

// requestFor turns a handler's return into a settlement.
func (r *reception) requestFor(ctx context.Context, err error) settlement.Request {
	if err == nil {
		return settlement.Request{Action: settlement.Ack}
	}
	if chosen, found := errors.AsType[*disposal](err); found {
		return chosen.Request
	}
	// Being cut short by shutdown says nothing against the message, so it must not bring it nearer to being a dead letter.
	if errors.Is(context.Cause(ctx), ErrShutdown) || r.stopRequested.Err() != nil && errors.Is(err, context.Canceled) {
		return unprocessed
	}
	return settlement.Request{Action: settlement.Release}
}
