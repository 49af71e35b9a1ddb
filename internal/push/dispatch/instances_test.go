package dispatch_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/faultkit/proxy"
	"github.com/waybill/waybill/internal/push/pushtest"
)

func TestInstancesShareTheWorkAndSendEachMessageOnce(t *testing.T) {
	t.Parallel()
	hook, url := receiver(t, "webhook"), rig.NATS(t).ClientURL()
	hook.Config.Concurrency = 8
	users := []user{start(t, configOf(t, url, hook)), start(t, configOf(t, url, hook)), start(t, configOf(t, url, hook))}
	loose, keyed := numbered("loose", 600), numbered("keyed", 30)
	users[0].publish("", loose...)
	users[1].publish("key", keyed...)
	users[2].awaitEmptyBacklog()
	got := bodies(hook)
	same(t, "received", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(slices.Concat(loose, keyed))))
	same(t, "order", slices.DeleteFunc(got, func(id string) bool { return strings.HasPrefix(id, "loose") }), keyed)
	for _, u := range users {
		same(t, "accepted", len(u.list(client.PushQuery{State: accepted})), 630)
	}
}

// behindProxy starts an instance whose link to the broker can be made to fail.
func behindProxy(t *testing.T, natsAddress string, hook *pushtest.Server, leaseMargin time.Duration) (user, *proxy.Proxy) {
	link := rig.Must(proxy.Start(natsAddress, proxy.NATS))(t)
	t.Cleanup(link.Close)
	config := configOf(t, "nats://"+link.Addr(), hook)
	config.Push.LeaseMargin = leaseMargin
	return start(t, config), link
}

func TestAnIntentStoredWithoutAnAnswerIsSentOnce(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]proxy.Fault{
		"intent stored":  {Action: proxy.CutBeforeReply, Containing: "under_way"},
		"intent lost":    {Action: proxy.CutBeforeRequest, Containing: "under_way"},
		"outcome stored": {Action: proxy.CutBeforeReply, Containing: "ACCEPTED"},
		"outcome lost":   {Action: proxy.CutBeforeRequest, Containing: "ACCEPTED"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hook := receiver(t, "webhook")
			u, link := behindProxy(t, rig.NATS(t).Addr().String(), hook, time.Hour)
			trap := link.Arm(fault)
			u.publish("", "a")
			<-trap.Sprung()
			same(t, "ambiguous", u.await("hook", "a", accepted, 1).GetAmbiguousAttempt(), false)
			same(t, "requests", hook.Requests(), 1)
		})
	}
}

func TestAnInstanceThatStallsPastItsLeaseDoesNotSend(t *testing.T) {
	t.Parallel()
	hook, nats := receiver(t, "webhook"), rig.NATS(t)
	hook.Config.Timeout = 300 * time.Millisecond
	stalling, link := behindProxy(t, nats.Addr().String(), hook, 200*time.Millisecond)
	// The other instance has no provider, so it only keeps time.
	other := start(t, rig.Config(t, nats.ClientURL()))
	trap := link.Arm(proxy.Fault{Action: proxy.HoldReply, Containing: "under_way"})
	other.publish("", "a")
	<-trap.Sprung()
	other.resolve(other.await("hook", "a", parked, 1), markNotDelivered)
	other.check(other.PauseSubscription(other.ctx, "hook"))
	trap.Release()

	rig.Eventually(t, func(context.Context) error {
		if stalling.list(client.PushQuery{MessageID: "a"})[0].GetAttempts()[0].GetOutcome().GetTransmission() != "not_sent" {
			return errors.New("the instance has not withdrawn its attempt")
		}
		return nil
	})
	same(t, "requests", hook.Requests(), 0)
	same(t, "the operator's decision stands", stalling.list(client.PushQuery{MessageID: "a"})[0].GetState(), failed)
}

func TestAShutdownWaitsForAttemptsUnderWay(t *testing.T) {
	t.Parallel()
	hook, release := receiver(t, "webhook"), make(chan struct{})
	hook.Enqueue(pushtest.Step{Hold: release})
	u := start(t, configOf(t, "", hook))
	u.publish("key", "a", "b")
	rig.Must(hook.WaitAccepted(u.ctx, 1))(t)
	// The provider answers once the shutdown has begun, which the next word of an open health watch tells.
	health := rig.Must(grpc_health_v1.NewHealthClient(u.instance.Conn).Watch(u.ctx, &grpc_health_v1.HealthCheckRequest{}))(t)
	for rig.Must(health.Recv())(t).GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		continue
	}
	go func() {
		defer close(release)
		_, _ = health.Recv()
	}()
	u = u.restart()
	u.await("hook", "b", accepted, 1)
	same(t, "ambiguous", u.await("hook", "a", accepted, 1).GetAmbiguousAttempt(), false)
}

func TestAShutdownThatCannotWaitParksTheAttempt(t *testing.T) {
	t.Parallel()
	hook := receiver(t, "webhook")
	hook.Enqueue(pushtest.Step{Hold: make(chan struct{})})
	config := configOf(t, "", hook)
	config.DrainTimeout = 50 * time.Millisecond
	u := start(t, config)
	u.publish("", "a")
	rig.Must(hook.WaitAccepted(u.ctx, 1))(t)
	u = u.restart()
	same(t, "cause", u.await("hook", "a", parked, 1).GetAttempts()[0].GetOutcome().GetCause(), "canceled")
}
