package load

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

// streamAhead is how many requests a stream sends before the first is answered.
const streamAhead = 64

// Stubs calls Waybill's API through the generated stubs. The peers serve the same API, so all get the same client code.
type Stubs struct {
	publisher  waybillv1.PublisherServiceClient
	subscriber waybillv1.SubscriberServiceClient
}

// NewStubs returns the stubs of a connection.
func NewStubs(conn grpc.ClientConnInterface) Stubs {
	return Stubs{waybillv1.NewPublisherServiceClient(conn), waybillv1.NewSubscriberServiceClient(conn)}
}

// Publish implements Caller.
func (s Stubs) Publish(ctx context.Context, topic string, message *waybillv1.Message) error {
	response, err := s.publisher.Publish(ctx, &waybillv1.PublishRequest{Topic: topic, Message: message})
	if err != nil {
		return err
	}
	return allConfirmed(1, response.GetResult())
}

// PublishBatch implements Caller.
func (s Stubs) PublishBatch(ctx context.Context, topic string, messages []*waybillv1.Message) error {
	response, err := s.publisher.PublishBatch(ctx, &waybillv1.PublishBatchRequest{Topic: topic, Messages: messages})
	if err != nil {
		return err
	}
	return allConfirmed(len(messages), response.GetResults()...)
}

// request is one that a stream has sent.
type request struct {
	count int
	start time.Time
}

// Stream implements Caller.
func (s Stubs) Stream(ctx context.Context, topic string, source Source, meter *Meter) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	stream, err := s.publisher.PublishStream(ctx)
	if err != nil {
		return err
	}
	unanswered := make(chan request, streamAhead)
	group.Go(func() error {
		defer close(unanswered)
		for first, count := meter.Reserve(source.Batch()); count > 0; first, count = meter.Reserve(source.Batch()) {
			select {
			case unanswered <- request{count, time.Now()}:
			case <-ctx.Done():
				return ctx.Err()
			}
			if stream.Send(&waybillv1.PublishStreamRequest{Topic: topic, Messages: source.Messages(first, count)}) != nil {
				break // Recv has the cause.
			}
		}
		return stream.CloseSend()
	})
	group.Go(func() error {
		for sent := range unanswered {
			response, err := stream.Recv()
			if err := cmp.Or(err, allConfirmed(sent.count, response.GetResults()...)); err != nil {
				return err
			}
			meter.Record(sent.count, sent.start)
		}
		return nil
	})
	return group.Wait()
}

func allConfirmed(sent int, results ...*waybillv1.PublishResult) error {
	if len(results) != sent {
		return fmt.Errorf("%d messages got %d results", sent, len(results))
	}
	for _, result := range results {
		if result.GetCompletion() != waybillv1.PublishCompletion_PUBLISH_COMPLETION_CONFIRMED {
			return fmt.Errorf("a publish ended %s: %s", result.GetCompletion(), result.GetFailure())
		}
	}
	return nil
}

// Receive implements Caller. Each response is settled by one request, which also renews the credit.
// A latency runs from a delivery's arrival to the answer to its settlement.
func (s Stubs) Receive(ctx context.Context, receiver Receiver, meter *Meter) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.subscriber.ReceiveStream(ctx)
	if err != nil {
		return err
	}
	// A failed Send shows in the next Recv.
	_ = stream.Send(&waybillv1.ReceiveStreamRequest{Subscription: receiver.Subscription.GetName(), Credit: &waybillv1.Credit{Messages: uint32(receiver.Window)}})
	var unanswered []request
	for {
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		if deliveries := response.GetDeliveries(); len(deliveries) > 0 {
			unanswered = append(unanswered, request{len(deliveries), time.Now()})
			settling, err := receiver.settle(deliveries)
			if err != nil {
				return err
			}
			_ = stream.Send(settling)
			continue
		}
		sent := unanswered[0]
		unanswered = unanswered[1:]
		if err := allSettled(sent.count, response.GetSettlementResults()); err != nil || !meter.Record(sent.count, sent.start) {
			return err
		}
	}
}

func (r Receiver) settle(deliveries []*waybillv1.Delivery) (*waybillv1.ReceiveStreamRequest, error) {
	action := waybillv1.SettlementAction_SETTLEMENT_ACTION_ACK
	if r.DeadLetter {
		action = waybillv1.SettlementAction_SETTLEMENT_ACTION_DEAD_LETTER
	}
	settlements := make([]*waybillv1.Settlement, len(deliveries))
	for i, delivery := range deliveries {
		if delivery.GetDeliveryCount() > 1 {
			return nil, errDeliveredAgain
		}
		if r.Inspect != nil {
			if err := r.Inspect(delivery.GetMessage()); err != nil {
				return nil, err
			}
		}
		settlements[i] = &waybillv1.Settlement{Receipt: delivery.GetReceipt(), Action: action}
	}
	return &waybillv1.ReceiveStreamRequest{Settlements: settlements, Credit: &waybillv1.Credit{Messages: uint32(len(deliveries))}}, nil
}

func allSettled(sent int, results []*waybillv1.SettlementResult) error {
	if len(results) != sent {
		return fmt.Errorf("%d settlements got %d results", sent, len(results))
	}
	for _, result := range results {
		if result.GetCompletion() != waybillv1.SettlementCompletion_SETTLEMENT_COMPLETION_SETTLED {
			return fmt.Errorf("a settlement ended %s: %s", result.GetCompletion(), result.GetFailure())
		}
	}
	return nil
}

// BulkStubs is for a server that has no publish stream.
type BulkStubs struct{ Stubs }

// Stream implements Caller.
func (s BulkStubs) Stream(ctx context.Context, topic string, source Source, meter *Meter) error {
	return streamByBulkCalls(ctx, s, topic, source, meter)
}
