package publishing

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/faultkit/procs"
)

func TestNothingSettledComesBackAfterAKill(t *testing.T) {
	t.Parallel()
	const settled, leased, untouched = 5000, 1000, 1000
	process := rig.Must(procs.ForTest(t).StartWaybill(rig.Context(t), ""))(t)
	c := call(t, rig.Dial(t, process.Addr)).create(&waybillv1.Topic{})
	unsettled := map[string]bool{}
	for batch := range (settled + leased + untouched) / 1000 {
		for _, result := range c.batch(numbered(fmt.Sprint(batch, "-"), 1000)...) {
			confirmed(t, result, false)
			unsettled[result.MessageID()] = true
		}
	}
	setLease := func(lease time.Duration) {
		rig.Must(c.UpdateSubscription(c.ctx, &waybillv1.UpdateSubscriptionRequest{Subscription: &waybillv1.Subscription{
			Name: subscription, Lease: durationpb.New(lease), Backoff: durationpb.New(0),
		}}))(t)
	}
	// A settlement that was lost would leave its message in flight, which the final backlog would show.
	setLease(time.Hour)
	var toSettle []*waybillv1.Delivery
	for len(toSettle) < settled {
		toSettle = append(toSettle, c.receive(0)...)
	}
	setLease(100 * time.Millisecond)
	held := c.receive(0)
	if len(toSettle) != settled || len(held) != leased {
		t.Fatalf("took %d and %d", len(toSettle), len(held))
	}
	for deliveries := range slices.Chunk(toSettle, 1000) {
		c.ack(deliveries)
	}
	process.Kill()

	if err := process.Restart(c.ctx); err != nil {
		t.Fatal(err)
	}
	c = call(t, rig.Dial(t, process.Addr))
	setLease(time.Hour)
	for _, delivery := range toSettle {
		delete(unsettled, delivery.GetMessage().GetId())
	}
	again := 0
	for len(unsettled) > 0 {
		deliveries := c.receive(time.Minute)
		for _, delivery := range deliveries {
			if id := delivery.GetMessage().GetId(); !unsettled[id] {
				t.Fatalf("%s came back", id)
			}
			delete(unsettled, delivery.GetMessage().GetId())
			again += int(delivery.GetDeliveryCount()) - 1
		}
		c.ack(deliveries)
	}
	state := rig.Must(c.GetSubscription(c.ctx, &waybillv1.GetSubscriptionRequest{Name: subscription}))(t).GetSubscription().GetState()
	if again != len(held) || state.GetBacklog() != 0 {
		t.Errorf("%d second deliveries for %d leases, and a backlog of %d", again, len(held), state.GetBacklog())
	}
	// Repeats get the same answer as before the crash.
	c.ack(toSettle[settled-1000:])
}
