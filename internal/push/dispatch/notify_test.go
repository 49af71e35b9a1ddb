package dispatch_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/pushtest"
	"github.com/waybill/waybill/publish"
)

func codeOf(result publish.Result, _ error) publish.Code {
	failure, _ := result.Failure()
	return failure.Code()
}

func TestANotificationsIDHasEveryPromise(t *testing.T) {
	t.Parallel()
	sms := receiver(t, "twilio")
	u := start(t, configOf(t, "", sms))
	n := notification("n1", sms)
	n.Content.Data = map[string]string{"a": "1", "b": "2", "c": "3", "d": "4"}
	for i := range 5 {
		position, _ := rig.Must(u.Notify(u.ctx, n))(t).Position()
		same(t, "duplicate", position.Duplicate, i > 0)
	}
	u.await(notifications, "n1", accepted, 1)
	n.Content.Body = "other"
	same(t, "other content", codeOf(u.Notify(u.ctx, n)), publish.CodeIDConflict)

	finding, _, _ := u.Lookup(u.ctx, notifications, "n1", time.Time{})
	same(t, "lookup", finding.Holding(), publish.Held)
	finding, _ = u.Resolve(u.ctx, notifications, "n2", time.Now())
	same(t, "resolve", finding.Holding(), publish.Withdrawn)
	same(t, "a withdrawn id", codeOf(u.Notify(u.ctx, notification("n2", sms))), publish.CodeIDWithdrawn)

	result, _ := u.Notify(u.ctx, notification("n3"), client.UnresolvedSince(time.Now()))
	same(t, "a refusal after doubt", result.Completion(), publish.Ambiguous)
	same(t, "a publish to the topic", codeOf(u.Publish(u.ctx, notifications, client.Message{ID: "n4"})), publish.CodeInvalidArgument)
	same(t, "deleting the subscription", status.Code(u.DeleteSubscription(u.ctx, notifications, true)), codes.FailedPrecondition)
	same(t, "sent", sms.Requests(), 1)
}

func TestANotificationCarriesItsCallersTrace(t *testing.T) {
	t.Parallel()
	const parent = "00-11111111111111111111111111111111-1111111111111111-01"
	hook := receiver(t, "webhook")
	u := start(t, configOf(t, "", hook))
	traced := metadata.AppendToOutgoingContext(u.ctx, "traceparent", parent)
	stubs := waybillv1.NewPushServiceClient(u.instance.Conn)
	rig.Must(stubs.Notify(traced, &waybillv1.NotifyRequest{}))(t)
	rig.Must(stubs.Notify(traced, &waybillv1.NotifyRequest{Notification: notification("n", hook)}))(t)
	u.await(notifications, "n", accepted, 1)
	same(t, "traceparent", hook.Accepted()[0].Header.Get("Traceparent"), parent)
}

func TestABadNotificationIsRejectedWithoutItsAddress(t *testing.T) {
	t.Parallel()
	sms := receiver(t, "twilio")
	u := start(t, configOf(t, "", sms))
	for cause, spoil := range map[string]func(*client.Notification){
		"recipients has 0 entries":    func(n *client.Notification) { n.Recipients = nil },
		"have the same id":            func(n *client.Notification) { n.Recipients = append(n.Recipients, n.Recipients[0]) },
		"contact_points has 0":        func(n *client.Notification) { n.Recipients[0].ContactPoints = nil },
		"which has: twilio":           func(n *client.Notification) { n.Recipients[0].ContactPoints[0].Provider = sms.Address },
		"contact_points[0]: provider": func(n *client.Notification) { n.Recipients[0].ContactPoints[0].Address += "x" },
		"this provider's limit is":    func(n *client.Notification) { n.Content.Body = strings.Repeat("x", 1601) },
		"the limit is 1048576":        func(n *client.Notification) { n.Content.Html = strings.Repeat("x", 1<<20) },
		"not valid UTF-8":             func(n *client.Notification) { n.Content.Title = "\xff" },
		"expire_at must be after":     func(n *client.Notification) { n.ExpireAt = &timestamppb.Timestamp{Seconds: -5} },
	} {
		n := notification("n", sms)
		spoil(n)
		_, err := u.Notify(u.ctx, n)
		if !errors.Is(err, client.ErrRejected) || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), sms.Address) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestAnInvalidContactPointIsRecordedSkippedAndCleared(t *testing.T) {
	t.Parallel()
	sms, mail := receiver(t, "twilio"), receiver(t, "smtp")
	sms.Enqueue(unknown)
	u := start(t, configOf(t, "", sms, mail))
	u.notify("first", sms, mail)
	same(t, "fallback", u.await(notifications, "first", accepted, 2).GetProvider(), "smtp")
	firstLog := u.log
	u = u.restart()
	u.notify("skips", sms, mail)
	u.await(notifications, "skips", accepted, 1)
	u.notify("nowhere", sms)
	nowhere := u.await(notifications, "nowhere", failed, 0)
	same(t, "attempts on the dead number", sms.Requests(), 1)

	registered := notification("registered again", sms)
	registered.Recipients[0].ContactPoints[0].RegisteredAt = timestamppb.Now()
	rig.Must(u.Notify(u.ctx, registered))(t)
	u.await(notifications, "registered again", accepted, 1)

	invalid := all(t, u.ListInvalidContacts(u.ctx, ""))
	same(t, "on record", []any{len(invalid), invalid[0].GetAddress(), invalid[0].GetRecipient(), invalid[0].GetNotificationId()}, []any{1, sms.Address, "customer-7", "first"})
	metrics := rig.Must(http.Get("http://" + u.instance.App.HTTPAddr() + "/metrics"))(t) //nolint:bodyclose // It is closed below.
	defer metrics.Body.Close()
	exposed := string(rig.Must(io.ReadAll(metrics.Body))(t))
	for _, line := range []string{"waybill_push_invalid_contacts 1", `waybill_push_attempts_total{category="",completion="accepted",provider="smtp"} 1`} {
		if !strings.Contains(exposed, line) {
			t.Errorf("the metrics lack %s", line)
		}
	}

	same(t, "cleared", rig.Must(u.ClearInvalidContact(u.ctx, &waybillv1.InvalidContact{Provider: "twilio", Address: sms.Address}))(t), true)
	same(t, "cleared again", rig.Must(u.ClearInvalidContact(u.ctx, invalid[0]))(t), false)
	u.resolve(nowhere, resend)
	u.await(notifications, "nowhere", accepted, 1)
	for _, private := range []string{sms.Address[1:], mail.Address, sms.Secret, mail.Secret} {
		if strings.Contains(firstLog.String()+u.log.String()+exposed+nowhere.String(), private) {
			t.Errorf("%q has leaked", private)
		}
	}
}

func TestAnAmbiguousAttemptNeverFallsBackByItself(t *testing.T) {
	t.Parallel()
	mail, sms := receiver(t, "smtp"), receiver(t, "twilio")
	mail.Enqueue(loseReply)
	u := start(t, configOf(t, "", mail, sms))
	u.notify("n", mail, sms)
	d := u.await(notifications, "n", parked, 1)
	same(t, "fallbacks", sms.Requests(), 0)
	u.resolve(d, markNotDelivered)
	same(t, "still ambiguous", u.await(notifications, "n", accepted, 2).GetAmbiguousAttempt(), true)
	same(t, "fallbacks", sms.Requests(), 1)
}

func TestReportsSettleDoubtAndABounceReopens(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"twilio", "ses"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			first, second := receiver(t, kind), receiver(t, "fcm")
			first.EnableCallbacks("https://waybill.example/callbacks/" + kind)
			first.Enqueue(loseReply)
			u := start(t, configOf(t, "", first, second))
			report := func(fate attempt.Fate) {
				request := first.Callback(first.Accepted()[0], fate)
				request.URL.Scheme, request.URL.Host, request.RequestURI = "http", u.instance.App.HTTPAddr(), ""
				response, err := http.DefaultClient.Do(request)
				u.check(err)
				defer response.Body.Close()
				same(t, "the callback's status", response.StatusCode/100, 2)
			}
			u.notify("n", first, second)
			u.await(notifications, "n", reconciling, 1)
			report(attempt.FateAccepted)
			report(attempt.FateAccepted)
			same(t, "reports", len(u.await(notifications, "n", accepted, 1).GetAttempts()[0].GetReports()), 1)
			u = u.restart()
			report(attempt.FateBounced)
			same(t, "fallback", u.await(notifications, "n", accepted, 2).GetProvider(), "fcm")
			same(t, "content", second.Accepted()[0].Content.Body, "n")
		})
	}
}

func TestASlowProviderHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	slow, quick := receiver(t, "fcm"), receiver(t, "apns")
	slow.Config.Concurrency, slow.Config.Timeout = 2, time.Hour
	release := make(chan struct{})
	slow.Otherwise(func() pushtest.Step { return pushtest.Step{Hold: release} })
	u := start(t, configOf(t, "", slow, quick))
	crowd := notification("crowd", slow)
	for range 299 {
		crowd.Recipients = append(crowd.Recipients, &client.Recipient{ContactPoints: crowd.Recipients[0].GetContactPoints()})
	}
	rig.Must(u.Notify(u.ctx, crowd))(t)
	u.notify("n", quick)
	u.await(notifications, "n", accepted, 1)
	rig.Must(slow.WaitAccepted(u.ctx, 2))(t)
	same(t, "under way", len(u.list(client.PushQuery{State: sending})), 2)
	close(release)
	ends := map[string]waybillv1.PushState{}
	for _, d := range all(t, u.WatchPushDeliveries(u.ctx, notifications, "crowd")) {
		ends[d.GetRecipient()] = d.GetState()
	}
	same(t, "recipients", []any{len(ends), ends["customer-7"], ends["300"], slow.Requests()}, []any{300, accepted, accepted, 300})
}

func TestAnOpenCircuitLetsANotificationFallBack(t *testing.T) {
	t.Parallel()
	down, mail := receiver(t, "twilio"), receiver(t, "smtp")
	down.Config.BreakerFailures, down.Config.BreakerCooldown, down.Config.MaxWait, down.Config.MaxAttempts = 1, time.Hour, time.Millisecond, 10
	down.Enqueue(unavailable)
	u := start(t, configOf(t, "", down, mail))
	u.notify("n", down, mail)
	same(t, "cause", u.await(notifications, "n", accepted, 4).GetAttempts()[2].GetOutcome().GetCause(), "circuit_open")
	same(t, "requests", down.Requests(), 1)
	for _, provider := range rig.Must(u.ListProviders(u.ctx))(t) {
		if provider.GetName() == down.Config.Name {
			same(t, "the failure shown", provider.GetLastFailure().GetStatus(), 503)
		}
	}
}

func TestAPausedNotificationExpiresUnsent(t *testing.T) {
	t.Parallel()
	sms := receiver(t, "twilio")
	u := start(t, configOf(t, "", sms))
	rig.Eventually(t, func(ctx context.Context) error { return u.PauseSubscription(ctx, notifications) })
	n := notification("n", sms)
	n.ExpireAt = timestamppb.Now()
	rig.Must(u.Notify(u.ctx, n))(t)
	same(t, "recipient", u.await(notifications, "n", waiting, 0).GetRecipient(), "customer-7")
	u.check(u.ResumeSubscription(u.ctx, notifications))
	d := u.await(notifications, "n", failed, 0)
	same(t, "reason", d.GetReason(), "expired")
	u.resolve(d, resend)
	u.await(notifications, "n", accepted, 1)
}
