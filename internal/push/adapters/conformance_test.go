package adapters_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waybill/waybill/internal/push/adapters"
	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/provider"
	"github.com/waybill/waybill/internal/push/pushtest"
)

// The outcomes, as rig.expect writes them.
const (
	accepted       = "ACCEPTED"
	ambiguous      = "AMBIGUOUS"
	throttled      = "REJECTED throttled"
	transient      = "REJECTED transient"
	permanent      = "REJECTED permanent"
	invalidContact = "REJECTED invalid_contact"
	auth           = "REJECTED auth"
)

// rig is a provider and its server.
type rig struct {
	*pushtest.Server
	t        *testing.T
	provider *adapters.Provider
}

func newRig(t *testing.T, providerType string) *rig {
	return &rig{Server: pushtest.Start(t, providerType), t: t}
}

// forEach runs the test on every type that the registry knows, but the given ones.
func forEach(t *testing.T, test func(*testing.T, *rig), except ...string) {
	t.Parallel()
	for _, providerType := range adapters.Types() {
		if !slices.Contains(except, providerType) {
			t.Run(providerType, func(t *testing.T) {
				t.Parallel()
				test(t, newRig(t, providerType))
			})
		}
	}
}

func (r *rig) is(types ...string) bool { return slices.Contains(types, r.Config.Type) }

// adapter builds the provider at first use, so that a test can change Config before that.
func (r *rig) adapter() *adapters.Provider {
	if r.provider == nil {
		r.provider = r.Provider()
	}
	return r.provider
}

// attempt sends, and holds every outcome to the rules that all providers share.
func (r *rig) attempt(ctx context.Context, request provider.Request) attempt.Outcome {
	r.t.Helper()
	offered, taken := r.Requests(), len(r.Accepted())
	stored, err := json.Marshal(r.adapter().Send(ctx, request))
	var observation attempt.Observation
	if err != nil || json.Unmarshal(stored, &observation) != nil {
		r.t.Fatalf("the observation %s cannot be stored and read: %v", stored, err)
	}
	outcome := r.adapter().Judge(observation)
	offered, taken = r.Requests()-offered, len(r.Accepted())-taken
	if offered > 1 {
		r.t.Errorf("one attempt made %d requests", offered)
	}
	if outcome.Completion() == attempt.Accepted && taken != 1 || outcome.Completion() == attempt.Rejected && taken != 0 {
		r.t.Errorf("%v, but the server took %d messages", outcome, taken)
	}
	r.checkDiscreet(string(stored)+outcome.String(), request.Address)
	return outcome
}

func (r *rig) checkDiscreet(text, address string) {
	r.t.Helper()
	for _, private := range []string{r.Secret, r.Address, address, "127.0.0.1", "cannot send to"} {
		if len(private) > 4 && strings.Contains(text, private) {
			r.t.Errorf("%q gives away %q", text, private)
		}
	}
}

func (r *rig) expect(want string, request provider.Request) attempt.Outcome {
	r.t.Helper()
	outcome := r.attempt(r.t.Context(), request)
	if got := strings.TrimSpace(fmt.Sprint(outcome.Completion(), " ", outcome.Category())); got != want {
		r.t.Errorf("got %v, want %s", outcome, want)
	}
	return outcome
}

func (r *rig) expectStep(want string, step pushtest.Step) attempt.Outcome {
	r.t.Helper()
	r.Enqueue(step)
	return r.expect(want, r.Request())
}

// deliver sends a request that must be accepted, and returns what arrived.
func (r *rig) deliver(request provider.Request) pushtest.Received {
	r.t.Helper()
	if r.expect(accepted, request).Completion() != attempt.Accepted {
		r.t.FailNow()
	}
	all := r.Accepted()
	return all[len(all)-1]
}

// shown is the part of the content that the provider carries.
func (r *rig) shown(c provider.Content) provider.Content {
	switch {
	case r.is("twilio"):
		return provider.Content{Body: c.Body}
	case r.is("smtp", "ses"):
		c.Data = nil
	case !r.is("webhook"):
		c.HTML = ""
	}
	return c
}

func TestDeliversContentIntact(t *testing.T) {
	forEach(t, func(t *testing.T, r *rig) {
		request := r.Request()
		request.ExpiresAt = time.Now().Add(time.Hour)
		request.Content = provider.Content{
			Title: "Größe & \"price\" 📦", Body: "a=b&c\n.\n.leading dot, 100% <b>", HTML: "<p>Größe</p>", Data: map[string]string{"order": "7"},
		}
		got := r.deliver(request)
		if want := r.shown(request.Content); got.Address != r.Address || !reflect.DeepEqual(got.Content, want) {
			t.Errorf("got %+v for %s, want %+v for %s", got.Content, got.Address, want, r.Address)
		}
		if r.is("webpush", "apns", "fcm") != (got.Proto == "HTTP/2.0") {
			t.Errorf("spoke %s", got.Proto)
		}
		if r.is("webhook", "smtp", "apns") && got.Key != request.Key {
			t.Errorf("key %q, want %q", got.Key, request.Key)
		}
		if reference := r.expect(accepted, request).Observation().Reference; r.is("ses", "twilio", "apns", "fcm") == (reference == "") {
			t.Errorf("reference %q", reference)
		}
	})
}

func TestRefusals(t *testing.T) {
	forEach(t, func(_ *testing.T, r *rig) {
		want := map[pushtest.Answer]string{
			pushtest.Throttle: throttled, pushtest.Unavailable: transient, pushtest.Refuse: permanent,
			pushtest.UnknownContact: invalidContact, pushtest.Unauthorized: auth, pushtest.FailAfterAccepting: ambiguous,
		}
		if r.is("webhook") {
			want[pushtest.Refuse] = transient
		}
		if r.is("ses") {
			want[pushtest.Unavailable], want[pushtest.UnknownContact] = ambiguous, permanent
		}
		for answer, outcome := range want {
			r.expectStep(outcome, pushtest.Step{Answer: answer})
		}
	})
}

func TestWrongCredentialsAreRefused(t *testing.T) {
	forEach(t, func(t *testing.T, r *rig) {
		other := pushtest.Start(t, r.Config.Type)
		r.Config.SecretFile = other.Config.SecretFile
		r.expect(auth, r.Request())
	})
}

func TestConnectionCutAtEachStage(t *testing.T) {
	forEach(t, func(_ *testing.T, r *rig) {
		r.RefuseConnections(true)
		r.expect(transient, r.Request())
		r.RefuseConnections(false)

		want := map[pushtest.Cut]string{
			pushtest.CutAfterHeader: ambiguous, pushtest.CutInRequest: ambiguous, pushtest.CutBeforeReply: ambiguous,
			pushtest.CutInStatus: ambiguous, pushtest.CutAfterStatus: accepted, pushtest.EndlessBody: accepted,
		}
		if r.is("smtp") {
			want[pushtest.CutAfterHeader] = transient
		}
		for cut, outcome := range want {
			// Each cut is met on a new connection, then on a reused one, where net/http would replay.
			r.provider = nil
			r.expectStep(outcome, pushtest.Step{Cut: cut})
			r.provider = nil
			r.deliver(r.Request())
			r.expectStep(outcome, pushtest.Step{Cut: cut})
		}
		for _, cut := range []pushtest.Cut{pushtest.CutAfterStatus, pushtest.EndlessBody} {
			r.provider = nil
			r.expectStep(throttled, pushtest.Step{Answer: pushtest.Throttle, Cut: cut})
		}
	})
}

func TestSilenceAfterAcceptanceIsAmbiguous(t *testing.T) {
	forEach(t, func(t *testing.T, r *rig) {
		r.Enqueue(pushtest.Step{Hold: make(chan struct{})})
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			_, _ = r.WaitAccepted(ctx, 1)
			cancel()
		}()
		if got := r.attempt(ctx, r.Request()); got.Completion() != attempt.Ambiguous || got.Observation().Cause != attempt.CauseCanceled {
			t.Errorf("got %v", got)
		}
		if got := r.attempt(ctx, r.Request()); got.Category() != attempt.Transient || r.Requests() != 1 {
			t.Errorf("canceled beforehand: got %v after %d requests", got, r.Requests())
		}
	})
}

func TestDeclaredTimeoutEndsTheAttempt(t *testing.T) {
	forEach(t, func(t *testing.T, r *rig) {
		r.Config.Timeout = 200 * time.Millisecond
		r.Enqueue(pushtest.Step{Hold: make(chan struct{})})
		// On a slow machine the time may run out before the message leaves; rig.attempt checks that the outcome is true.
		got := r.attempt(t.Context(), r.Request())
		if got.Observation().Cause != attempt.CauseTimeout || r.adapter().Capabilities().Timeout != r.Config.Timeout {
			t.Errorf("got %v", got)
		}
	})
}

func TestUntrustedOrPrivateServersGetNothing(t *testing.T) {
	forEach(t, func(t *testing.T, r *rig) {
		guarded, err := adapters.Build([]adapters.Config{r.Config}, adapters.Settings{}, nil)
		if err != nil {
			t.Fatal(err)
		}
		r.provider = guarded.All()[0]
		if got := r.expect(permanent, r.Request()); got.Observation().Cause != attempt.CauseBlockedAddress || r.Connections() != 0 {
			t.Errorf("got %v after %d connections", got, r.Connections())
		}
		r.provider, r.Config.CAFile = nil, ""
		if got := r.expect(transient, r.Request()); got.Observation().Cause != attempt.CauseCertificate {
			t.Errorf("got %v", got)
		}
	})
}

func TestHostileRetryAfterNeverChangesAVerdict(t *testing.T) {
	const none = -1
	hints := map[string]time.Duration{
		"0": 0, "120": 2 * time.Minute, "1.5": 2 * time.Second, "3, 9": 9 * time.Second, "4|11": 11 * time.Second,
		"-1": none, "-9223372036854775808": none, "": none, "soon": none, "NaN": none, "1e9": none, "\xff\xfe": none,
		"Sun, 06 Nov 1994 08:49:37 GMT": none, "Fri, 31 Dec 9999 23:59:59 GMT": attempt.MaxRetryAfter,
		"9223372036854775807": attempt.MaxRetryAfter, strings.Repeat("9", 20_000): attempt.MaxRetryAfter,
	}
	forEach(t, func(t *testing.T, r *rig) {
		answers := map[pushtest.Answer]string{
			pushtest.Accept: accepted, pushtest.Throttle: throttled, pushtest.Unavailable: transient, pushtest.FailAfterAccepting: ambiguous,
		}
		if r.is("ses") {
			answers[pushtest.Unavailable] = ambiguous
		}
		for answer, want := range answers {
			unhinted := r.expectStep(want, pushtest.Step{Answer: answer}).Wait()
			for header, wait := range hints {
				if wait == none || answer == pushtest.Accept {
					wait = unhinted
				}
				got := r.expectStep(want, pushtest.Step{Answer: answer, Header: http.Header{"Retry-After": strings.Split(header, "|")}})
				if got.Wait() != wait {
					t.Errorf("Retry-After %.30q on %v: wait %v, want %v", header, got, got.Wait(), wait)
				}
			}
		}
	}, "smtp")
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	forEach(t, func(t *testing.T, r *rig) {
		elsewhere := pushtest.Start(t, "webhook")
		for _, location := range []string{elsewhere.Config.URL, "http://[malformed"} {
			for status, want := range map[int]string{301: permanent, 302: permanent, 303: ambiguous, 307: permanent, 308: permanent} {
				r.expectStep(want, pushtest.Step{Answer: pushtest.Refuse, Status: status, Header: http.Header{"Location": {location}}})
			}
		}
		if elsewhere.Connections() != 0 {
			t.Error("followed a redirect")
		}
	}, "smtp")
}

func TestEchoedSecretsAreNotKeptAsCodes(t *testing.T) {
	forEach(t, func(_ *testing.T, r *rig) {
		r.expectStep(throttled, pushtest.Step{Answer: pushtest.Throttle, Code: r.Address})
		r.expectStep(throttled, pushtest.Step{Answer: pushtest.Throttle, Code: r.Secret})
	})
}

func TestLineBreaksAddNoHeaders(t *testing.T) {
	forEach(t, func(t *testing.T, r *rig) {
		request := r.Request()
		request.Content.HTML = "<p>"
		clean := slices.Sorted(maps.Keys(r.deliver(request).Header))
		for _, lineBreak := range []string{"\r\n", "\n", "\r", "\r\n\r\n", "\u0085", "\x00"} {
			hostile := "x" + lineBreak + "Bcc: extra@evil.example" + lineBreak + "." + lineBreak + "QUIT"
			request := r.Request()
			request.Content = provider.Content{Title: hostile, Body: hostile, HTML: hostile, Data: map[string]string{hostile: hostile}}
			got := r.deliver(request)
			if names := slices.Sorted(maps.Keys(got.Header)); !slices.Equal(names, clean) || !strings.HasSuffix(got.Content.Body, "QUIT") {
				t.Errorf("%q: headers %v and body %q", lineBreak, names, got.Content.Body)
			}
			request.Key = hostile
			r.expect(permanent, request)
			request.Key, request.AttemptID = "key", hostile
			r.expect(permanent, request)
		}
	})
}

func TestMalformedContactsAreRefusedUnsent(t *testing.T) {
	forEach(t, func(t *testing.T, r *rig) {
		bad := []string{r.Address + strings.Repeat("7", 5000), r.Address + "\xff"}
		if !r.is("webhook") {
			bad = append(bad, "", r.Address+"\r\nBcc: extra@evil.example", r.Address+", "+r.Address, "../"+r.Address, r.Address+"?x=1")
		}
		for _, address := range bad {
			if r.is("smtp", "ses") && strings.HasPrefix(address, "../") {
				address = "Buyer <" + r.Address + ">"
			}
			err := r.adapter().CheckContact(address)
			if err == nil {
				t.Fatalf("took %q", address)
			}
			r.checkDiscreet(err.Error(), address)
			request := r.Request()
			request.Address = address
			r.expect(invalidContact, request)
		}
		if r.Connections() != 0 {
			t.Error("connected")
		}
	})
}

func TestContentLimits(t *testing.T) {
	forEach(t, func(t *testing.T, r *rig) {
		limit := r.adapter().Capabilities().MaxContent
		request := r.Request()
		for _, content := range []provider.Content{{}, {Body: "\xff"}, {Body: strings.Repeat("x", limit+1)}} {
			request.Content = content
			if r.adapter().CheckContent(content) == nil {
				t.Errorf("took a body of %d bytes", len(content.Body))
			}
			r.expect(permanent, request)
		}
		expired := r.Request()
		expired.ExpiresAt = time.Now()
		r.expect(permanent, expired)
		if r.Connections() != 0 {
			t.Error("connected")
		}
		// The largest content that the adapter takes is one that the server takes. Mail stops short, to save time.
		request.Content.Body = strings.Repeat("x", min(limit, 1<<20))
		for r.adapter().CheckContent(request.Content) != nil {
			request.Content.Body = request.Content.Body[1:]
		}
		if got := r.deliver(request).Content.Body; got != request.Content.Body || len(got) < min(limit, 1<<20)-40 {
			t.Errorf("%d bytes arrived under a limit of %d", len(got), limit)
		}
	})
}

func TestOnlyWebhooksCarryTopicMessages(t *testing.T) {
	forEach(t, func(t *testing.T, r *rig) {
		request := r.Request()
		request.Message = &provider.Message{ID: "1", Data: []byte("x")}
		r.expect(permanent, request)
		if c := r.adapter().Capabilities(); c.CarriesMessages || c.ReceiverDeduplicates || c.Reconcilable || r.adapter().Callbacks(nil) != nil {
			t.Errorf("declares %+v", c)
		}
	}, "webhook")
}

func TestConcurrentAttemptsReuseConnections(t *testing.T) {
	const workers, each = 8, 20
	forEach(t, func(t *testing.T, r *rig) {
		r.deliver(r.Request())
		var wg sync.WaitGroup
		for range workers {
			wg.Go(func() {
				for range each {
					if got := r.provider.Judge(r.provider.Send(t.Context(), r.Request())); got.Completion() != attempt.Accepted {
						t.Errorf("got %v", got)
					}
				}
			})
		}
		wg.Wait()
		if n := len(r.Accepted()); n != workers*each+1 || !r.is("smtp") && r.Connections() > n/2 {
			t.Errorf("%d messages arrived over %d connections", n, r.Connections())
		}
	})
}
