//go:build unix

package app_test

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/faultkit/procs"
	"github.com/waybill/waybill/publish"
)

// With one delivery and a long lease, a delivery that a shutdown mislays shows as a dead letter or as a hang.
const unforgiving = `
topics: [{name: orders}]
subscriptions: [{name: billing, topic: orders, max_deliveries: 1, lease: 1h}]
`

// load is what the callers of one test have seen.
type load struct {
	*testing.T
	address string
	lastID  atomic.Int64
	// cutOff is the ids that a stream had no answer for when the drain reached its bound.
	cutOff []string

	mu        sync.Mutex
	confirmed map[string]int
	received  map[string]int
}

func (l *load) newID() string { return fmt.Sprint("order-", l.lastID.Add(1)) }

func (l *load) count(in map[string]int, id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	in[id]++
}

// note reports whether the publish was confirmed.
func (l *load) note(id string, completion fmt.Stringer) bool {
	confirmed := strings.HasSuffix(completion.String(), "CONFIRMED")
	if confirmed {
		l.count(l.confirmed, id)
	} else if !strings.HasSuffix(completion.String(), "REJECTED") {
		l.Errorf("%s ended %s", id, completion)
	}
	return confirmed
}

func (l *load) awaitTraffic() {
	rig.Eventually(l, func(context.Context) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if len(l.received) < 500 {
			return fmt.Errorf("%d received", len(l.received))
		}
		return nil
	})
}

// Publishers go on until they are turned away. Consumers go on through the restart.
type caller func(*load, context.Context)

func TestSIGTERMUnderLoad(t *testing.T) {
	t.Parallel()
	t.Run("SDK", func(t *testing.T) {
		terminateUnder(t, "10m", []caller{(*load).sdkUnary, (*load).sdkUnary, (*load).sdkStream}, []caller{(*load).sdkSubscriber})
	})
	t.Run("stubs", func(t *testing.T) {
		terminateUnder(t, "10m", []caller{(*load).stubUnary, (*load).stubUnary, (*load).stubStream}, []caller{(*load).stubReceive, (*load).stubReceiveStream})
	})
	t.Run("a stream that never gives up", func(t *testing.T) {
		log := terminateUnder(t, "1s", []caller{(*load).stubbornStream}, []caller{(*load).stubReceive})
		if !strings.Contains(log, "cut off the calls") {
			t.Error("the drain did not reach its bound")
		}
	})
}

func terminateUnder(t *testing.T, drainTimeout string, publishers, consumers []caller) (log string) {
	t.Parallel()
	server := rig.Must(procs.ForTest(t).NewWaybill("", "--config", writeFile(t, "waybill.yaml", []byte(unforgiving)), "--drain-timeout", drainTimeout))(t)
	ctx, stop := context.WithCancel(rig.Context(t))
	check(t, server.Restart(ctx))
	l := &load{T: t, address: server.Addr, confirmed: map[string]int{}, received: map[string]int{}}
	var publishing, consuming sync.WaitGroup
	defer func() { stop(); publishing.Wait(); consuming.Wait() }()
	for _, run := range publishers {
		publishing.Go(func() { run(l, ctx) })
	}
	for _, run := range consumers {
		consuming.Go(func() { run(l, ctx) })
	}
	l.awaitTraffic()
	check(t, server.Terminate(ctx))
	publishing.Wait()
	log = server.Log()

	check(t, server.Restart(ctx))
	c := connect(t, server.Addr)
	// A slow write can outlast a short drain, and then only a lookup says what became of it.
	for _, id := range l.cutOff {
		if finding, _, _ := c.Lookup(ctx, "orders", id, time.Time{}); finding.Holding() == publish.Held {
			l.count(l.confirmed, id)
		}
	}
	var state *waybillv1.SubscriptionState
	rig.Eventually(t, func(ctx context.Context) error {
		subscription, err := c.GetSubscription(ctx, "billing")
		if state = subscription.GetState(); err != nil || state.GetBacklog() > 0 {
			return fmt.Errorf("not drained: %v, %w", state, err)
		}
		return nil
	})
	stop()
	consuming.Wait()
	if state.GetDeadLetters() > 0 || !maps.Equal(l.confirmed, l.received) {
		t.Errorf("%d confirmed, %d received, %d dead letters", len(l.confirmed), len(l.received), state.GetDeadLetters())
	}
	return log
}

// Without retries the SDK cannot hide an ambiguous attempt.
func (l *load) sdk() *client.Client {
	return connect(l.T, l.address, client.WithRetry(client.Retry{MaxAttempts: 1}), client.WithTimeout(time.Minute))
}

func (l *load) sdkUnary(ctx context.Context) {
	for c, going := l.sdk(), true; going; {
		id := l.newID()
		result, _ := c.Publish(ctx, "orders", client.Message{ID: id})
		going = l.note(id, result.Completion())
	}
}

func (l *load) sdkStream(ctx context.Context) {
	publisher := l.sdk().NewPublisher("orders", client.PublisherConfig{MaxPendingMessages: 50})
	var refused atomic.Bool
	var waiting sync.WaitGroup
	for !refused.Load() {
		id := l.newID()
		pending := publisher.Publish(ctx, client.Message{ID: id})
		waiting.Go(func() {
			if result, _ := pending.Wait(ctx); result.Completion() == publish.Rejected || !l.note(id, result.Completion()) {
				refused.Store(true)
			}
		})
	}
	waiting.Wait()
	_ = publisher.Close(ctx)
}

func (l *load) sdkSubscriber(ctx context.Context) {
	subscriber := connect(l.T, l.address, client.WithTimeout(time.Minute)).NewSubscriber("billing", client.SubscriberConfig{OnError: func(error) {}})
	_ = subscriber.Run(ctx, func(_ context.Context, delivery *client.Delivery) error {
		l.count(l.received, delivery.ID)
		return nil
	})
}

func (l *load) stubUnary(ctx context.Context) {
	for stubs, going := rig.Dial(l, l.address), true; going; {
		id := l.newID()
		response, err := stubs.Publish(ctx, &waybillv1.PublishRequest{Topic: "orders", Message: &waybillv1.Message{Id: id}})
		// A call that found nobody listening has no result. Had it been stored, it would be received without being confirmed.
		if err != nil && status.Code(err) != codes.Unavailable {
			l.Error(err)
		}
		going = err == nil && l.note(id, response.GetResult().GetCompletion())
	}
}

func (l *load) stubStream(ctx context.Context) {
	if unanswered := l.stream(ctx, true); len(unanswered) > 0 {
		l.Errorf("%d requests were not answered", len(unanswered))
	}
}

func (l *load) stubbornStream(ctx context.Context) { l.cutOff = l.stream(ctx, false) }

func (l *load) stream(ctx context.Context, closeWhenRefused bool) (unanswered []string) {
	stream, err := rig.Dial(l, l.address).PublishStream(ctx)
	send := func() {
		id := l.newID()
		unanswered = append(unanswered, id)
		_ = stream.Send(&waybillv1.PublishStreamRequest{Topic: "orders", Messages: []*waybillv1.Message{{Id: id}}})
	}
	for err == nil && len(unanswered) < 20 {
		send()
	}
	for open := true; err == nil; {
		var response *waybillv1.PublishStreamResponse
		if response, err = stream.Recv(); err != nil {
			break
		}
		unanswered = unanswered[1:]
		if result := response.GetResults()[0]; !l.note(result.GetMessageId(), result.GetCompletion()) && closeWhenRefused && open {
			open, err = false, stream.CloseSend()
		}
		if open {
			send()
		}
	}
	return unanswered
}

func (l *load) acks(deliveries []*waybillv1.Delivery) (acks []*waybillv1.Settlement) {
	for _, delivery := range deliveries {
		l.count(l.received, delivery.GetMessage().GetId())
		acks = append(acks, &waybillv1.Settlement{Receipt: delivery.GetReceipt(), Action: waybillv1.SettlementAction_SETTLEMENT_ACTION_ACK})
	}
	return acks
}

func (l *load) stubReceive(ctx context.Context) {
	for stubs := rig.Dial(l, l.address); ctx.Err() == nil; {
		response, _ := stubs.Receive(ctx, &waybillv1.ReceiveRequest{Subscription: "billing", MaxMessages: 200, Wait: durationpb.New(time.Minute)}, grpc.WaitForReady(true))
		if acks := l.acks(response.GetDeliveries()); len(acks) > 0 {
			_ = procs.Await(ctx, func(ctx context.Context) error {
				_, err := stubs.Settle(ctx, &waybillv1.SettleRequest{Settlements: acks}, grpc.WaitForReady(true))
				return err
			})
		}
	}
}

func (l *load) stubReceiveStream(ctx context.Context) {
	for stubs := rig.Dial(l, l.address); ctx.Err() == nil; {
		stream, err := stubs.ReceiveStream(ctx, grpc.WaitForReady(true))
		if err != nil {
			continue
		}
		_ = stream.Send(&waybillv1.ReceiveStreamRequest{Subscription: "billing", Credit: &waybillv1.Credit{Messages: 200}})
		var unanswered []*waybillv1.Settlement
		for err == nil {
			var response *waybillv1.ReceiveStreamResponse
			response, err = stream.Recv()
			unanswered = unanswered[len(response.GetSettlementResults()):]
			if acks := l.acks(response.GetDeliveries()); len(acks) > 0 {
				unanswered = append(unanswered, acks...)
				_ = stream.Send(&waybillv1.ReceiveStreamRequest{Settlements: acks, Credit: &waybillv1.Credit{Messages: uint32(len(acks))}})
			}
		}
		if len(unanswered) > 0 {
			_, _ = stubs.Settle(ctx, &waybillv1.SettleRequest{Settlements: unanswered}, grpc.WaitForReady(true))
		}
	}
}
