package client

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/waybill/waybill/settlement"
)

// SubscriberConfig says how a Subscriber works. The zero value of a field means its default.
type SubscriberConfig struct {
	// Concurrency is how many handlers run at once. Messages with one ordering key never do. Default: 16.
	Concurrency int
	// MaxMessages is the most messages held at once, from delivery to the settlement's result. Beyond one for each
	// handler, the Subscriber asks only for what it has shown it can handle in a quarter of a second. Default: 10,000.
	MaxMessages int
	// MaxBytes is the most data held at once, which the last message may exceed. Default: 64 MiB.
	MaxBytes int
	// MaxHold is how long a message's lease is kept alive. After that its handler's context ends, and the message can
	// go to another receiver. A shorter time gives up running a slow handler only once at a time. Default: 1 h.
	MaxHold time.Duration
	// ShutdownGrace is how long running handlers have, once Run's context has ended, before theirs ends. A shorter time
	// gives up more half-done work. Default: 20 s.
	ShutdownGrace time.Duration
	// OnSettled gets the result of settling each message that a handler ran on, with a *SettleError unless it is
	// SETTLED or RELEASED. Calls come one at a time and hold up receiving. Default: errors go to OnError.
	OnSettled func(delivery *Delivery, result settlement.Result, err error)
	// OnError hears of what the Subscriber carries on after: a broken connection (*CallError) and a handler's panic
	// (*PanicError). Calls can be concurrent. Default: a warning on slog's default logger.
	OnError func(err error)
}

// Subscriber runs a handler on a subscription's messages. It extends their leases, settles them and reconnects.
type Subscriber struct {
	client       *Client
	subscription string
	config       SubscriberConfig
}

// NewSubscriber returns a Subscriber, which does nothing until Run.
func (c *Client) NewSubscriber(subscription string, config SubscriberConfig) *Subscriber {
	config.Concurrency = positiveOr(config.Concurrency, 16)
	config.MaxMessages = positiveOr(config.MaxMessages, 10_000)
	config.MaxBytes = positiveOr(config.MaxBytes, 64<<20)
	config.MaxHold = positiveOr(config.MaxHold, time.Hour)
	config.ShutdownGrace = positiveOr(config.ShutdownGrace, 20*time.Second)
	if config.OnError == nil {
		config.OnError = func(err error) { slog.Warn("waybill subscriber", "subscription", subscription, "error", err) }
	}
	if config.OnSettled == nil {
		config.OnSettled = func(_ *Delivery, _ settlement.Result, err error) {
			if err != nil {
				config.OnError(err)
			}
		}
	}
	return &Subscriber{client: c, subscription: subscription, config: config}
}

// Run handles messages until ctx ends, or until the server refuses for good, as for a subscription that does not exist.
//
// When ctx ends, messages that no handler has begun are released at no cost to their delivery count. Run then waits for
// the running handlers and for their settlements. It returns nil if none of those is left without an answer.
func (s *Subscriber) Run(ctx context.Context, handler Handler) error {
	if handler == nil {
		return errors.New("waybill: the handler is nil")
	}
	if err := validateName("subscription", s.subscription); err != nil {
		return newCallError(status.Error(codes.InvalidArgument, err.Error()), 0)
	}
	r := &reception{Subscriber: s, handler: handler, stopRequested: ctx, toSend: newDoorbell(), tick: longestTick}
	r.runnable.L = &r.mu
	r.ticker = time.NewTicker(r.tick)
	defer r.ticker.Stop()
	r.handlerCtx, r.interruptHandlers = context.WithCancelCause(context.WithoutCancel(ctx))
	defer r.interruptHandlers(nil)
	linkCtx, unlink := context.WithCancel(context.WithoutCancel(ctx))
	defer unlink()

	for range min(s.config.Concurrency, s.config.MaxMessages) {
		r.workers.Go(r.work)
	}
	var refusal error
	linked := make(chan struct{})
	go func() {
		defer close(linked)
		refusal = r.stayLinked(linkCtx)
	}()
	r.keepHouse(ctx.Done(), linked, nil)
	r.shutDown(linked)
	unlink()
	<-linked
	return errors.Join(refusal, r.reportUnsettled())
}

// reception is the state of one Run.
type reception struct {
	*Subscriber
	handler           Handler
	stopRequested     context.Context
	handlerCtx        context.Context
	interruptHandlers context.CancelCauseFunc
	workers           sync.WaitGroup
	ticker            *time.Ticker
	toSend            doorbell

	mu       sync.Mutex
	stopping bool
	tick     time.Duration
	runnable sync.Cond
	// A message goes from queued to a handler, then through unsent and the link's unanswered requests.
	queued   queue[*held]
	unsent   queue[*held]
	toExtend queue[*held]
	// toRetry is settlements that failed for now. They join unsent at retryAt.
	toRetry  []*held
	retryAt  time.Time
	arrivals []*arrival
	load     load
	link     *link
}

// settleGrace is how long a stopping Subscriber waits for the server once its handlers have returned.
const settleGrace = 5 * time.Second

func (r *reception) shutDown(linked <-chan struct{}) {
	r.mu.Lock()
	r.stopping = true
	r.giveBack(time.Now())
	r.runnable.Broadcast()
	r.toSend.ring()
	r.mu.Unlock()

	grace := time.AfterFunc(r.config.ShutdownGrace, func() { r.interruptHandlers(ErrShutdown) })
	defer grace.Stop()
	returned := make(chan struct{})
	go func() {
		r.workers.Wait()
		close(returned)
	}()
	r.keepHouse(returned, linked, nil)
	// Handlers still run here only if the server has refused for good, and then nothing can be settled.
	r.interruptHandlers(ErrShutdown)
	<-returned
	r.keepHouse(nil, linked, time.After(min(settleGrace, r.client.timeout)))
}

// keepHouse does the timed work until any of the channels is ready.
func (r *reception) keepHouse(done, linked <-chan struct{}, deadline <-chan time.Time) {
	for {
		select {
		case <-r.ticker.C:
			r.tidy(time.Now())
		case <-done:
			return
		case <-linked:
			return
		case <-deadline:
			return
		}
	}
}

// reportUnsettled gives a result to the settlements that the server never finally answered.
func (r *reception) reportUnsettled() error {
	var tally BatchError
	for _, message := range append(r.unsent.all(), r.toRetry...) {
		if !message.result.Valid() {
			message.noteUnanswered(newCallError(status.Error(codes.Unavailable, "the subscriber stopped without a connection"), 0))
		}
		tally.count(message.err())
		r.report(message)
	}
	return tally.orNil()
}

func (r *reception) report(message *held) {
	if message.begun {
		r.config.OnSettled(&message.Delivery, message.result, message.err())
	}
}
