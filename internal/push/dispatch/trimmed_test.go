package dispatch_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/pushtest"
)

func TestABounceAfterTrimmingSendsNothingMore(t *testing.T) {
	t.Parallel()
	sms, mail := receiver(t, "twilio"), receiver(t, "smtp")
	sms.EnableCallbacks("https://waybill.example/callbacks/twilio")
	u, second := start(t, configOf(t, "", sms, mail)), durationpb.New(time.Second)
	rig.Eventually(t, func(ctx context.Context) error {
		_, err := u.UpdateTopic(ctx, &client.Topic{Name: notifications, RetryWindow: second})
		return err
	})
	bounce := func(message pushtest.Received) {
		rig.Eventually(t, func(ctx context.Context) error {
			request := sms.Callback(message, attempt.FateBounced).WithContext(ctx)
			request.URL.Scheme, request.URL.Host, request.RequestURI = "http", u.instance.App.HTTPAddr(), ""
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode/100 != 2 {
				return errors.New(response.Status)
			}
			return nil
		})
	}
	refusesResend := func(d *client.PushDelivery) {
		_, err := u.ResolvePushDelivery(u.ctx, d, resend)
		if status.Code(err) != codes.FailedPrecondition || !strings.Contains(err.Error(), "no longer kept") {
			t.Fatalf("a resend of %s gave %v", d.GetMessageId(), err)
		}
	}

	u.notify("plain", sms, mail)
	u.await(notifications, "plain", accepted, 1)
	// These keep an earlier doubt, so the bounce of their second attempt parks them.
	for _, id := range []string{"arrived", "lost"} {
		sms.Enqueue(loseReply)
		u.notify(id, sms, mail)
		u.resolve(u.await(notifications, id, reconciling, 1), resend)
		u.await(notifications, id, accepted, 2)
	}
	rig.Must(u.UpdateTopic(u.ctx, &client.Topic{Name: notifications, Retention: second}))(t)
	rig.Eventually(t, func(ctx context.Context) error {
		if topic, err := u.GetTopic(ctx, notifications); err != nil || topic.GetState().GetMessages() > 0 {
			return errors.Join(err, errors.New("the topic is not trimmed"))
		}
		return nil
	})

	sent := sms.Accepted()
	bounce(sent[0])
	d := u.await(notifications, "plain", failed, 1)
	same(t, "reason", d.GetReason(), "no_longer_kept")
	refusesResend(d)

	bounce(sent[2])
	d = u.await(notifications, "arrived", parked, 2)
	refusesResend(d)
	same(t, "marked delivered", u.resolve(d, markDelivered).GetState(), accepted)

	bounce(sent[4])
	d = u.resolve(u.await(notifications, "lost", parked, 2), markNotDelivered)
	same(t, "marked not delivered", []any{d.GetState(), d.GetReason()}, []any{failed, "no_longer_kept"})
	same(t, "requests", []int{sms.Requests(), mail.Requests()}, []int{5, 0})
}
