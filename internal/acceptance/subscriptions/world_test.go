package subscriptions_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
)

const (
	orders  = "orders"
	billing = "billing"

	ack        = pb.SettlementAction_SETTLEMENT_ACTION_ACK
	release    = pb.SettlementAction_SETTLEMENT_ACTION_RELEASE
	deadLetter = pb.SettlementAction_SETTLEMENT_ACTION_DEAD_LETTER

	settled  = "SETTLED"
	released = "RELEASED"
	stale    = "REJECTED RECEIPT_STALE"
	invalid  = "REJECTED RECEIPT_INVALID"
)

var shortLease = durationpb.New(100 * time.Millisecond)

// world is one deployment. Its helpers publish, settle and operate on a, and receive and look on b.
type world struct {
	*testing.T
	ctx  context.Context
	a, b *rig.Instance
}

func newWorld(t *testing.T, a, b *rig.Instance) *world {
	w := &world{T: t, ctx: rig.Context(t), a: a, b: b}
	rig.Must(a.CreateTopic(w.ctx, &pb.CreateTopicRequest{Topic: &pb.Topic{Name: orders}}))(t)
	return w
}

// everywhere runs a test on the embedded broker, and on two instances that share a NATS server.
func everywhere(t *testing.T, test func(w *world)) {
	t.Parallel()
	// Both mostly wait, so they run together however few cores there are.
	var both sync.WaitGroup
	both.Go(func() {
		t.Run("embedded", func(t *testing.T) {
			only := rig.Start(t, "")
			test(newWorld(t, only, only))
		})
	})
	both.Go(func() {
		t.Run("two instances", func(t *testing.T) {
			url := rig.NATS(t).ClientURL()
			test(newWorld(t, rig.Start(t, url), rig.Start(t, url)))
		})
	})
	both.Wait()
}

func (w *world) restart() {
	alone := w.a == w.b
	if w.a = w.a.Restart(w); alone {
		w.b = w.a
	} else {
		w.b = w.b.Restart(w)
	}
	w.a.WaitReady(w, true)
	w.b.WaitReady(w, true)
}

func (w *world) equal(got, want any) {
	w.Helper()
	if !reflect.DeepEqual(got, want) {
		w.Fatalf("got %.300v, want %.300v", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (w *world) await(what string, reached func() bool) {
	w.Helper()
	rig.Eventually(w, func(context.Context) error {
		if !reached() {
			return errors.New("still waiting for " + what)
		}
		return nil
	})
}

func codeOf[Response any](_ Response, err error) codes.Code { return status.Code(err) }

// subscribe defaults to billing, with a lease that never runs out and no backoff.
func (w *world) subscribe(wanted *pb.Subscription) {
	w.Helper()
	full := &pb.Subscription{Name: billing, Topic: orders, Backoff: durationpb.New(0), Lease: wanted.GetLease()}
	if full.Lease == nil {
		full.Lease = durationpb.New(time.Hour)
	}
	proto.Merge(full, wanted)
	rig.Must(w.a.CreateSubscription(w.ctx, &pb.CreateSubscriptionRequest{Subscription: full}))(w)
}

func numbered(prefix string, count int) (ids []string) {
	for i := range count {
		ids = append(ids, fmt.Sprintf("%s%05d", prefix, i))
	}
	return ids
}

func plain(ids ...string) (messages []*pb.Message) {
	for _, id := range ids {
		messages = append(messages, &pb.Message{Id: id, Data: []byte("data of " + id)})
	}
	return messages
}

func (w *world) publish(messages ...*pb.Message) (last *pb.Position) {
	w.Helper()
	for batch := range slices.Chunk(messages, 1000) {
		for _, result := range rig.Must(w.a.PublishBatch(w.ctx, &pb.PublishBatchRequest{Topic: orders, Messages: batch}))(w).GetResults() {
			if last = result.GetPosition(); last == nil {
				w.Fatalf("not confirmed: %v", result)
			}
		}
	}
	return last
}

// receive waits for exactly count deliveries.
func (w *world) receive(subscription string, count int) (all []*pb.Delivery) {
	w.Helper()
	for len(all) < count {
		request := &pb.ReceiveRequest{Subscription: subscription, MaxMessages: uint32(min(count-len(all), 1000)), Wait: durationpb.New(time.Minute)}
		got := rig.Must(w.b.Receive(w.ctx, request))(w).GetDeliveries()
		if all = append(all, got...); len(got) == 0 {
			w.Fatalf("only %d of %d messages came", len(all), count)
		}
	}
	return all
}

// expect waits for the ids from billing, in order.
func (w *world) expect(ids ...string) []*pb.Delivery {
	w.Helper()
	got := w.receive(billing, len(ids))
	w.equal(idsOf(got), ids)
	return got
}

func (w *world) expectNothing(subscription string) {
	w.Helper()
	for _, instance := range []*rig.Instance{w.b, w.a} {
		got := rig.Must(instance.Receive(w.ctx, &pb.ReceiveRequest{Subscription: subscription, MaxMessages: 10}))(w)
		w.equal(idsOf(got.GetDeliveries()), []string(nil))
	}
}

func idsOf(deliveries []*pb.Delivery) (ids []string) {
	for _, delivery := range deliveries {
		ids = append(ids, delivery.GetMessage().GetId())
	}
	return ids
}

func settlementsOf(action pb.SettlementAction, deliveries ...*pb.Delivery) (settlements []*pb.Settlement) {
	for _, delivery := range deliveries {
		settlements = append(settlements, &pb.Settlement{Receipt: delivery.GetReceipt(), Action: action})
	}
	return settlements
}

// outcomes sums results up, with a run of equal ones as one.
func outcomes(results []*pb.SettlementResult) string {
	var words []string
	for _, result := range results {
		words = append(words, strings.TrimSpace(strings.TrimPrefix(result.GetCompletion().String(), "SETTLEMENT_COMPLETION_")+" "+result.GetFailure().GetCode()))
	}
	return strings.Join(slices.Compact(words), ", ")
}

func (w *world) settleOn(instance *rig.Instance, settlements ...*pb.Settlement) string {
	w.Helper()
	var results []*pb.SettlementResult
	for batch := range slices.Chunk(settlements, 1000) {
		results = append(results, rig.Must(instance.Settle(w.ctx, &pb.SettleRequest{Settlements: batch}))(w).GetResults()...)
	}
	return outcomes(results)
}

func (w *world) settle(want string, action pb.SettlementAction, deliveries ...*pb.Delivery) {
	w.Helper()
	w.equal(w.settleOn(w.a, settlementsOf(action, deliveries...)...), want)
}

func (w *world) extend(delivery *pb.Delivery, lease time.Duration) *pb.LeaseExtensionResult {
	w.Helper()
	request := &pb.ExtendLeaseRequest{Extensions: []*pb.LeaseExtension{{Receipt: delivery.GetReceipt(), Lease: durationpb.New(lease)}}}
	return rig.Must(w.a.ExtendLease(w.ctx, request))(w).GetResults()[0]
}

type counts struct{ backlog, inFlight, scheduled, dead uint64 }

func (w *world) state(subscription string) *pb.SubscriptionState {
	w.Helper()
	return rig.Must(w.b.GetSubscription(w.ctx, &pb.GetSubscriptionRequest{Name: subscription}))(w).GetSubscription().GetState()
}

func (w *world) counts() counts {
	w.Helper()
	state := w.state(billing)
	return counts{state.GetBacklog(), state.GetInFlight(), state.GetScheduled(), state.GetDeadLetters()}
}

func (w *world) awaitCounts(want counts) {
	w.Helper()
	w.await(fmt.Sprintf("%+v", want), func() bool { return w.counts() == want })
}

func (w *world) topicState() *pb.TopicState {
	w.Helper()
	return rig.Must(w.b.GetTopic(w.ctx, &pb.GetTopicRequest{Name: orders}))(w).GetTopic().GetState()
}

// standing is where a message stands on the first subscription by name.
func (w *world) standing(id string) string {
	w.Helper()
	standings := rig.Must(w.b.TraceMessage(w.ctx, &pb.TraceMessageRequest{Topic: orders, MessageId: id}))(w).GetStandings()
	if len(standings) == 0 {
		return "unknown"
	}
	return strings.TrimPrefix(standings[0].GetState().String(), "MESSAGE_STATE_")
}

func (w *world) deadLetter(id string) *pb.DeadLetter {
	w.Helper()
	return rig.Must(w.b.GetDeadLetter(w.ctx, &pb.GetDeadLetterRequest{Subscription: billing, MessageId: id}))(w).GetDeadLetter()
}

func progressOf[Response interface{ GetProgress() *pb.Progress }](w *world, next func() (Response, error)) (steps []string) {
	w.Helper()
	for {
		response, err := next()
		if errors.Is(err, io.EOF) {
			return steps
		}
		progress := rig.Must(response, err)(w).GetProgress()
		steps = append(steps, fmt.Sprintf("%d/%d", progress.GetDone(), progress.GetTotal()))
	}
}

// redrive takes all dead letters if no id is given, and so does discard.
func (w *world) redrive(ids ...string) []string {
	w.Helper()
	request := &pb.RedriveDeadLettersRequest{Subscription: billing, Selection: &pb.DeadLetterSelection{MessageIds: ids, All: ids == nil}}
	return progressOf(w, rig.Must(w.a.RedriveDeadLetters(w.ctx, request))(w).Recv)
}

func (w *world) discard(ids ...string) []string {
	w.Helper()
	request := &pb.DiscardDeadLettersRequest{Subscription: billing, Selection: &pb.DeadLetterSelection{MessageIds: ids, All: ids == nil}}
	return progressOf(w, rig.Must(w.a.DiscardDeadLetters(w.ctx, request))(w).Recv)
}

func (w *world) seek(sequence uint64) uint64 {
	w.Helper()
	request := &pb.SeekSubscriptionRequest{Name: billing, Target: &pb.SeekSubscriptionRequest_Sequence{Sequence: sequence}}
	return rig.Must(w.a.SeekSubscription(w.ctx, request))(w).GetSequence()
}

func (w *world) cancel(id string) codes.Code {
	return codeOf(w.a.CancelScheduled(w.ctx, &pb.CancelScheduledRequest{Topic: orders, MessageId: id}))
}

func in(wait time.Duration) *timestamppb.Timestamp { return timestamppb.New(time.Now().Add(wait)) }
