package dispatch_test

import (
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/push/pushtest"
)

func TestADoubtIsNotResentToAnotherProvider(t *testing.T) {
	t.Parallel()
	old, successor, release := receiver(t, "webhook"), receiver(t, "webhook"), make(chan struct{})
	successor.Config.Name, successor.Config.ReceiverDeduplicates = "successor", new(true)
	old.Enqueue(pushtest.Step{Hold: release, Cut: pushtest.CutBeforeReply})
	config := configOf(t, "", old, successor)
	config.Declarations.Subscriptions = nil
	u := start(t, config)
	rig.Must(u.CreateSubscription(u.ctx, &client.Subscription{Name: "hook", Topic: "orders", Push: &waybillv1.PushTarget{Provider: old.Config.Name}}))(t)
	u.publish("", "a")
	rig.Must(old.WaitAccepted(u.ctx, 1))(t)
	rig.Must(u.UpdateSubscription(u.ctx, &client.Subscription{Name: "hook", Push: &waybillv1.PushTarget{Provider: "successor"}}))(t)
	close(release)
	u.await("hook", "a", parked, 1)
	u.publish("", "b")
	u.await("hook", "b", accepted, 1)
	same(t, "the successor received", bodies(successor), []string{"b"})
}

func TestASeekParksAResendThatWasWaiting(t *testing.T) {
	t.Parallel()
	hook := receiver(t, "webhook")
	hook.Config.ReceiverDeduplicates, hook.Config.Backoff = new(true), time.Hour
	hook.Enqueue(loseReply)
	u := start(t, configOf(t, "", hook))
	u.publish("", "a")
	u.await("hook", "a", waiting, 1)
	rig.Must(u.SeekToSequence(u.ctx, "hook", 2))(t)
	same(t, "marked", u.resolve(u.await("hook", "a", parked, 1), markDelivered).GetState(), accepted)
}

func TestASeekBackDoesNotExpireAParkedMessage(t *testing.T) {
	t.Parallel()
	var u user
	var expiry time.Time
	// On a loaded machine a short life may be over before the first attempt.
	for life, expired := time.Second, true; expired && life < time.Minute; life *= 2 {
		hook := receiver(t, "webhook")
		hook.Enqueue(loseReply)
		u = start(t, configOf(t, "", hook))
		expiry = time.Now().Add(life)
		rig.Must(u.Publish(u.ctx, "orders", client.Message{ID: "a", ExpireAt: expiry}))(t)
		all(t, u.WatchPushDeliveries(u.ctx, "hook", "a"))
		expired = hook.Requests() == 0
	}
	u.await("hook", "a", parked, 1)
	rig.Must(u.Publish(u.ctx, "orders", client.Message{ID: "clock", DeliverAt: expiry}))(t)
	u.await("hook", "clock", accepted, 1)
	rig.Must(u.SeekToSequence(u.ctx, "hook", 1))(t)
	u.await("hook", "clock", accepted, 2)
	same(t, "dead letters", len(all(t, u.ListDeadLetters(u.ctx, "hook"))), 0)
	u.await("hook", "a", parked, 1)
}

func TestNotificationsCannotBeSentAgainByASeek(t *testing.T) {
	t.Parallel()
	mail := receiver(t, "smtp")
	u := start(t, configOf(t, "", mail))
	u.notify("n", mail)
	_, err := u.SeekToSequence(u.ctx, notifications, 1)
	same(t, "status", status.Code(err), codes.FailedPrecondition)
}
