package subscriptions_test

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/ledger"
)

// cancelInTime skips the test if the machine was too slow to ask before the message's time.
func (w *world) cancelInTime(message *pb.Message) {
	w.Helper()
	code := w.cancel(message.GetId())
	if code == codes.FailedPrecondition && time.Now().After(message.GetDeliverAt().AsTime()) {
		w.Skip("the message was due before the cancellation arrived")
	}
	w.equal(code, codes.OK)
}

func TestScheduledMessagesComeOnTimeUnlessCancelled(t *testing.T) {
	everywhere(t, func(w *world) {
		w.subscribe(nil)
		due := in(time.Second)
		cancelled := &pb.Message{Id: "cancelled", DeliverAt: due}
		w.publish(cancelled, &pb.Message{Id: "due", DeliverAt: due}, &pb.Message{Id: "far", DeliverAt: in(time.Hour)})
		w.cancelInTime(cancelled)
		w.restart()
		w.expect("due")
		w.equal(time.Now().Before(due.AsTime()), false)
		w.publish(&pb.Message{Id: "past", DeliverAt: in(-time.Hour)}, &pb.Message{Id: "plain"})
		w.expect("past", "plain")
		w.equal(w.counts(), counts{backlog: 3, inFlight: 3, scheduled: 1})
		w.equal([]codes.Code{w.cancel("cancelled"), w.cancel("due"), w.cancel("plain"), w.cancel("unknown")},
			[]codes.Code{codes.OK, codes.FailedPrecondition, codes.FailedPrecondition, codes.NotFound})

		// Nothing brings a cancelled message back.
		w.equal(w.publish(cancelled).GetDuplicate(), true)
		w.seek(1)
		w.expect("due", "past", "plain")
		w.subscribe(&pb.Subscription{Name: "late"})
		w.equal(idsOf(w.receive("late", 3)), []string{"due", "past", "plain"})
		w.expectNothing("late")
	})
}

func TestCancellationBehindABacklogHolds(t *testing.T) {
	everywhere(t, func(w *world) {
		w.subscribe(nil)
		backlog, due := numbered("m", 600), time.Now().Add(time.Second)
		cancelled := &pb.Message{Id: "cancelled", DeliverAt: timestamppb.New(due), ExpireAt: timestamppb.New(due.Add(time.Microsecond))}
		w.publish(slices.Concat([]*pb.Message{cancelled}, plain(backlog...))...)
		w.counts()
		w.cancelInTime(cancelled)
		w.equal(w.standing("cancelled"), "DONE")
		w.equal(w.peek(1000), backlog)
		w.awaitCounts(counts{backlog: 600})
		w.expect(backlog...)
		w.expectNothing(billing)
		w.equal(w.counts().dead, uint64(0))
	})
}

func TestScheduledMessageIsNotOvertakenOnItsKey(t *testing.T) {
	everywhere(t, func(w *world) {
		w.subscribe(nil)
		// More are due at once than one round queues.
		waiting, due := slices.Concat(keyed("crowd", numbered("s", 10_500)...), keyed("k", "first")), in(time.Second)
		for _, message := range waiting {
			message.DeliverAt = due
		}
		w.publish(waiting...)
		open := w.stream(&pb.Credit{Messages: 2})
		time.Sleep(time.Until(due.AsTime()))
		w.publish(keyed("k", "second")...)
		w.equal(idsOf(open.take(2)), []string{"s00000", "first"})
	})
}

func TestWaitingMessagesLetOthersPass(t *testing.T) {
	t.Parallel()
	only := rig.Start(t, "")
	w := newWorld(t, only, only)
	w.subscribe(nil)
	waiting := plain(numbered("s", 100_000)...)
	for _, message := range waiting {
		message.DeliverAt = in(time.Hour)
	}
	w.publish(append(waiting, plain("plain")...)...)
	w.expect("plain")
	w.equal(w.counts(), counts{backlog: 1, inFlight: 1, scheduled: 100_000})
}

func TestExpiryDeadLettersAndRedriveOverridesIt(t *testing.T) {
	everywhere(t, func(w *world) {
		w.subscribe(nil)
		w.publish(&pb.Message{Id: "past", ExpireAt: in(-time.Hour)}, &pb.Message{Id: "soon", ExpireAt: in(200 * time.Millisecond)}, &pb.Message{Id: "far", ExpireAt: in(time.Hour)})
		w.awaitCounts(counts{backlog: 1, dead: 2})
		w.equal(endsOf(w.deadLetter("soon")), "EXPIRED:")
		w.expect("far")
		w.expectNothing(billing)
		w.redrive()
		w.expect("past", "soon")
	})
}

func TestCancellingMakesRoomInAFullSubscription(t *testing.T) {
	t.Parallel()
	only := rig.Start(t, "")
	w := newWorld(t, only, only)
	w.subscribe(nil)
	waiting, at := plain(numbered("w", ledger.MaxItems)...), in(time.Hour)
	for _, message := range waiting {
		message.DeliverAt = at
	}
	w.publish(append(waiting, plain("behind")...)...)
	w.await("a full subscription", func() bool { return w.counts().scheduled == ledger.MaxItems })
	w.equal(w.cancel(waiting[15_000].GetId()), codes.OK)
	w.expect("behind")
}
