package subscriptions_test

import (
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	pb "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
)

func (w *world) peek(pageSize uint32) (ids []string) {
	w.Helper()
	for request := (&pb.PeekSubscriptionRequest{Name: billing, PageSize: pageSize}); ; {
		page := rig.Must(w.b.PeekSubscription(w.ctx, request))(w)
		for _, peeked := range page.GetMessages() {
			ids = append(ids, peeked.GetStored().GetMessage().GetId())
		}
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
			return ids
		}
	}
}

func TestFilterPassesOnlyWhatMatches(t *testing.T) {
	everywhere(t, func(w *world) {
		bad := &pb.Subscription{Name: billing, Topic: orders, Filter: `attributes.region = "eu"`}
		w.equal(codeOf(w.a.CreateSubscription(w.ctx, &pb.CreateSubscriptionRequest{Subscription: bad})), codes.InvalidArgument)
		w.subscribe(&pb.Subscription{Filter: `attributes.region == "eu"`})
		// The run of messages that do not match is longer than one round reads.
		w.publish(plain(numbered("bare", 17_000)...)...)
		w.publish(&pb.Message{Id: "us", Attributes: map[string]string{"region": "us"}}, &pb.Message{Id: "eu", Attributes: map[string]string{"region": "eu"}})
		got := rig.Must(w.b.Receive(w.ctx, &pb.ReceiveRequest{Subscription: billing, MaxMessages: 10}))(w).GetDeliveries()
		w.equal(idsOf(got), []string{"eu"})
		w.equal(w.counts(), counts{backlog: 1, inFlight: 1})
		w.equal(w.standing("us"), "DONE")
	})
}

func TestMessageThatCostsTheFilterTooMuchIsSetAside(t *testing.T) {
	everywhere(t, func(w *world) {
		w.subscribe(&pb.Subscription{Filter: `attributes.all(a, attributes.all(b, !attributes[a].contains(attributes[b] + "!")))`})
		attributes := largest("").GetAttributes()
		w.publish(&pb.Message{Id: "costly", Attributes: attributes}, &pb.Message{Id: "later", Attributes: attributes, DeliverAt: in(time.Hour)}, &pb.Message{Id: "cheap"})
		w.expect("cheap")
		w.equal(endsOf(w.deadLetter("costly")), "FILTER_FAILED:")
		w.equal(w.cancel("later"), codes.OK)
		w.equal(w.redrive(), []string{"1/1"})
		w.expect("costly")
		w.equal(w.counts(), counts{backlog: 2, inFlight: 2})
	})
}

func TestSeek(t *testing.T) {
	everywhere(t, func(w *world) {
		w.subscribe(nil)
		w.publish(plain("1", "2")...)
		third := w.publish(plain("3")...)
		w.publish(&pb.Message{Id: "4"}, &pb.Message{Id: "scheduled", DeliverAt: in(time.Hour)}, &pb.Message{Id: "6"})
		got := w.expect("1", "2", "3", "4")
		w.settle(settled, deadLetter, got[0])
		w.settle(settled, ack, got[2])

		byTime := &pb.SeekSubscriptionRequest{Name: billing, Target: &pb.SeekSubscriptionRequest_Time{Time: third.GetStoredAt()}}
		w.equal(rig.Must(w.a.SeekSubscription(w.ctx, byTime))(w).GetSequence(), uint64(3))
		w.equal(w.settleOn(w.b, settlementsOf(ack, got[1], got[3])...), stale)
		w.equal(w.expect("3", "4")[1].GetDeliveryCount(), uint32(1))
		w.settle(stale, ack, got[3])

		w.equal(w.seek(1000), uint64(7))
		w.expectNothing(billing)
		w.equal(w.counts(), counts{scheduled: 1, dead: 1})
		w.equal(w.seek(0), uint64(1))
		w.restart()
		w.expect("1", "2", "3", "4", "6")
		w.equal(w.counts(), counts{backlog: 5, inFlight: 5, scheduled: 1})
	})
}

func TestPauseAndPeek(t *testing.T) {
	everywhere(t, func(w *world) {
		w.subscribe(nil)
		ids := numbered("m", 400)
		w.publish(plain(ids...)...)
		got := w.expect(ids[:3]...)
		rig.Must(w.a.PauseSubscription(w.ctx, &pb.PauseSubscriptionRequest{Name: billing}))(w)
		w.expectNothing(billing)
		w.settle(settled, ack, got[0])
		w.settle(settled, deadLetter, got[1])
		w.restart()
		waiting := w.stream(&pb.Credit{Messages: 1})
		w.equal(w.peek(37), ids[2:])
		w.equal([]any{w.state(billing).GetPaused(), w.counts()}, []any{true, counts{backlog: 398, inFlight: 1, dead: 1}})
		rig.Must(w.a.ResumeSubscription(w.ctx, &pb.ResumeSubscriptionRequest{Name: billing}))(w)
		next := waiting.take(1)[0]
		w.equal([]any{next.GetMessage().GetId(), next.GetDeliveryCount()}, []any{ids[3], uint32(1)})
	})
}

func TestAtomicBatchIsDeliveredWholeOrNotAtAll(t *testing.T) {
	everywhere(t, func(w *world) {
		w.subscribe(nil)
		w.publish(&pb.Message{Id: "taken"})
		outcome := func(messages ...*pb.Message) pb.PublishCompletion {
			return rig.Must(w.b.PublishAtomic(w.ctx, &pb.PublishAtomicRequest{Topic: orders, Messages: messages}))(w).GetCompletion()
		}
		w.equal(outcome(plain("x", "taken", "y")...), pb.PublishCompletion_PUBLISH_COMPLETION_REJECTED)
		w.equal(outcome(plain("x", "")...), pb.PublishCompletion_PUBLISH_COMPLETION_REJECTED)
		for range 2 {
			w.equal(outcome(largest("1"), largest("2"), &pb.Message{Id: "3"}), pb.PublishCompletion_PUBLISH_COMPLETION_CONFIRMED)
		}
		w.expect("taken", "1", "2", "3")
		w.expectNothing(billing)
	})
}

func TestStateAndPaging(t *testing.T) {
	everywhere(t, func(w *world) {
		names := append([]string{billing}, numbered("s", 4)...)
		for _, name := range names {
			w.subscribe(&pb.Subscription{Name: name})
		}
		first := w.publish(plain("first")...).GetStoredAt().AsTime()
		second := w.publish(plain("second")...).GetStoredAt().AsTime()
		for _, oldest := range []time.Time{first, second} {
			least, age, most := time.Since(oldest), w.state(billing).GetOldestUnsettledAge().AsDuration(), time.Since(oldest)
			w.equal(least <= age && age <= most, true)
			w.settle(settled, ack, w.receive(billing, 1)...)
		}
		w.equal(w.state(billing).GetOldestUnsettledAge().AsDuration(), time.Duration(0))

		var listed []string
		var backlogs []uint64
		for request := (&pb.ListSubscriptionsRequest{Topic: orders, PageSize: 2}); request.PageToken != "" || listed == nil; {
			page := rig.Must(w.a.ListSubscriptions(w.ctx, request))(w)
			w.equal(len(page.GetSubscriptions()) <= 2, true)
			for _, subscription := range page.GetSubscriptions() {
				listed, backlogs = append(listed, subscription.GetName()), append(backlogs, subscription.GetState().GetBacklog())
			}
			request.PageToken = page.GetNextPageToken()
		}
		w.equal([]any{listed, backlogs}, []any{names, []uint64{0, 2, 2, 2, 2}})
		state := w.topicState()
		w.equal([]any{state.GetMessages(), state.GetFirstSequence(), state.GetLastSequence(), state.GetHorizon() == nil}, []any{uint64(2), uint64(1), uint64(2), true})
	})
}

func TestDeletingWhatIsUnsettledNeedsForce(t *testing.T) {
	everywhere(t, func(w *world) {
		deleteTopic := func(force bool) codes.Code {
			return codeOf(w.b.DeleteTopic(w.ctx, &pb.DeleteTopicRequest{Name: orders, Force: force}))
		}
		deleteBilling := func() codes.Code {
			return codeOf(w.b.DeleteSubscription(w.ctx, &pb.DeleteSubscriptionRequest{Name: billing}))
		}
		refused := func() {
			w.Helper()
			w.equal([]codes.Code{deleteTopic(false), deleteBilling()}, []codes.Code{codes.FailedPrecondition, codes.FailedPrecondition})
		}
		w.publish(plain("m")...)
		w.equal(deleteTopic(false), codes.FailedPrecondition)
		w.subscribe(nil)
		refused()
		w.settle(settled, deadLetter, w.expect("m")...)
		refused()
		w.discard()
		w.publish(&pb.Message{Id: "scheduled", DeliverAt: in(time.Hour)})
		refused()
		w.equal(w.cancel("scheduled"), codes.OK)
		w.equal(deleteBilling(), codes.OK)

		w.subscribe(nil)
		waiting := w.streamOn(w.a, &pb.Credit{Messages: 2})
		held := waiting.take(1)
		w.equal(deleteTopic(true), codes.OK)
		w.equal(codeOf(waiting.Recv()), codes.NotFound)
		w.settle(stale, ack, held...)
	})
}
