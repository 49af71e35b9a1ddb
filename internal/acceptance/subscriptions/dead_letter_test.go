package subscriptions_test

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
)

func (w *world) listDead(pageSize uint32) (ids []string) {
	w.Helper()
	for request := (&pb.ListDeadLettersRequest{Subscription: billing, PageSize: pageSize}); ; {
		page := rig.Must(w.b.ListDeadLetters(w.ctx, request))(w)
		for _, dead := range page.GetDeadLetters() {
			ids = append(ids, dead.GetStored().GetMessage().GetId())
		}
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
			w.equal(page.GetTotalSize(), uint64(len(ids)))
			return ids
		}
	}
}

func endsOf(dead *pb.DeadLetter) string {
	ends := strings.TrimPrefix(dead.GetCause().String(), "DEAD_LETTER_CAUSE_") + ":"
	for _, past := range dead.GetHistory() {
		ends += " " + strings.TrimPrefix(past.GetEnd().String(), "DELIVERY_END_")
	}
	return ends
}

func TestReleasesBackOffUntilTheLimit(t *testing.T) {
	everywhere(t, func(w *world) {
		const backoff = 100 * time.Millisecond
		w.subscribe(&pb.Subscription{MaxDeliveries: 3, Backoff: durationpb.New(backoff)})
		w.publish(plain("m")...)
		delivery := w.expect("m")[0]
		for _, least := range []time.Duration{backoff / 2, backoff} {
			began := time.Now()
			w.settle(released, release, delivery)
			delivery = w.expect("m")[0]
			w.equal(time.Since(began) >= least, true)
		}
		w.settle(released, release, delivery)
		dead := w.deadLetter("m")
		w.equal([]any{endsOf(dead), dead.GetDeliveryCount(), string(dead.GetStored().GetMessage().GetData())},
			[]any{"EXHAUSTED: RELEASED RELEASED RELEASED", uint32(3), "data of m"})
		w.expectNothing(billing)
	})
}

func TestMessageIsExhaustedThoughItsReceiversVanish(t *testing.T) {
	everywhere(t, func(w *world) {
		w.subscribe(&pb.Subscription{MaxDeliveries: 2, Lease: shortLease})
		w.publish(plain("m")...)
		w.expect("m")
		last := w.expect("m")[0]
		w.restart()
		w.awaitCounts(counts{dead: 1})
		w.equal(endsOf(w.deadLetter("m")), "EXHAUSTED: LEASE_EXPIRED LEASE_EXPIRED")
		w.settle(stale, ack, last)
		w.equal(w.redrive("m"), []string{"1/1"})
		w.equal(w.expect("m")[0].GetDeliveryCount(), uint32(1))
	})
}

func TestRedriveAndDiscard(t *testing.T) {
	everywhere(t, func(w *world) {
		ids := numbered("m", 5010)
		w.subscribe(nil)
		w.subscribe(&pb.Subscription{Name: "other"})
		w.publish(plain(ids...)...)
		w.settle(settled, ack, w.receive("other", len(ids))...)
		got := w.expect(ids...)
		w.equal(w.settleOn(w.a, &pb.Settlement{Receipt: got[7].GetReceipt(), Action: deadLetter, Reason: "no such cüstomer"}), settled)
		w.settle(settled, deadLetter, got...)
		w.equal(w.listDead(999), ids)
		w.equal([]string{endsOf(w.deadLetter(ids[7])), w.deadLetter(ids[7]).GetReason()}, []string{"RECEIVER: DEAD_LETTERED", "no such cüstomer"})

		w.equal(w.redrive(ids[7], ids[7], "unknown"), []string{"1/1"})
		w.equal(w.redrive(ids[7]), []string{"0/0"})
		w.settle(settled, ack, w.expect(ids[7])...)
		w.expectNothing(billing)
		w.equal(w.discard(ids[:7]...), []string{"7/7"})
		w.equal(codeOf(w.b.GetDeadLetter(w.ctx, &pb.GetDeadLetterRequest{Subscription: billing, MessageId: ids[0]})), codes.NotFound)

		w.equal(w.redrive(), []string{"5000/5002", "5002/5002"})
		w.equal(w.redrive(), []string{"0/0"})
		w.expect(ids[8:]...)
		w.expectNothing(billing)
		w.expectNothing("other")
		w.equal(w.topicState().GetMessages(), uint64(len(ids)))
	})
}
