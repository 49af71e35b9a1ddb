package adapters_test

import (
	"bytes"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/provider"
	"github.com/waybill/waybill/internal/push/pushtest"
)

func TestProvidersOwnCodes(t *testing.T) {
	type row struct {
		status  int
		code    string
		want    string
		atFault bool
		wait    time.Duration
	}
	rows := map[string][]row{
		"webhook": {{404, "", transient, false, 0}, {403, "", auth, true, 0}, {502, "", ambiguous, true, 0}, {504, "", ambiguous, true, 0}},
		"smtp":    {{452, "4.3.1", transient, true, 0}, {552, "5.3.4", permanent, false, 0}, {550, "5.1.1", permanent, false, 0}, {354, "", ambiguous, true, 0}},
		"ses": {
			{400, "ThrottlingException", throttled, true, 0}, {400, "SendingPausedException", auth, true, 0},
			{404, "NotFoundException", permanent, false, 0}, {500, "ThrottlingException", ambiguous, true, 0},
		},
		"twilio":  {{400, "21614", invalidContact, false, 0}, {400, "21610", permanent, false, 0}, {500, "21211", ambiguous, true, 0}},
		"webpush": {{404, "", invalidContact, false, 0}, {406, "", throttled, true, 0}, {413, "", permanent, false, 0}, {403, "", auth, false, 0}},
		"apns": {
			{400, "BadDeviceToken", permanent, false, 0}, {400, "IdleTimeout", transient, true, 0}, {410, "ExpiredToken", invalidContact, false, 0},
			{429, "TooManyRequests", throttled, false, 0}, {429, "TooManyProviderTokenUpdates", throttled, true, 0},
			{503, "Shutdown", transient, true, 15 * time.Minute},
		},
		"fcm": {
			{404, "", permanent, false, 0}, {403, "SENDER_ID_MISMATCH", permanent, false, 0},
			{401, "THIRD_PARTY_AUTH_ERROR", auth, false, 0}, {429, "QUOTA_EXCEEDED", throttled, true, time.Minute},
		},
	}
	forEach(t, func(t *testing.T, r *rig) {
		for _, row := range rows[r.Config.Type] {
			got := r.expectStep(row.want, pushtest.Step{Answer: pushtest.Refuse, Status: row.status, Code: row.code})
			if o := got.Observation(); got.ProviderAtFault() != row.atFault || got.Wait() != row.wait || o.Status != row.status || row.code != "" && o.Code != row.code {
				t.Errorf("%+v: got %v, at fault %v, wait %v", row, got, got.ProviderAtFault(), got.Wait())
			}
		}
	})
}

func TestExpiryReachesTheProvider(t *testing.T) {
	forEach(t, func(t *testing.T, r *rig) {
		request := r.Request()
		request.ExpiresAt = time.Now().Add(1000 * time.Hour)
		got := r.deliver(request)
		want := map[string]string{
			"twilio": "ValidityPeriod=36000", "webpush": "2419200", "fcm": `"ttl":"2419200s"`, "apns": strconv.FormatInt(request.ExpiresAt.Unix(), 10),
		}[r.Config.Type]
		if sent := string(got.Body) + got.Header.Get("TTL") + got.Header.Get("Apns-Expiration"); !strings.Contains(sent, want) {
			t.Errorf("%q lacks %q", sent, want)
		}
	}, "webhook", "smtp", "ses")
}

func TestTokensAreSharedUntilRefused(t *testing.T) {
	forEach(t, func(t *testing.T, r *rig) {
		bearer := func() string { return r.deliver(r.Request()).Header.Get("Authorization") }
		first, second := bearer(), bearer()
		r.expectStep(auth, pushtest.Step{Answer: pushtest.Unauthorized, Code: "ExpiredProviderToken"})
		if third := bearer(); first != second || (third == first) != r.is("webpush") {
			t.Errorf("tokens %q, %q and %q", first, second, third)
		}
	}, "webhook", "smtp", "ses", "twilio")
}

func TestDataOnlyPushesAndReservedKeys(t *testing.T) {
	forEach(t, func(t *testing.T, r *rig) {
		request := r.Request()
		request.Content = provider.Content{Data: map[string]string{"sync": "orders"}}
		if got := r.deliver(request).Content; got.Data["sync"] != "orders" || got.Body != "" {
			t.Errorf("got %+v", got)
		}
		request.Content.Data = map[string]string{"aps": "x", "from": "y"}
		r.expect(permanent, request)
	}, "webhook", "smtp", "ses", "twilio", "webpush")
}

func TestWebhookPushesMessagesAsTheyAre(t *testing.T) {
	t.Parallel()
	r := newRig(t, "webhook")
	for _, c := range []struct{ data, contentType, wantType string }{
		{"\x00\xff\r\n", "application/x-protobuf", "application/x-protobuf"},
		{"", "text/plain\r\nX-Evil: 1", "application/octet-stream"},
	} {
		request := r.Request()
		request.Address = ""
		request.Message = &provider.Message{
			Topic: "orders", ID: " é+1\r\nX-Evil: 1", ContentType: c.contentType, Data: []byte(c.data), Attributes: map[string]string{"a\n": "b&c=\r\nX-Evil: 1"},
		}
		got := r.deliver(request)
		id, _ := url.PathUnescape(got.Header.Get("Waybill-Message-Id"))
		attributes, _ := url.ParseQuery(got.Header.Get("Waybill-Attributes"))
		if !bytes.Equal(got.Body, request.Message.Data) || id != request.Message.ID || attributes.Get("a\n") != request.Message.Attributes["a\n"] ||
			got.Header.Get("Content-Type") != c.wantType || got.Header.Get("X-Evil") != "" {
			t.Errorf("got %q with %v", got.Body, got.Header)
		}
	}
}

func TestWebhookRotationSatisfiesOldAndNewReceivers(t *testing.T) {
	t.Parallel()
	const next = "whsec_dGhlIG5leHQgc2VjcmV0LCBmb3IgdGVzdHM="
	r := newRig(t, "webhook")
	r.Config.PreviousSecretFile, r.Config.SecretFile, r.Config.ReceiverDeduplicates = r.Config.SecretFile, writeFile(t, next), new(true)
	got := r.deliver(r.Request())
	upgraded, _ := webhooks.NewWebhook(next)
	if err := upgraded.Verify(got.Body, got.Header); err != nil || !r.adapter().Capabilities().ReceiverDeduplicates {
		t.Errorf("%v, %+v", err, r.adapter().Capabilities())
	}
}

func TestAPNsSaysSinceWhenATokenIsDead(t *testing.T) {
	t.Parallel()
	o := newRig(t, "apns").expectStep(invalidContact, pushtest.Step{Answer: pushtest.UnknownContact}).Observation()
	if age := o.At.Sub(o.InvalidSince); age < time.Hour || age > 2*time.Hour {
		t.Errorf("dead since %v", o.InvalidSince)
	}
}

func TestFCMTakesInstallationIDs(t *testing.T) {
	t.Parallel()
	r := newRig(t, "fcm")
	request := r.Request()
	request.Address = "fid:cX9-installation"
	if got := r.deliver(request); !bytes.Contains(got.Body, []byte(`"fid":"cX9-installation"`)) {
		t.Errorf("sent %s", got.Body)
	}
}

func TestFCMWithoutAnAccessTokenSendsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, "fcm")
	r.Config.SecretFile = writeFile(t, strings.Replace(r.Secret, "sender@", "stranger@", 1))
	if o := r.expect(auth, r.Request()).Observation(); o.Stage != attempt.StageToken || o.Code != "invalid_grant" || r.Connections() != 0 {
		t.Errorf("got %v", o)
	}

	// A token request that is cut off is no doubt about the message.
	cutting := pushtest.Start(t, "webhook")
	cutting.Enqueue(pushtest.Step{Cut: pushtest.CutInRequest})
	r.provider, r.Config.SecretFile = nil, writeFile(t, strings.TrimSuffix(r.Secret, "}")+`,"token_uri":"`+cutting.Config.URL+`"}`)
	if r.expect(transient, r.Request()); cutting.Requests() != 1 {
		t.Errorf("%d token requests", cutting.Requests())
	}
}

func TestWebPushOverrideAndDestination(t *testing.T) {
	t.Parallel()
	r := newRig(t, "webpush")
	host := r.adapter().Destination(r.Address)
	named := strings.Replace(r.Address, "127.0.0.1", "localhost", 1)
	if other := r.adapter().Destination(named); other == host || !strings.HasPrefix(other, "localhost:") {
		t.Errorf("destinations %q and %q", host, other)
	}
	r.provider, r.Config.URL = nil, "https://"+host
	request := r.Request()
	request.Address = named
	if got := r.deliver(request).Address; got != r.Address {
		t.Errorf("sent to %s", got)
	}
}

func TestTwilioMessagingService(t *testing.T) {
	t.Parallel()
	r := newRig(t, "twilio")
	r.Config.From = "MG" + strings.Repeat("a", 32)
	if got := r.deliver(r.Request()); !bytes.Contains(got.Body, []byte("MessagingServiceSid=MG")) {
		t.Errorf("sent %s", got.Body)
	}
}

func TestAnOutageOpensTheConfiguredCircuit(t *testing.T) {
	forEach(t, func(t *testing.T, r *rig) {
		r.Config.BreakerFailures, r.Config.BreakerCooldown = 2, time.Hour
		r.Otherwise(func() pushtest.Step { return pushtest.Step{Answer: pushtest.Unavailable} })
		p := r.adapter()
		for range 5 {
			if permit, err := p.Gate.Acquire(t.Context(), p.Destination(r.Address)); err == nil {
				permit.Done(r.attempt(t.Context(), r.Request()))
			}
		}
		if status := p.Gate.Status(); r.Requests() != 2 || status.OpenCircuits != 1 {
			t.Errorf("%d requests, status %+v", r.Requests(), status)
		}
	})
}
