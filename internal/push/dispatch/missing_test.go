package dispatch_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/push/pushtest"
)

// shortPatience may run out in any stall, so the tests go by recorded times, which a stall only moves apart.
const shortPatience = 500 * time.Millisecond

// startImpatient starts an instance that has only the given provider.
func startImpatient(t *testing.T, natsURL string, only *pushtest.Server) user {
	config := configOf(t, natsURL, only)
	config.PushLimits.MissingProviderPatience = shortPatience
	return start(t, config)
}

// strand leaves the notifications paused, with two that wait for a provider that no running instance has.
func strand(t *testing.T, natsURL string, mail *pushtest.Server) {
	sms, release := receiver(t, "twilio"), make(chan struct{})
	sms.Config.Concurrency = 1
	sms.Enqueue(pushtest.Step{Hold: release})
	u := start(t, configOf(t, natsURL, sms, mail))
	u.notify("first", sms)
	u.await(notifications, "first", sending, 1)
	u.notify("falls-back", sms, mail)
	u.notify("fails", sms)
	// A notification that is still in the topic has no revision.
	rig.Eventually(t, func(context.Context) error {
		if u.await(notifications, "fails", waiting, 0).GetRevision() == 0 {
			return errors.New("the notification's wait has not begun")
		}
		return nil
	})
	u.check(u.PauseSubscription(u.ctx, notifications))
	close(release)
	u.await(notifications, "first", accepted, 1)
	u.check(u.instance.App.Close())
}

func TestAMissingProviderIsGivenUpAfterAWaitThatLeavesOutPauses(t *testing.T) {
	t.Parallel()
	mail, url := receiver(t, "smtp"), rig.NATS(t).ClientURL()
	mail.Enqueue(pushtest.Step{Answer: pushtest.Refuse})
	strand(t, url, mail)
	u := startImpatient(t, url, mail)
	u.await(notifications, "fails", waiting, 0)

	// Each look is a round, in which the instance could give up.
	loaded, lastLook := time.Now(), time.Time{}
	rig.Eventually(t, func(context.Context) error {
		lastLook = time.Now()
		u.await(notifications, "falls-back", waiting, 0)
		if lastLook.Sub(loaded) < shortPatience {
			return errors.New("the pause is still shorter than the patience")
		}
		return nil
	})
	u.check(u.ResumeSubscription(u.ctx, notifications))

	fellBack, givenUp := u.await(notifications, "falls-back", failed, 1), u.await(notifications, "fails", failed, 0)
	same(t, "ends", []string{fellBack.GetProvider(), givenUp.GetReason()}, []string{mail.Config.Name, "no_usable_contact"})
	for _, at := range []time.Time{fellBack.GetAttempts()[0].GetBeganAt().AsTime(), givenUp.GetUpdatedAt().AsTime()} {
		if waited := at.Sub(lastLook); waited < shortPatience {
			t.Errorf("the provider was given up %s after the pause", waited)
		}
	}

	// A resend begins with the first contact point again, and so with another wait.
	resent := time.Now()
	u.resolve(fellBack, resend)
	if waited := u.await(notifications, "falls-back", accepted, 2).GetAttempts()[1].GetBeganAt().AsTime().Sub(resent); waited < shortPatience {
		t.Errorf("the provider was given up %s after the resend", waited)
	}
}

func TestAProviderThatAnotherInstanceIsUsingIsNotGivenUp(t *testing.T) {
	t.Parallel()
	const recipients = 30
	sms, url := receiver(t, "twilio"), rig.NATS(t).ClientURL()
	// The backlog lasts three times the patience.
	sms.Config.Concurrency, sms.Config.Rate = 1, recipients/(3*shortPatience.Seconds())
	working, lacking := start(t, configOf(t, url, sms)), startImpatient(t, url, receiver(t, "smtp"))
	crowd := notification("crowd", sms)
	for range recipients - 1 {
		crowd.Recipients = append(crowd.Recipients, &client.Recipient{ContactPoints: crowd.Recipients[0].GetContactPoints()})
	}
	rig.Must(working.Notify(working.ctx, crowd))(t)

	var began, givenUp []time.Time
	rig.Eventually(t, func(ctx context.Context) error {
		began, givenUp = nil, nil
		for d, err := range lacking.ListPushDeliveries(ctx, client.PushQuery{Subscription: notifications}) {
			switch {
			case err != nil:
				return err
			case d.GetState() == accepted:
				began = append(began, d.GetAttempts()[0].GetBeganAt().AsTime())
			case d.GetState() == failed:
				givenUp = append(givenUp, d.GetUpdatedAt().AsTime())
			}
		}
		if ended := len(began) + len(givenUp); ended < recipients {
			return fmt.Errorf("%d deliveries have ended", ended)
		}
		return nil
	})
	// Nothing is given up, unless a stall kept the provider idle for the whole patience.
	for _, end := range givenUp {
		for _, use := range began {
			if idle := end.Sub(use); idle > 0 && idle < shortPatience {
				t.Fatalf("a delivery was given up %s after its provider was used", idle)
			}
		}
	}
}
