package subscriptions_test

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
)

var second = durationpb.New(time.Second)

func (w *world) updateTopic(settings *pb.Topic) {
	w.Helper()
	settings.Name = orders
	rig.Must(w.a.UpdateTopic(w.ctx, &pb.UpdateTopicRequest{Topic: settings}))(w)
}

func (w *world) awaitStart(sequence uint64) {
	w.Helper()
	w.await(fmt.Sprint("a trim up to ", sequence), func() bool { return w.topicState().GetFirstSequence() >= sequence })
	w.equal(w.topicState().GetFirstSequence(), sequence)
}

func TestTrimmingWaitsForEverySubscriptionAndTheRetryWindow(t *testing.T) {
	everywhere(t, func(w *world) {
		w.updateTopic(&pb.Topic{RetryWindow: second, MaxMessages: 4})
		w.subscribe(nil)
		w.subscribe(&pb.Subscription{Name: "slow"})
		w.subscribe(&pb.Subscription{Name: "idle", Filter: "false"})
		first := w.publish(plain("1")...).GetStoredAt().AsTime()
		for _, message := range plain("2", "3", "4") {
			w.publish(message)
		}
		refusal := rig.Must(w.a.Publish(w.ctx, &pb.PublishRequest{Topic: orders, Message: &pb.Message{Id: "5"}}))(w)
		w.equal(refusal.GetResult().GetFailure().GetCode(), "TOPIC_FULL")
		w.settle(settled, ack, w.expect("1", "2", "3", "4")...)
		slow := w.receive("slow", 4)
		w.settle(settled, ack, slow[0], slow[2], slow[3])
		w.awaitStart(2)
		w.equal([]bool{time.Since(first) > time.Second, w.topicState().GetHorizon().AsTime().Equal(first)}, []bool{true, true})

		w.restart()
		w.equal(w.seek(1), uint64(2))
		w.settle(settled, ack, w.expect("2", "3", "4")...)
		w.settle(released, release, slow[1])
		w.settle(settled, ack, w.receive("slow", 1)...)
		// The topic comes down to half of its cap, and keeps the rest for its retention.
		w.awaitStart(3)
		w.equal(w.publish(plain("4")...).GetDuplicate(), true)
		w.subscribe(&pb.Subscription{Name: "late"})
		w.equal(idsOf(w.receive("late", 2)), []string{"3", "4"})
	})
}

func TestDeadAndScheduledMessagesOutliveTrimming(t *testing.T) {
	everywhere(t, func(w *world) {
		w.updateTopic(&pb.Topic{RetryWindow: second, Retention: second})
		w.subscribe(nil)
		// The largest message is over the max_payload of a NATS server with default settings.
		large, due := largest("large"), &pb.Message{Id: "due", Data: []byte("on time"), DeliverAt: in(2500 * time.Millisecond)}
		storedAt := w.publish(large).GetStoredAt()
		w.publish(&pb.Message{Id: "small"}, &pb.Message{Id: "far", DeliverAt: in(time.Hour)})
		w.settle(settled, deadLetter, w.expect("large", "small")...)
		w.publish(due)
		// On a slow machine the message is due before the trim, and then holds its own record back.
		w.await("a trim", func() bool {
			return w.topicState().GetFirstSequence() >= 4 && (w.topicState().GetMessages() == 0 || time.Now().After(due.GetDeliverAt().AsTime()))
		})
		w.restart()

		dead := w.deadLetter("large").GetStored()
		w.equal([]any{proto.Equal(dead.GetMessage(), large), dead.GetSequence(), dead.GetStoredAt().AsTime()}, []any{true, uint64(1), storedAt.AsTime()})
		w.equal(w.peek(10), []string{"far", "due"})
		w.equal([]string{w.standing("small"), w.standing("far")}, []string{"DEAD_LETTER", "SCHEDULED"})
		w.equal(w.cancel("far"), codes.OK)
		got := w.expect("due")
		w.equal(proto.Equal(got[0].GetMessage(), due), true)
		w.settle(settled, ack, got...)

		w.equal(w.redrive(), []string{"2/2"})
		w.seek(0)
		got = w.expect("large", "small")
		w.equal(proto.Equal(got[0].GetMessage(), large), true)
		w.equal(w.counts().scheduled, uint64(0))
	})
}
