package load

import (
	"context"
	"errors"
	"time"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/settlement"
)

// SDK calls Waybill through the Go SDK with its defaults. It carries a message's id and data only.
type SDK struct{ Client *client.Client }

func plain(message *waybillv1.Message) client.Message {
	return client.Message{ID: message.GetId(), Data: message.GetData()}
}

// Publish implements Caller.
func (s SDK) Publish(ctx context.Context, topic string, message *waybillv1.Message) error {
	_, err := s.Client.Publish(ctx, topic, plain(message))
	return err
}

// PublishBatch implements Caller.
func (s SDK) PublishBatch(ctx context.Context, topic string, messages []*waybillv1.Message) error {
	batch := make([]client.Message, len(messages))
	for i, message := range messages {
		batch[i] = plain(message)
	}
	_, err := s.Client.PublishBatch(ctx, topic, batch)
	return err
}

// Stream implements Caller. It times the last message of each batch's worth; Close reports on all of them.
func (s SDK) Stream(ctx context.Context, topic string, source Source, meter *Meter) error {
	type timed struct {
		request
		last *client.Pending
	}
	publisher := s.Client.NewPublisher(topic, client.PublisherConfig{})
	unanswered := make(chan timed, streamAhead)
	go func() {
		defer close(unanswered)
		for first, count := meter.Reserve(source.Batch()); count > 0; first, count = meter.Reserve(source.Batch()) {
			sent := timed{request: request{count, time.Now()}}
			for number := first; number < first+count; number++ {
				sent.last = publisher.Publish(ctx, plain(source.Message(number)))
			}
			unanswered <- sent
		}
	}()
	for sent := range unanswered {
		<-sent.last.Done()
		meter.Record(sent.count, sent.start)
	}
	return publisher.Close(ctx)
}

// Receive implements Caller. A latency is the time that a batch's worth of settlements took to come in.
func (s SDK) Receive(ctx context.Context, receiver Receiver, meter *Meter) error {
	over := errors.New("the round is over")
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	unrecorded, start := 0, time.Now()
	err := s.Client.NewSubscriber(receiver.Subscription.GetName(), client.SubscriberConfig{
		OnError: stop,
		OnSettled: func(_ *client.Delivery, _ settlement.Result, err error) {
			if err != nil {
				stop(err)
			}
			if unrecorded++; unrecorded == BatchSize && ctx.Err() == nil {
				if !meter.Record(unrecorded, start) {
					stop(over)
				}
				unrecorded, start = 0, time.Now()
			}
		},
	}).Run(ctx, func(_ context.Context, delivery *client.Delivery) error {
		if delivery.DeliveryCount > 1 {
			stop(errDeliveredAgain)
		}
		return nil
	})
	if cause := context.Cause(ctx); !errors.Is(cause, over) {
		return errors.Join(err, cause)
	}
	return err
}
