package client_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/publish"
)

// scripted is a server for answers that the real one cannot be made to give on cue.
type scripted struct {
	waybillv1.UnimplementedPublisherServiceServer
	waybillv1.UnimplementedSubscriberServiceServer
	// judge answers a request of any of the four kinds.
	judge  func(ctx context.Context, request scriptedRequest) (convert.PublishResults, error)
	settle func([]*waybillv1.Settlement) (convert.SettlementResults, error)
}

type scriptedRequest struct {
	messages []*waybillv1.Message
	atomic   bool
	doubted  bool
}

func (s *scripted) Publish(ctx context.Context, in *waybillv1.PublishRequest) (*waybillv1.PublishResponse, error) {
	results, err := s.judge(ctx, scriptedRequest{messages: []*waybillv1.Message{in.Message}, doubted: in.UnresolvedSince != nil})
	return &waybillv1.PublishResponse{Result: append(results, nil)[0]}, err
}

func (s *scripted) PublishBatch(ctx context.Context, in *waybillv1.PublishBatchRequest) (*waybillv1.PublishBatchResponse, error) {
	results, err := s.judge(ctx, scriptedRequest{messages: in.Messages, doubted: len(in.UnresolvedSince) > 0})
	return &waybillv1.PublishBatchResponse{Results: results}, err
}

func (s *scripted) PublishAtomic(ctx context.Context, in *waybillv1.PublishAtomicRequest) (*waybillv1.PublishAtomicResponse, error) {
	results, err := s.judge(ctx, scriptedRequest{messages: in.Messages, atomic: true, doubted: in.UnresolvedSince != nil})
	return &waybillv1.PublishAtomicResponse{Completion: append(results, nil)[0].GetCompletion(), Results: results}, err
}

func (s *scripted) PublishStream(stream waybillv1.PublisherService_PublishStreamServer) error {
	for {
		in, err := stream.Recv()
		if err != nil {
			return nil
		}
		results, err := s.judge(stream.Context(), scriptedRequest{messages: in.Messages, doubted: len(in.UnresolvedSince) > 0})
		if err != nil {
			return err
		}
		if err := stream.Send(&waybillv1.PublishStreamResponse{Results: results}); err != nil {
			return err
		}
	}
}

func (s *scripted) Settle(_ context.Context, in *waybillv1.SettleRequest) (*waybillv1.SettleResponse, error) {
	results, err := s.settle(in.Settlements)
	return &waybillv1.SettleResponse{Results: results}, err
}

// ReceiveStream delivers one message, if the stream begins with credit, and answers settlements.
func (s *scripted) ReceiveStream(stream waybillv1.SubscriberService_ReceiveStreamServer) error {
	for {
		in, err := stream.Recv()
		if err != nil {
			return nil
		}
		response := &waybillv1.ReceiveStreamResponse{}
		if in.Subscription != "" && in.Credit != nil {
			response.Deliveries = append(response.Deliveries, (&client.Delivery{Message: client.Message{ID: "m"}, DeliveryCount: 1, Lease: time.Hour}).Proto())
		} else if len(in.Settlements) > 0 {
			response.SettlementResults = must(s.settle(in.Settlements))
		}
		if err := stream.Send(response); err != nil {
			return err
		}
	}
}

func (s *scripted) listen(t *testing.T, options ...grpc.ServerOption) string {
	t.Helper()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := grpc.NewServer(options...)
	waybillv1.RegisterPublisherServiceServer(server, s)
	waybillv1.RegisterSubscriberServiceServer(server, s)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

var stored = publish.Stored(publish.LevelSynced, publish.Position{Sequence: 1})

func refusedWith(code publish.Code) publish.Observation {
	failure := must(code.Failure("scripted").WithRetryAfter(0))
	if failure.Origin() == publish.OriginBrokerRefusal {
		return publish.Failed(publish.Transmitted, failure)
	}
	return publish.NotQueued(failure)
}

func answer(id string, seen publish.Observation) *waybillv1.PublishResult {
	return must(convert.PublishResultToProto(publish.Decide(publish.Record(nil, []publish.Attempt{{MessageID: id, Observation: seen}})[0])))
}

func (r scriptedRequest) all(seen publish.Observation) (results convert.PublishResults) {
	for _, message := range r.messages {
		results = append(results, answer(message.Id, seen))
	}
	return results
}

func confirmAll(_ context.Context, request scriptedRequest) (convert.PublishResults, error) {
	return request.all(stored), nil
}

func must[Value any](value Value, err error) Value {
	if err != nil {
		panic(err)
	}
	return value
}

func attempts(most int) client.Option {
	return client.WithRetry(client.Retry{MaxAttempts: most, Backoff: time.Millisecond, MaxBackoff: 20 * time.Millisecond})
}

func connect(t testing.TB, address string, options ...client.Option) *client.Client {
	t.Helper()
	c := must(client.New(address, append([]client.Option{attempts(0)}, options...)...))
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// verdict is a result's completion and code, as in "REJECTED KEY_HELD".
func verdict[Completion fmt.Stringer](result interface {
	Completion() Completion
	Failure() (publish.Failure, bool)
},
) string {
	if failure, failed := result.Failure(); failed {
		return result.Completion().String() + " " + string(failure.Code())
	}
	return result.Completion().String()
}

func expect[Value comparable](t testing.TB, what string, got, want Value) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// expectPublish checks a result, and that its error says the same.
func expectPublish(t testing.TB, want string, result publish.Result, err error) {
	t.Helper()
	expect(t, "result", verdict(result), want)
	expect(t, "error is nil", err == nil, result.Completion() == publish.Confirmed)
	expect(t, "error is ErrRejected", errors.Is(err, client.ErrRejected), result.Completion() == publish.Rejected)
	expect(t, "error is ErrAmbiguous", errors.Is(err, client.ErrAmbiguous), result.Completion() == publish.Ambiguous)
	expect(t, "has unresolved_since", !result.UnresolvedSince().IsZero(), result.Completion() == publish.Ambiguous)
	if failed, found := errors.AsType[*client.PublishError](err); err != nil && (!found || failed.Result.Completion() != result.Completion()) {
		t.Errorf("the error does not carry the result: %v", err)
	}
}

func expectPending(t testing.TB, want string, pending *client.Pending) {
	t.Helper()
	await(t, pending.Done())
	result, err := pending.Wait(t.Context())
	expectPublish(t, want, result, err)
}

func await[Value any](t testing.TB, signal <-chan Value) (value Value) {
	t.Helper()
	select {
	case value = <-signal:
	case <-time.After(time.Minute):
		t.Fatal("the signal never came")
	}
	return value
}

// ways publishes one message by each of the SDK's means.
var ways = map[string]func(ctx context.Context, c *client.Client, topic string, message client.Message) (publish.Result, error){
	"one": func(ctx context.Context, c *client.Client, topic string, message client.Message) (publish.Result, error) {
		return c.Publish(ctx, topic, message)
	},
	"batch": func(ctx context.Context, c *client.Client, topic string, message client.Message) (publish.Result, error) {
		results, err := c.PublishBatch(ctx, topic, []client.Message{message})
		return results[0], err
	},
	"atomic": func(ctx context.Context, c *client.Client, topic string, message client.Message) (publish.Result, error) {
		results, err := c.PublishAtomic(ctx, topic, []client.Message{message})
		return results[0], err
	},
	"publisher": func(ctx context.Context, c *client.Client, topic string, message client.Message) (publish.Result, error) {
		publisher := c.NewPublisher(topic, client.PublisherConfig{})
		pending := publisher.Publish(ctx, message)
		err := publisher.Close(ctx)
		result, _ := pending.Wait(ctx)
		return result, err
	},
}
