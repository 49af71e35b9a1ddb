package load

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

const (
	// The limits of one atomic batch of Fill.
	fillMessages = 1000
	fillBytes    = 4 << 20
)

// JetStream is plain nats.go, with a file stream for each topic. It is also the Store of the Dapr peer.
type JetStream struct {
	API      jetstream.JetStream
	Replicas int
	// Envelope, if set, gives what Fill stores for a message in place of its data.
	Envelope func(topic string, message *waybillv1.Message) ([]byte, error)
}

// CreateTopic implements Store.
func (j JetStream) CreateTopic(ctx context.Context, topic string) error {
	_, err := j.API.CreateStream(ctx, jetstream.StreamConfig{Name: topic, Replicas: j.Replicas, AllowAtomicPublish: true})
	return err
}

// DeleteTopic implements Store.
func (j JetStream) DeleteTopic(ctx context.Context, topic string) error {
	return j.API.DeleteStream(ctx, topic)
}

// CheckHeld implements Store.
func (j JetStream) CheckHeld(ctx context.Context, topic string, count int) error {
	stream, err := j.API.Stream(ctx, topic)
	if err != nil {
		return err
	}
	return checkHeld(topic, int(stream.CachedInfo().State.Msgs), count)
}

// Fill implements Store, with atomic batches, whose members share an fsync.
func (j JetStream) Fill(ctx context.Context, topic string, source Source, first, count int) error {
	size := min(fillMessages, fillBytes/source.Payload)
	if int64(source.Payload) >= j.API.Conn().MaxPayload() {
		size = 1 // No room is left for a batch's headers.
	}
	for end := first + count; first < end; first += size {
		if err := j.storeAtomically(ctx, topic, source.Messages(first, min(size, end-first))); err != nil {
			return err
		}
	}
	return nil
}

func (j JetStream) storeAtomically(ctx context.Context, topic string, messages []*waybillv1.Message) (err error) {
	for i, message := range messages {
		member := &nats.Msg{Subject: topic, Data: message.GetData()}
		if j.Envelope != nil {
			if member.Data, err = j.Envelope(topic, message); err != nil {
				return err
			}
		}
		last := i == len(messages)-1
		if len(messages) > 1 {
			member.Header = nats.Header{"Nats-Batch-Id": {messages[0].GetId()}, "Nats-Batch-Sequence": {strconv.Itoa(i + 1)}}
			if last {
				member.Header.Set("Nats-Batch-Commit", "1")
			}
		}
		if last {
			_, err = j.API.PublishMsg(ctx, member)
		} else {
			err = j.API.Conn().PublishMsg(member)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Subscribe implements Store. Receivers create their consumers themselves, as Dapr's component does.
func (JetStream) Subscribe(context.Context, *waybillv1.Subscription) error { return nil }

// Unsubscribe implements Store.
func (j JetStream) Unsubscribe(ctx context.Context, subscription *waybillv1.Subscription) error {
	return j.API.DeleteConsumer(ctx, subscription.GetTopic(), subscription.GetName())
}

// Publish implements Caller.
func (j JetStream) Publish(ctx context.Context, topic string, message *waybillv1.Message) error {
	_, err := j.API.Publish(ctx, topic, message.GetData(), jetstream.WithMsgID(message.GetId()))
	return err
}

// PublishBatch implements Caller, by pipelining.
func (j JetStream) PublishBatch(ctx context.Context, topic string, messages []*waybillv1.Message) (err error) {
	acks := make([]jetstream.PubAckFuture, len(messages))
	for i, message := range messages {
		if acks[i], err = j.API.PublishAsync(topic, message.GetData(), jetstream.WithMsgID(message.GetId())); err != nil {
			return err
		}
	}
	for _, ack := range acks {
		select {
		case <-ack.Ok():
		case err := <-ack.Err():
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Stream implements Caller.
func (j JetStream) Stream(ctx context.Context, topic string, source Source, meter *Meter) error {
	return streamByBulkCalls(ctx, j, topic, source, meter)
}

// Receive implements Caller, with a pull consumer and acks that nothing confirms.
func (j JetStream) Receive(ctx context.Context, receiver Receiver, meter *Meter) error {
	consumer, err := j.API.CreateConsumer(ctx, receiver.Subscription.GetTopic(), jetstream.ConsumerConfig{
		Durable: receiver.Subscription.GetName(), AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: receiver.Window,
	})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(receiver.Window))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	for {
		message, err := messages.Next()
		if err != nil {
			return errors.Join(err, ctx.Err())
		}
		start := time.Now()
		if err := message.Ack(); err != nil || !meter.Record(1, start) {
			return err
		}
	}
}
