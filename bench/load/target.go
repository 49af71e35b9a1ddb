package load

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

// bulkCallers stand in for a stream where a system has none.
const bulkCallers = 4

var errDeliveredAgain = errors.New("a message was delivered a second time")

// Store manages a system's topics and subscriptions.
type Store interface {
	CreateTopic(ctx context.Context, topic string) error
	DeleteTopic(ctx context.Context, topic string) error
	// CheckHeld fails unless the topic holds exactly that many messages.
	CheckHeld(ctx context.Context, topic string, count int) error
	// Fill stores count messages from the number first on, by the quickest means. It is not measured.
	Fill(ctx context.Context, topic string, source Source, first, count int) error
	// Subscribe creates a subscription that starts at the oldest message. Unsubscribe deletes it.
	Subscribe(ctx context.Context, subscription *waybillv1.Subscription) error
	Unsubscribe(ctx context.Context, subscription *waybillv1.Subscription) error
}

// Caller is one connection to a system.
type Caller interface {
	Publish(ctx context.Context, topic string, message *waybillv1.Message) error
	PublishBatch(ctx context.Context, topic string, messages []*waybillv1.Message) error
	// Stream publishes in the system's fastest way until the round is over.
	Stream(ctx context.Context, topic string, source Source, meter *Meter) error
	// Receive receives and settles until the round is over or ctx ends.
	Receive(ctx context.Context, receiver Receiver, meter *Meter) error
}

// Receiver says how to receive.
type Receiver struct {
	Subscription *waybillv1.Subscription
	// Window is how many messages may be unsettled.
	Window int
	// Inspect, if set, sees each message on arrival. Its error fails the round.
	Inspect func(*waybillv1.Message) error
	// DeadLetter settles by setting aside. Only Stubs can.
	DeadLetter bool
}

// Calls describes callers that each make one call after another.
type Calls struct {
	Callers int
	// Batch is the messages in a call. 1 means the unary call.
	Batch int
}

// Run spreads the callers over the connections, and the calls over the topics, until the round is over.
func (c Calls) Run(ctx context.Context, connections []Caller, topics []string, source Source, meter *Meter) error {
	return Each(ctx, c.Callers, func(ctx context.Context, caller int) (err error) {
		connection := connections[caller%len(connections)]
		for first, count := meter.Reserve(c.Batch); count > 0; first, count = meter.Reserve(c.Batch) {
			topic, messages, start := topics[first/c.Batch%len(topics)], source.Messages(first, count), time.Now()
			if c.Batch == 1 {
				err = connection.Publish(ctx, topic, messages[0])
			} else {
				err = connection.PublishBatch(ctx, topic, messages)
			}
			if err != nil {
				return err
			}
			meter.Record(count, start)
		}
		return nil
	})
}

func streamByBulkCalls(ctx context.Context, caller Caller, topic string, source Source, meter *Meter) error {
	return Calls{bulkCallers, source.Batch()}.Run(ctx, []Caller{caller}, []string{topic}, source, meter)
}

// Each runs count jobs side by side. The first error ends the others.
func Each(ctx context.Context, count int, job func(ctx context.Context, index int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for index := range count {
		group.Go(func() error { return job(ctx, index) })
	}
	return group.Wait()
}

// Paced starts count jobs on a fixed schedule, whether or not earlier ones have ended.
func Paced(ctx context.Context, perSecond float64, count int, job func(ctx context.Context, index int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for index := 0; index < count && ctx.Err() == nil; index++ {
		time.Sleep(time.Until(began.Add(time.Duration(float64(index) / perSecond * float64(time.Second)))))
		group.Go(func() error { return job(ctx, index) })
	}
	return group.Wait()
}
