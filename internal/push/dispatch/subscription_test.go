package dispatch_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/push/pushtest"
)

func TestAMessageIsPushedAsItIs(t *testing.T) {
	t.Parallel()
	hook := receiver(t, "webhook")
	u := start(t, configOf(t, "", hook))
	const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	message := client.Message{ID: "a/1", Data: []byte{0, 1, 255}, ContentType: "image/png", Attributes: map[string]string{"region": "eu"}, TraceParent: trace}
	rig.Must(u.Publish(u.ctx, "orders", message))(t)
	d := u.await("hook", "a/1", accepted, 1)
	got := hook.Accepted()[0]
	same(t, "request", []any{got.Body, got.Header.Get("Content-Type"), got.Header.Get("Waybill-Attributes"), got.Header.Get("Traceparent"), got.Key, got.AttemptID},
		[]any{message.Data, "image/png", "region=eu", trace, d.GetKey(), d.GetAttempts()[0].GetId()})
	same(t, "by topic and id", len(u.list(client.PushQuery{Topic: "orders", MessageID: "a/1"})), 1)
	u.awaitEmptyBacklog()
	same(t, "accepted by the provider", rig.Must(u.ListProviders(u.ctx))(t)[0].GetAccepted(), 1)

	_, err := u.instance.Receive(u.ctx, &waybillv1.ReceiveRequest{Subscription: "hook"})
	same(t, "a receive", status.Code(err), codes.FailedPrecondition)
}

func TestPushSubscriptionsAreChecked(t *testing.T) {
	t.Parallel()
	u := start(t, configOf(t, "", receiver(t, "webhook"), receiver(t, "twilio")))
	to := func(provider string) *waybillv1.PushTarget { return &waybillv1.PushTarget{Provider: provider} }
	for cause, subscription := range map[string]*client.Subscription{
		"which has: twilio, webhook": {Name: "new", Topic: "orders", Push: to("missing")},
		"only a webhook":             {Name: "new", Topic: "orders", Push: to("twilio")},
		"has no lease":               {Name: "new", Topic: "orders", Push: to("webhook"), Lease: durationpb.New(time.Minute)},
		"is reserved":                {Name: "spy", Topic: notifications},
	} {
		if _, err := u.CreateSubscription(u.ctx, subscription); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	if _, err := u.UpdateSubscription(u.ctx, &client.Subscription{Name: "hook"}, "push"); err == nil {
		t.Error("push was removed")
	}
	rig.Must(u.CreateSubscription(u.ctx, &client.Subscription{Name: "eu", Topic: "orders", Push: to("webhook"), Filter: `attributes.region == "eu"`}))(t)
	rig.Must(u.PublishBatch(u.ctx, "orders", []client.Message{{ID: "us"}, {ID: "eu", Attributes: map[string]string{"region": "eu"}}}))(t)
	u.await("eu", "eu", accepted, 1)
	same(t, "deliveries under the filter", len(u.list(client.PushQuery{Subscription: "eu"})), 1)
	u.check(u.DeleteSubscription(u.ctx, "eu", false))
}

func TestRetriesKeepTheOrderOfAKey(t *testing.T) {
	t.Parallel()
	hook := receiver(t, "webhook")
	count := 0
	hook.Otherwise(func() (step pushtest.Step) {
		if count++; count%3 != 0 {
			return pushtest.Step{Answer: pushtest.Throttle, Header: http.Header{"Retry-After": {"-5"}}}
		}
		return step
	})
	u := start(t, configOf(t, "", hook))
	ids := numbered("m", 10)
	u.publish("key", ids...)
	d := u.await("hook", "m9", accepted, 3)
	same(t, "order", bodies(hook), ids)
	same(t, "first outcome", d.GetAttempts()[0].GetOutcome().GetCategory(), "throttled")
	same(t, "flags", []bool{d.GetAmbiguousAttempt(), d.GetDuplicateRisk()}, []bool{false, false})
}

func TestAFailedMessageIsADeadLetterThatCanBeRedriven(t *testing.T) {
	t.Parallel()
	hook := receiver(t, "webhook")
	hook.Enqueue(slices.Repeat([]pushtest.Step{unavailable}, 4)...)
	config := configOf(t, "", hook)
	config.Declarations.Subscriptions[0].Settings.MaxDeliveries = 2
	u := start(t, config)
	u.publish("key", "a", "b", "c")
	u.await("hook", "c", accepted, 1)
	u = u.restart()
	letters := all(t, u.ListDeadLetters(u.ctx, "hook"))
	same(t, "dead letters", []any{len(letters), letters[0].GetCause(), letters[0].GetDeliveryCount()}, []any{2, waybillv1.DeadLetterCause_DEAD_LETTER_CAUSE_EXHAUSTED, 2})
	same(t, "failed deliveries", len(u.list(client.PushQuery{State: failed})), 2)

	rig.Must(u.RedriveDeadLetters(u.ctx, "hook", client.Selection{IDs: []string{"a"}}, nil))(t)
	u.await("hook", "a", accepted, 3)
	rig.Must(u.DiscardDeadLetters(u.ctx, "hook", client.Selection{All: true}, nil))(t)
	u.await("hook", "b", dropped, 2)
	same(t, "received", bodies(hook), []string{"c", "a"})
}

func TestAParkedMessageStaysParkedAndHoldsNothingBack(t *testing.T) {
	t.Parallel()
	hook := receiver(t, "webhook")
	hook.Enqueue(loseReply, loseReply, loseReply)
	u := start(t, configOf(t, "", hook))
	second := durationpb.New(time.Second)
	rig.Must(u.UpdateTopic(u.ctx, &client.Topic{Name: "orders", RetryWindow: second}))(t)
	u.publish("key", "a", "b", "c", "d")
	u.await("hook", "d", accepted, 1)
	same(t, "dead letters", len(all(t, u.ListDeadLetters(u.ctx, "hook"))), 0)
	if u.DeleteSubscription(u.ctx, "hook", false) == nil {
		t.Fatal("a subscription with parked messages was deleted")
	}

	// A seek sends again what was accepted, and nothing that is parked.
	rig.Must(u.SeekToSequence(u.ctx, "hook", 1))(t)
	same(t, "duplicate risk after a seek", u.await("hook", "d", accepted, 2).GetDuplicateRisk(), true)
	rig.Must(u.SeekToSequence(u.ctx, "hook", 100))(t)

	rig.Must(u.UpdateTopic(u.ctx, &client.Topic{Name: "orders", Retention: second}))(t)
	rig.Eventually(t, func(ctx context.Context) error {
		if topic, err := u.GetTopic(ctx, "orders"); err != nil || topic.GetState().GetMessages() > 0 {
			return errors.Join(err, errors.New("the topic is not trimmed"))
		}
		return nil
	})
	u = u.restart()
	u.awaitState(func(state *waybillv1.SubscriptionState) bool {
		return state.GetParked() == 3 && state.GetBacklog() == 0
	})
	list := u.list(client.PushQuery{State: parked})
	same(t, "received so far", bodies(hook), []string{"a", "b", "c", "d", "d"})

	same(t, "marked delivered", u.resolve(list[0], markDelivered).GetState(), accepted)
	same(t, "marked not delivered", u.resolve(list[1], markNotDelivered).GetState(), failed)
	u.resolve(list[2], resend)
	d := u.await("hook", "c", accepted, 2)
	same(t, "flags", []bool{d.GetAmbiguousAttempt(), d.GetDuplicateRisk()}, []bool{true, true})
	same(t, "received", bodies(hook)[5:], []string{"c"})
	same(t, "the dead letter", string(rig.Must(u.GetDeadLetter(u.ctx, "hook", "b"))(t).GetStored().GetMessage().GetData()), "b")

	for _, stale := range []*client.PushDelivery{list[1], d} {
		if _, err := u.ResolvePushDelivery(u.ctx, stale, resend); status.Code(err) != codes.FailedPrecondition {
			t.Errorf("a resend of %s gave %v", stale.GetMessageId(), err)
		}
	}
}

func TestAReceiverThatDeduplicatesIsSentTheSameKeyAgain(t *testing.T) {
	t.Parallel()
	hook := receiver(t, "webhook")
	hook.Config.ReceiverDeduplicates = new(true)
	hook.Enqueue(loseReply)
	u := start(t, configOf(t, "", hook))
	u.publish("", "a")
	d := u.await("hook", "a", accepted, 2)
	got := hook.Accepted()
	same(t, "keys", []string{got[0].Key, got[1].Key}, []string{d.GetKey(), d.GetKey()})
	same(t, "flags", []bool{d.GetAmbiguousAttempt(), d.GetDuplicateRisk()}, []bool{true, true})
}

func TestADisabledEndpointLosesNothing(t *testing.T) {
	t.Parallel()
	hook := receiver(t, "webhook")
	hook.Config.MaxAttempts = 1
	hook.Enqueue(unknown)
	u := start(t, configOf(t, "", hook))
	u.publish("key", "a", "b")
	u.awaitState(func(state *waybillv1.SubscriptionState) bool {
		return state.GetPaused() && state.GetDisabledAt() != nil && state.GetBacklog() == 2
	})
	u.await("hook", "b", waiting, 0)
	u.check(u.ResumeSubscription(u.ctx, "hook"))
	u.awaitState(func(state *waybillv1.SubscriptionState) bool {
		return state.GetDisabledAt() == nil && state.GetBacklog() == 0
	})
	same(t, "received", bodies(hook), []string{"a", "b"})
}

func TestAnOpenCircuitCostsWaitingMessagesNoAttempts(t *testing.T) {
	t.Parallel()
	hook := receiver(t, "webhook")
	hook.Config.Concurrency, hook.Config.BreakerFailures, hook.Config.BreakerCooldown = 1, 2, time.Hour
	hook.Enqueue(unavailable, unavailable)
	u := start(t, configOf(t, "", hook))
	u.publish("", numbered("m", 5)...)
	u.await("hook", "m1", waiting, 1)
	u.await("hook", "m4", waiting, 0)
	same(t, "open circuits", rig.Must(u.ListProviders(u.ctx))(t)[0].GetOpenCircuits(), 1)
	u = u.restart()
	u.awaitEmptyBacklog()
	// First attempts go before retries.
	same(t, "order", bodies(hook)[:3], []string{"m2", "m3", "m4"})
	same(t, "requests", hook.Requests(), 7)
}

func TestAMessageThatExpiresWhileItWaitsIsADeadLetter(t *testing.T) {
	t.Parallel()
	hook := receiver(t, "webhook")
	hook.Otherwise(func() pushtest.Step { return unavailable })
	config := configOf(t, "", hook)
	config.Declarations.Subscriptions[0].Settings = catalog.SubscriptionSettings{PushProvider: "webhook", MaxDeliveries: 1000, MaxBackoff: 20 * time.Millisecond}
	u := start(t, config)
	rig.Must(u.Publish(u.ctx, "orders", client.Message{ID: "a", ExpireAt: time.Now().Add(300 * time.Millisecond)}))(t)
	changes := all(t, u.WatchPushDeliveries(u.ctx, "hook", "a"))
	same(t, "end", []any{changes[len(changes)-1].GetState(), changes[len(changes)-1].GetReason()}, []any{failed, "expired"})
	same(t, "cause", rig.Must(u.GetDeadLetter(u.ctx, "hook", "a"))(t).GetCause(), waybillv1.DeadLetterCause_DEAD_LETTER_CAUSE_EXPIRED)

	hook.Otherwise(nil)
	rig.Must(u.RedriveDeadLetters(u.ctx, "hook", client.Selection{All: true}, nil))(t)
	rig.Must(hook.WaitAccepted(u.ctx, 1))(t)
}

func TestListsArePagedAndWatchesResume(t *testing.T) {
	t.Parallel()
	u := start(t, configOf(t, "", receiver(t, "webhook")))
	ids := numbered("m", 1500)
	u.publish("", ids[:1000]...)
	u.publish("", ids[1000:]...)
	u.awaitEmptyBacklog()
	var listed []string
	for _, d := range u.list(client.PushQuery{}) {
		listed = append(listed, d.GetMessageId())
	}
	same(t, "listed", listed, ids)

	stream := rig.Must(waybillv1.NewPushServiceClient(u.Conn()).WatchPushDeliveries(u.ctx,
		&waybillv1.WatchPushDeliveriesRequest{Subscription: "hook", AfterRevision: new(uint64(0))}))(t)
	for seen := map[string]bool{}; !seen["later"]; {
		for _, d := range rig.Must(stream.Recv())(t).GetDeliveries() {
			if seen[d.GetMessageId()] = true; len(seen) == len(ids) {
				u.publish("", "later")
			}
		}
	}
	u.check(u.instance.App.Close())
	var err error
	for err == nil {
		_, err = stream.Recv()
	}
	same(t, "a watch in a shutdown", status.Code(err), codes.Unavailable)
}
