package dispatch_test

import (
	"testing"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/push/pushtest"
)

func TestAFullSubscriptionStillSendsARedrivenDeadLetter(t *testing.T) {
	t.Parallel()
	hook, release := receiver(t, "webhook"), make(chan struct{})
	hook.Enqueue(pushtest.Step{Answer: pushtest.Refuse}, pushtest.Step{Hold: release})
	config := configOf(t, "", hook)
	config.PushLimits.MaxUnfinished, config.Declarations.Subscriptions[0].Settings.MaxDeliveries = 1, 1
	u := start(t, config)
	u.publish("key", "a")
	u.await("hook", "a", failed, 1)
	rig.Must(u.RedriveDeadLetters(u.ctx, "hook", client.Selection{All: true}, nil))(t)
	u.await("hook", "a", sending, 2)

	// A new message has to wait for room, which shows that there was none.
	u.publish("", "b")
	u.await("hook", "b", waiting, 0)
	close(release)
	room, began := u.await("hook", "a", accepted, 2).GetUpdatedAt(), u.await("hook", "b", accepted, 1).GetAttempts()[0].GetBeganAt()
	same(t, "b began before there was room", began.AsTime().Before(room.AsTime()), false)
}

func TestARedrivenDeadLetterPassesMessagesThatWaitForRoom(t *testing.T) {
	t.Parallel()
	hook := receiver(t, "webhook")
	hook.Enqueue(pushtest.Step{Answer: pushtest.Refuse})
	config := configOf(t, "", hook)
	config.PushLimits.MaxUnfinished, config.Declarations.Subscriptions[0].Settings.MaxDeliveries = 1, 1
	u := start(t, config)
	u.publish("", "a", "b")
	u.await("hook", "a", failed, 1)
	rig.Must(u.RedriveDeadLetters(u.ctx, "hook", client.Selection{All: true}, nil))(t)
	u.await("hook", "b", accepted, 1)
	same(t, "received", bodies(hook), []string{"a", "b"})
}
