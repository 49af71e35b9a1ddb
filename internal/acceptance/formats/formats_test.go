// Package formats opens a store that each version of the stored formats left behind. The files in
// testdata must never be written again: a new format adds its own, and a migration for the others.
package formats

import (
	"os"
	"testing"

	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/backup"
)

func TestAStoreOfEachFormatOpensWhole(t *testing.T) {
	for _, archive := range rig.Must(os.ReadDir("testdata"))(t) {
		t.Run(archive.Name(), func(t *testing.T) {
			ctx, config := rig.Context(t), rig.Config(t, "")
			rig.Must(backup.Restore(ctx, "testdata/"+archive.Name(), config.DataDir))(t)
			w := rig.Launch(t, config)
			w.WaitReady(t, true)
			expect := func(what string, got, want any) {
				t.Helper()
				if got != want {
					t.Errorf("%s: got %v, want %v", what, got, want)
				}
			}

			waiting := &waybillv1.Message{Id: "waiting", Data: []byte("three"), Attributes: map[string]string{"region": "eu"}, ContentType: "text/plain", OrderingKey: "k"}
			position := rig.Must(w.Publish(ctx, &waybillv1.PublishRequest{Topic: "orders", Message: waiting}))(t).GetResult().GetPosition()
			expect("a repeat is a duplicate at sequence 3", position.GetDuplicate() && position.GetSequence() == 3, true)

			deliveries := rig.Must(w.Receive(ctx, &waybillv1.ReceiveRequest{Subscription: "billing", MaxMessages: 10}))(t).GetDeliveries()
			expect("only the unsettled message is delivered", len(deliveries) == 1 && proto.Equal(deliveries[0].GetMessage(), waiting), true)

			dead := rig.Must(w.GetDeadLetter(ctx, &waybillv1.GetDeadLetterRequest{Subscription: "billing", MessageId: "dead"}))(t).GetDeadLetter()
			expect("dead letter", dead.GetReason()+": "+string(dead.GetStored().GetMessage().GetData()), "no stock: two")

			acked := rig.Must(w.Lookup(ctx, &waybillv1.LookupRequest{Topic: "orders", MessageId: "acked"}))(t)
			expect("a settled id", acked.GetFinding().GetHolding(), waybillv1.Holding_HOLDING_HELD)
			expect("its attempts, with the conflict", len(acked.GetAttempts()), 2)
			withdrawn := rig.Must(w.Publish(ctx, &waybillv1.PublishRequest{Topic: "orders", Message: &waybillv1.Message{Id: "withdrawn"}}))(t)
			expect("a withdrawn id", withdrawn.GetResult().GetFailure().GetCode(), "ID_WITHDRAWN")

			unresolved := rig.Must(w.ListUnresolved(ctx, &waybillv1.ListUnresolvedRequest{}))(t).GetAttempts()
			expect("the doubt is listed", len(unresolved) == 1 && unresolved[0].GetResult().GetMessageId() == "doubted", true)

			hook := rig.Must(w.GetSubscription(ctx, &waybillv1.GetSubscriptionRequest{Name: "hook"}))(t).GetSubscription()
			expect("filter", hook.GetFilter(), "has(attributes.region)")
			pushed := rig.Must(waybillv1.NewPushServiceClient(w.Conn).ListPushDeliveries(ctx, &waybillv1.ListPushDeliveriesRequest{Subscription: "hook"}))(t).GetDeliveries()
			expect("the push delivery is parked", len(pushed) == 1 && pushed[0].GetState() == waybillv1.PushState_PUSH_STATE_PARKED, true)
		})
	}
}
