package adapters_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/pushtest"
)

// Requests for this URL are handed to the handler, never sent.
const callbackURL = "https://waybill.example/callbacks/p?tenant=1"

var withoutCallbacks = []string{"webhook", "smtp", "webpush", "apns", "fcm"}

// callBack returns the handler's status and the report that it recorded, if any.
func (r *rig) callBack(request *http.Request, recordErr error) (status int, report attempt.Report) {
	response := httptest.NewRecorder()
	r.adapter().Callbacks(func(_ context.Context, recorded attempt.Report) error {
		report = recorded
		return recordErr
	}).ServeHTTP(response, request)
	return response.Code, report
}

func (r *rig) expectRefused(want int, request *http.Request) {
	r.t.Helper()
	if status, report := r.callBack(request, nil); status != want || report != (attempt.Report{}) {
		r.t.Errorf("got %d and %+v, want %d", status, report, want)
	}
}

func TestCallbacksReconcileAnAmbiguousAttempt(t *testing.T) {
	forEach(t, func(t *testing.T, r *rig) {
		r.EnableCallbacks(callbackURL)
		request := r.Request()
		r.Enqueue(pushtest.Step{Cut: pushtest.CutBeforeReply})
		if r.expect(ambiguous, request); !r.adapter().Capabilities().Reconcilable {
			t.Error("not reconcilable")
		}
		for _, fate := range []attempt.Fate{attempt.FateAccepted, attempt.FateBounced, attempt.FateInvalidContact} {
			callback := r.Callback(r.Accepted()[0], fate)
			callback.Host, callback.URL.Path = "behind-a-proxy:7601", "/rewritten"
			status, report := r.callBack(callback, nil)
			if status/100 != 2 || report.AttemptID != request.AttemptID || report.Fate != fate || report.Code == "" || report.Reference == "" {
				t.Errorf("%s: got %d and %+v", fate, status, report)
			}
		}
		if status, _ := r.callBack(r.Callback(r.Accepted()[0], attempt.FateAccepted), errors.New("broker down")); status != http.StatusServiceUnavailable {
			t.Errorf("a report that was not recorded got %d", status)
		}
	}, withoutCallbacks...)
}

func TestAlteredCallbacksAreRefused(t *testing.T) {
	forEach(t, func(_ *testing.T, r *rig) {
		r.EnableCallbacks(callbackURL)
		message := r.deliver(r.Request())
		altered := func(changes ...string) *http.Request {
			request, replacer := r.Callback(message, attempt.FateAccepted), strings.NewReplacer(changes...)
			body, _ := io.ReadAll(request.Body)
			request.Body = io.NopCloser(strings.NewReader(replacer.Replace(string(body))))
			request.URL.RawQuery = replacer.Replace(request.URL.RawQuery)
			return request
		}
		r.expectRefused(http.StatusForbidden, altered(message.AttemptID, "another"))
		r.expectRefused(http.StatusForbidden, altered("=sent", "=failed", "Send", "Reject"))
		huge := strings.Repeat("x", 3<<20)
		r.expectRefused(http.StatusBadRequest, altered("=sent", "="+huge, "Send", huge))
		unsigned := altered(`"Signature"`, `"Other"`)
		unsigned.Header.Del("X-Twilio-Signature")
		r.expectRefused(http.StatusForbidden, unsigned)
		unsigned.Method = http.MethodGet
		r.expectRefused(http.StatusMethodNotAllowed, unsigned)
	}, withoutCallbacks...)
}

func TestSNSTrustsOneTopicAndOneOrigin(t *testing.T) {
	t.Parallel()
	r := newRig(t, "ses")
	topic, stranger := r.EnableSNS(), pushtest.Start(t, "ses").EnableSNS()
	post := func(fields map[string]string, name, value string) *http.Request {
		fields[name] = value
		request, _ := topic.Request(callbackURL, topic.Sign(fields))
		return request
	}
	sent := pushtest.SESEvent("a1", map[string]any{"eventType": "Send"})
	for name, value := range map[string]string{
		"TopicArn": "arn:aws:sns:eu-west-1:999999999999:ses-events", "SignatureVersion": "3", "SigningCertURL": stranger.Notification("")["SigningCertURL"],
	} {
		r.expectRefused(http.StatusForbidden, post(topic.Notification(sent), name, value))
	}
	r.expectRefused(http.StatusForbidden, post(topic.Notification(sent), "SigningCertURL", r.Config.SNSURL+"/?Action=Other"))
	r.expectRefused(http.StatusForbidden, post(topic.Confirmation(), "SubscribeURL", stranger.Confirmation()["SubscribeURL"]))
	r.expectRefused(http.StatusOK, post(topic.Confirmation(), "SignatureVersion", "1"))
	r.expectRefused(http.StatusOK, post(topic.Notification(`{"eventType":"Send","mail":{}}`), "Subject", "somebody else's mail"))
	if got := [4]int32{topic.CertificateFetches.Load(), topic.Confirmations.Load(), stranger.CertificateFetches.Load(), stranger.Confirmations.Load()}; got != [4]int32{1, 1} {
		t.Errorf("fetches and confirmations, of the topic and of the stranger: %v", got)
	}

	for event, want := range map[[3]string]attempt.Fate{
		{"Delivery"}: attempt.FateAccepted, {"Complaint"}: attempt.FateAccepted, {"Reject"}: attempt.FateBounced,
		{"Bounce", "Transient", "General"}:               attempt.FateAccepted,
		{"Bounce", "Permanent", "Suppressed"}:            attempt.FateInvalidContact,
		{"Bounce", "Permanent", "UnsubscribedRecipient"}: attempt.FateBounced,
	} {
		text := pushtest.SESEvent("a1", map[string]any{"eventType": event[0], "bounce": map[string]string{"bounceType": event[1], "bounceSubType": event[2]}})
		if _, report := r.callBack(post(topic.Notification(text), "Subject", "Amazon SES Email Event Notification"), nil); report.Fate != want {
			t.Errorf("%v: got %+v, want %s", event, report, want)
		}
	}
}
