package load

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/settlement"
)

// Shapes names the ways of calling, in the order in which they are shown.
var Shapes = []string{"unary1", "unary64", "batch100", "stream", "receive"}

var shapes = map[string]func(*trial, context.Context) error{
	"unary1":   func(t *trial, ctx context.Context) error { return t.unary(ctx, 1) },
	"unary64":  func(t *trial, ctx context.Context) error { return t.unary(ctx, 64) },
	"batch100": (*trial).batches,
	"stream":   (*trial).stream,
	"receive":  (*trial).receive,
}

// calls repeats a call of size messages in each of several callers. A call that has begun is not cut short,
// which would leave an unresolved publish on the deployment's record.
func (t *trial) calls(ctx context.Context, callers, size int, call func(ctx context.Context, first int) error) error {
	group, going := errgroup.WithContext(ctx)
	patient := context.WithoutCancel(ctx)
	for range callers {
		group.Go(func() error {
			for first, ok := t.reserve(going, size); ok; first, ok = t.reserve(going, size) {
				start := time.Now()
				if err := call(patient, first); err != nil {
					return err
				}
				t.record(size, start)
			}
			return nil
		})
	}
	return group.Wait()
}

func (t *trial) unary(ctx context.Context, callers int) error {
	return t.calls(ctx, callers, 1, func(ctx context.Context, number int) error {
		_, err := t.client.Publish(ctx, t.name, t.message(number))
		return err
	})
}

func (t *trial) batches(ctx context.Context) error {
	batch := make([]client.Message, 100)
	return t.calls(ctx, 1, len(batch), func(ctx context.Context, first int) error {
		for i := range batch {
			batch[i] = t.message(first + i)
		}
		_, err := t.client.PublishBatch(ctx, t.name, batch)
		return err
	})
}

func (t *trial) stream(ctx context.Context) error {
	type sent struct {
		pending *client.Pending
		at      time.Time
	}
	const ahead = 10_000
	publisher := t.client.NewPublisher(t.name, client.PublisherConfig{MaxPendingMessages: ahead})
	going, stop := context.WithCancel(ctx)
	defer stop()
	patient := context.WithoutCancel(ctx)
	underWay := make(chan sent, ahead)
	go func() {
		defer close(underWay)
		for number, ok := t.reserve(going, 1); ok; number, ok = t.reserve(going, 1) {
			underWay <- sent{publisher.Publish(patient, t.message(number)), time.Now()}
		}
	}()
	for message := range underWay {
		if _, err := message.pending.Wait(patient); err != nil {
			stop()
		}
		t.record(1, message.at)
	}
	return publisher.Close(patient)
}

// receive drains a backlog that it first publishes. Its latency runs from the handler to SETTLED.
func (t *trial) receive(ctx context.Context) error {
	if _, err := t.client.CreateSubscription(ctx, &client.Subscription{Name: t.name, Topic: t.name}); err != nil {
		return err
	}
	if err := t.stream(ctx); err != nil {
		return err
	}
	backlog := t.messages
	t.restart()
	going, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// A delivery's place is its sequence, since the topic is new and holds nothing else.
	handledAt, mu := make([]time.Time, backlog+1), sync.Mutex{}
	place := func(delivery *client.Delivery) *time.Time {
		return &handledAt[delivery.Sequence%uint64(len(handledAt))]
	}
	err := t.client.NewSubscriber(t.name, client.SubscriberConfig{
		OnError: stop,
		OnSettled: func(delivery *client.Delivery, _ settlement.Result, err error) {
			mu.Lock()
			defer mu.Unlock()
			if err != nil || t.record(1, *place(delivery)) == backlog || t.ended.Sub(t.began) > t.duration {
				stop(err)
			}
		},
	}).Run(going, func(_ context.Context, delivery *client.Delivery) error {
		mu.Lock()
		defer mu.Unlock()
		*place(delivery) = time.Now()
		return nil
	})
	if cause := context.Cause(going); !errors.Is(cause, context.Canceled) {
		return cmp.Or(cause, err)
	}
	return err
}
