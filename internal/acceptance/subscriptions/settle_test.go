package subscriptions_test

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/faultkit/proxy"
)

func TestRepeatedSettlementsGetTheSameAnswer(t *testing.T) {
	everywhere(t, func(w *world) {
		w.subscribe(nil)
		w.publish(plain("acked", "released", "dead")...)
		got := w.expect("acked", "released", "dead")
		same := slices.Concat(settlementsOf(ack, got[0]), settlementsOf(release, got[1]), settlementsOf(deadLetter, got[2]))
		other := slices.Concat(settlementsOf(deadLetter, got[0]), settlementsOf(ack, got[1], got[2]))
		repeat := func() {
			for _, instance := range []*rig.Instance{w.a, w.b} {
				w.equal(w.settleOn(instance, same...), "SETTLED, RELEASED, SETTLED")
				w.equal(w.settleOn(instance, other...), "REJECTED ALREADY_SETTLED")
			}
		}
		repeat()
		again := w.expect("released")[0]
		repeat()
		w.equal(w.counts(), counts{backlog: 1, inFlight: 1, dead: 1})
		result := rig.Must(w.a.Settle(w.ctx, &pb.SettleRequest{Settlements: settlementsOf(ack, again)}))(w).GetResults()[0]
		w.equal([]any{result.GetBrokerConfirmed(), result.GetRedeliveryPossible(), result.GetConfirmationLevel()},
			[]any{true, false, pb.ConfirmationLevel_CONFIRMATION_LEVEL_SYNCED})
		w.discard()
		w.restart()
		repeat()
		w.expectNothing(billing)
	})
}

func TestStaleHolderDisturbsNobody(t *testing.T) {
	everywhere(t, func(w *world) {
		w.subscribe(&pb.Subscription{Lease: shortLease})
		w.publish(plain("m")...)
		slow, holder := w.expect("m")[0], w.expect("m")[0]
		w.equal(holder.GetDeliveryCount(), uint32(2))
		w.equal(w.extend(holder, time.Hour).GetLeaseExpiresAt().AsTime().After(time.Now().Add(50*time.Minute)), true)
		for _, action := range []pb.SettlementAction{ack, release, deadLetter} {
			w.settle(stale, action, slow)
		}
		w.equal(w.extend(slow, time.Hour).GetFailure().GetCode(), "RECEIPT_STALE")

		// Another lease runs out meanwhile, and its late ack still counts.
		w.publish(plain("late")...)
		late := w.expect("late")[0]
		w.awaitCounts(counts{backlog: 2, inFlight: 1})
		w.settle(settled, ack, late, holder)
		w.settle(stale, ack, slow)
		w.expectNothing(billing)
	})
}

func TestForgedAndForeignReceiptsAreRejected(t *testing.T) {
	everywhere(t, func(w *world) {
		elsewhere := rig.Start(w, "")
		stranger := newWorld(w.T, elsewhere, elsewhere)
		for _, each := range []*world{w, stranger} {
			each.subscribe(nil)
			each.publish(plain("m")...)
		}
		w.subscribe(&pb.Subscription{Name: "audit"})
		own, audit := w.expect("m")[0], w.receive("audit", 1)[0]
		text := own.GetReceipt()
		forged := []*pb.Delivery{{}, {Receipt: "receipt"}, {Receipt: text[1:]}, {Receipt: text + text}, stranger.expect("m")[0]}
		for i := range len(text) - 1 {
			changed := []byte(text)
			changed[i] ^= 1
			forged = append(forged, &pb.Delivery{Receipt: string(changed)})
		}
		w.settle(invalid, ack, forged...)
		misplaced := rig.Must(w.a.Settle(w.ctx, &pb.SettleRequest{Subscription: billing, Settlements: settlementsOf(ack, audit)}))(w)
		w.equal(outcomes(misplaced.GetResults()), invalid)

		rig.Must(w.a.DeleteSubscription(w.ctx, &pb.DeleteSubscriptionRequest{Name: "audit", Force: true}))(w)
		w.subscribe(&pb.Subscription{Name: "audit"})
		w.receive("audit", 1)
		w.settle(stale, ack, audit)
		w.equal(w.state("audit").GetInFlight(), uint64(1))

		w.equal(w.counts(), counts{backlog: 1, inFlight: 1})
		w.equal(w.settleOn(w.a, &pb.Settlement{Receipt: text}, &pb.Settlement{Receipt: text, Action: deadLetter, Reason: strings.Repeat("x", 1025)},
			&pb.Settlement{Action: ack}, &pb.Settlement{Receipt: text, Action: ack}), "REJECTED INVALID_ARGUMENT, "+invalid+", SETTLED")
	})
}

func TestEverySubscriptionGetsEverythingAndResumes(t *testing.T) {
	everywhere(t, func(w *world) {
		ids := numbered("m", 30)
		w.subscribe(nil)
		w.publish(plain(ids[:20]...)...)
		rig.Must(w.a.Resolve(w.ctx, &pb.ResolveRequest{Topic: orders, MessageId: "withdrawn"}))(w)
		w.publish(plain(ids...)...)
		got := w.expect(ids[:10]...)
		w.settle(settled, ack, got[2:]...)
		w.restart()
		w.equal(w.counts(), counts{backlog: 22, inFlight: 2})
		w.settle(settled, ack, got[0])
		w.expect(ids[10:]...)
		w.expectNothing(billing)
		w.subscribe(&pb.Subscription{Name: "late"})
		w.equal(idsOf(w.receive("late", 30)), ids)
	})
}

func TestLargestMessagesReachDefaultStubs(t *testing.T) {
	everywhere(t, func(w *world) {
		w.subscribe(nil)
		var messages []*pb.Message
		for _, id := range numbered(strings.Repeat("i", 251), 5) {
			messages = append(messages, largest(id))
		}
		w.publish(messages...)
		w.equal(len(w.peek(1000)), 5)
		got := w.receive(billing, 5)
		for i := range got {
			w.equal(proto.Equal(got[i].GetMessage(), messages[i]), true)
		}
		w.settle(released, release, got...)
		w.settle(settled, deadLetter, w.stream(&pb.Credit{Messages: 1000}).take(5)...)
		w.equal(len(w.listDead(1000)), 5)
	})
}

func largest(id string) *pb.Message {
	message := &pb.Message{Id: id, Data: bytes.Repeat([]byte{0xff, 0}, 1<<19), ContentType: strings.Repeat("c", 256), Attributes: map[string]string{}}
	for _, key := range numbered("", 100) {
		message.Attributes[key] = strings.Repeat("é", 325)
	}
	return message
}

// behindProxy is two instances, of which a reaches NATS through a proxy.
func behindProxy(t *testing.T) (*world, *proxy.Proxy) {
	t.Parallel()
	broker := rig.NATS(t)
	link := rig.Must(proxy.Start(broker.Addr().String(), proxy.NATS))(t)
	t.Cleanup(link.Close)
	w := newWorld(t, rig.Start(t, "nats://"+link.Addr()), rig.Start(t, broker.ClientURL()))
	w.subscribe(nil)
	return w, link
}

func TestLostDeadLetterWriteLosesNothing(t *testing.T) {
	w, link := behindProxy(t)
	w.publish(plain("lost", "stored")...)
	got := w.expect("lost", "stored")
	for i, action := range []proxy.Action{proxy.CutBeforeRequest, proxy.CutBeforeReply} {
		request := &pb.Settlement{Receipt: got[i].GetReceipt(), Action: deadLetter, Reason: "poison"}
		trap := link.Arm(proxy.Fault{Action: action, Containing: "poison", ThenRefuse: true})
		ctx, cancel := context.WithTimeout(w.ctx, 2*time.Second)
		response, err := w.a.Settle(ctx, &pb.SettleRequest{Settlements: []*pb.Settlement{request}})
		cancel()
		if err == nil && !strings.HasPrefix(outcomes(response.GetResults()), "AMBIGUOUS") {
			t.Fatalf("got %v", response)
		}
		<-trap.Sprung()
		w.equal(w.counts(), counts{backlog: 2 - 2*uint64(i), inFlight: 2 - 2*uint64(i), dead: 2 * uint64(i)})
		w.equal(w.settleOn(w.a, request), "REJECTED BROKER_UNAVAILABLE")
		link.Accept()
		w.a.WaitReady(t, true)
		w.equal(w.settleOn(w.a, request), settled)
		w.equal(w.deadLetter(got[i].GetMessage().GetId()).GetReason(), "poison")
	}
}

func TestHandOutThatNobodyGotDoesNotCount(t *testing.T) {
	w, link := behindProxy(t)
	w.publish(plain("m")...)
	// Once the message is read ahead, the subscription's next write is the hand-out.
	w.equal(w.counts(), counts{backlog: 1})
	w.a, w.b = w.b, w.a
	w.equal(w.counts(), counts{backlog: 1})
	trap := link.Arm(proxy.Fault{Action: proxy.CutBeforeReply, Containing: "waybill.log.SUB_"})
	w.equal(w.stream(&pb.Credit{Messages: 1}).take(1)[0].GetDeliveryCount(), uint32(1))
	<-trap.Sprung()
}
