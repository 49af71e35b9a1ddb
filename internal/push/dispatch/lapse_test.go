package dispatch_test

import (
	"testing"
	"time"

	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/faultkit/proxy"
	"github.com/waybill/waybill/internal/push/pushtest"
)

// abandonIntent has an instance store an intent with a short lease and lose the broker for the rest of the test.
// It returns an instance without providers, which is alone in seeing the lease end, and the broker's URL.
func abandonIntent(t *testing.T, server *pushtest.Server, submit func(user)) (user, string) {
	nats := rig.NATS(t)
	link := rig.Must(proxy.Start(nats.Addr().String(), proxy.NATS))(t)
	t.Cleanup(link.Close)
	config := configOf(t, "nats://"+link.Addr(), server)
	config.Providers[0].Timeout, config.Push.LeaseMargin = time.Millisecond, 100*time.Millisecond
	lost := start(t, config)
	// Its shutdown would otherwise wait for the broker.
	t.Cleanup(link.Accept)
	trap := link.Arm(proxy.Fault{Action: proxy.CutBeforeReply, Containing: "under_way", ThenRefuse: true})
	submit(lost)
	select {
	case <-trap.Sprung():
	case <-lost.ctx.Done():
		t.Fatal("no intent was stored")
	}
	return start(t, rig.Config(t, nats.ClientURL())), nats.ClientURL()
}

func TestALapsedAttemptIsResentOnlyByAnInstanceWhoseReceiverDeduplicates(t *testing.T) {
	t.Parallel()
	for name, deduplicates := range map[string]bool{"as before": true, "no longer": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hook := receiver(t, "webhook")
			hook.Config.ReceiverDeduplicates = new(true)
			lacking, url := abandonIntent(t, hook, func(u user) { u.publish("", "a") })
			d := lacking.await("hook", "a", waiting, 1)
			same(t, "reason", d.GetReason(), "resend_same_key")

			hook.Config.ReceiverDeduplicates = &deduplicates
			u := start(t, configOf(t, url, hook))
			if deduplicates {
				same(t, "ambiguous", u.await("hook", "a", accepted, 2).GetAmbiguousAttempt(), true)
				same(t, "key", hook.Accepted()[0].Key, d.GetKey())
			} else {
				u.await("hook", "a", parked, 1)
				same(t, "requests", hook.Requests(), 0)
			}
		})
	}
}

func TestALapsedAttemptAwaitsItsReportOnAnInstanceWithoutTheProvider(t *testing.T) {
	t.Parallel()
	sms := receiver(t, "twilio")
	sms.EnableCallbacks("https://waybill.example/callbacks/twilio")
	sms.Config.ReconcileWindow = time.Hour
	lacking, _ := abandonIntent(t, sms, func(u user) { u.notify("n", sms) })
	d := lacking.await(notifications, "n", reconciling, 1)
	window := d.GetDueAt().AsTime().Sub(d.GetAttempts()[0].GetBeganAt().AsTime())
	same(t, "window", window.Truncate(time.Hour), time.Hour)
}

func TestALapsedAttemptIsParkedWhenNoInstanceComesToResendIt(t *testing.T) {
	t.Parallel()
	hook, mail := receiver(t, "webhook"), receiver(t, "smtp")
	hook.Config.ReceiverDeduplicates = new(true)
	lacking, url := abandonIntent(t, hook, func(u user) { u.notify("n", hook) })
	lacking.await(notifications, "n", waiting, 1)
	startImpatient(t, url, mail).await(notifications, "n", parked, 1)
}
