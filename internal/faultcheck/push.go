package faultcheck

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/faultcheck/check"
)

const (
	// pushed is the topic whose one subscription, of the same name, goes to a webhook.
	pushed = "pushed"

	pushConfig = `push: {allow_networks: [127.0.0.1/32], lease_margin: 1s}
providers:
  - &first {name: first, type: webhook, url: %q, secret_file: secret, receiver_deduplicates: false, timeout: 1s, max_attempts: 3, backoff: 10ms}
  - {<<: *first, name: second}
`
)

var recipients = []string{"customer-7", "customer-8"}

// webhook is a receiver that does not deduplicate, and now and then refuses or leaves its sender in doubt.
type webhook struct {
	*recorder
	server *httptest.Server
	dir    string
	// pushes is by subscription.
	pushes  map[string]*check.Push
	arrived sync.Map
}

func startWebhook(r *recorder) (w *webhook, err error) {
	w = &webhook{recorder: r, pushes: map[string]*check.Push{
		pushed:               {Topic: pushed, Recipients: []string{""}},
		client.Notifications: {Topic: client.Notifications, Recipients: recipients},
	}}
	r.history.Pushes = []*check.Push{w.pushes[pushed], w.pushes[client.Notifications]}
	if w.dir, err = os.MkdirTemp("", "waybill-faultcheck-"); err != nil {
		return nil, err
	}
	w.server = httptest.NewServer(w)
	if err := os.WriteFile(filepath.Join(w.dir, "secret"), []byte("whsec_ZmF1bHRjaGVjaw=="), 0o600); err != nil {
		return w, err
	}
	return w, os.WriteFile(w.configFile(), fmt.Appendf(nil, pushConfig, w.server.URL), 0o600)
}

func (w *webhook) configFile() string { return filepath.Join(w.dir, "waybill.yaml") }

func (w *webhook) close() {
	w.server.Close()
	_ = os.RemoveAll(w.dir)
}

func (w *webhook) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	push, parcel := w.pushes[pushed], check.Parcel{ID: request.Header.Get("Waybill-Message-Id")}
	if parcel.ID == "" {
		var notification struct{ To, Body string }
		if json.NewDecoder(request.Body).Decode(&notification) != nil {
			panic(http.ErrAbortHandler)
		}
		push, parcel = w.pushes[client.Notifications], check.Parcel{ID: notification.Body, Recipient: notification.To}
	}
	switch luck := rand.N(100); {
	case luck < 25:
		response.WriteHeader(http.StatusServiceUnavailable)
	case luck < 26:
		response.WriteHeader(http.StatusInternalServerError)
	default:
		note(w.recorder, &push.Arrivals, check.Arrival{Parcel: parcel, At: instant(time.Now())})
		w.arrived.Store(parcel, true)
		// A slow answer leaves attempts under way for the faults to catch.
		if sleep(request.Context(), rand.N(30*time.Millisecond)); luck < 28 {
			panic(http.ErrAbortHandler)
		}
	}
}

func notify(ctx context.Context, w *worker) {
	id := w.newMessages(1)[0].ID
	notification := &client.Notification{Id: id, Content: &client.NotificationContent{Body: id}}
	for _, name := range recipients {
		notification.Recipients = append(notification.Recipients,
			&client.Recipient{Id: name, ContactPoints: []*client.ContactPoint{{Provider: "first", Address: name}, {Provider: "second", Address: name}}})
	}
	ctx, cancel := context.WithTimeout(ctx, w.timeout())
	defer cancel()
	if _, err := w.anyInstance().sdk.Notify(ctx, notification); err == nil {
		note(w.recorder, &w.webhook.pushes[client.Notifications].Confirmed, id)
	}
}

// resolveParked is an operator who asks the receiver, and then marks what is true or resends.
func resolveParked(ctx context.Context, w *worker) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	through := w.anyInstance().once
	for d, err := range through.ListPushDeliveries(ctx, client.PushQuery{State: waybillv1.PushState_PUSH_STATE_PARKED}) {
		parcel, action := parcelOf(d), waybillv1.PushAction_PUSH_ACTION_MARK_NOT_DELIVERED
		// Some stay parked for good.
		if err != nil || digest(parcel.ID)%3 == 0 {
			continue
		}
		if _, arrived := w.webhook.arrived.Load(parcel); w.oneIn(3) {
			action = waybillv1.PushAction_PUSH_ACTION_RESEND
		} else if arrived {
			_, _ = through.ResolvePushDelivery(ctx, d, waybillv1.PushAction_PUSH_ACTION_MARK_DELIVERED)
			continue
		}
		began := time.Now()
		_, err = through.ResolvePushDelivery(ctx, d, action)
		note(w.recorder, &w.webhook.pushes[d.GetSubscription()].Permits,
			check.Permit{Parcel: parcel, Span: spanFrom(began), Effect: effectOf(err), Dismisses: action != waybillv1.PushAction_PUSH_ACTION_RESEND})
	}
}

func parcelOf(d *client.PushDelivery) check.Parcel {
	return check.Parcel{ID: d.GetMessageId(), Recipient: d.GetRecipient()}
}

// pushesAtRest records how the deliveries stand, once none is moving.
func (r *run) pushesAtRest(ctx context.Context) error {
	through := r.instances[0].direct
	for name, push := range r.webhook.pushes {
		subscription, err := through.GetSubscription(ctx, name)
		if state := subscription.GetState(); err == nil && (state == nil || state.GetBacklog() > 0) {
			err = fmt.Errorf("%s has %v", name, state)
		}
		if err != nil {
			return err
		}
		push.Ends = nil
		for d, err := range through.ListPushDeliveries(ctx, client.PushQuery{Subscription: name}) {
			if err != nil {
				return err
			}
			state := strings.ToLower(strings.TrimPrefix(d.GetState().String(), "PUSH_STATE_"))
			push.Ends = append(push.Ends, check.PushEnd{Parcel: parcelOf(d), State: state, Ambiguous: d.GetAmbiguousAttempt()})
			for _, attempt := range d.GetAttempts() {
				if attempt.GetOutcome().GetCause() == "unobserved" {
					r.report.Events["push attempt left by a crash or stall"]++
				}
			}
		}
	}
	return nil
}

func (r *Report) countPushes(pushes []*check.Push) {
	for _, push := range pushes {
		r.Events["push arrival"] += len(push.Arrivals)
		for _, permit := range push.Permits {
			r.Events["push operator's call "+string(permit.Effect)]++
		}
		for _, end := range push.Ends {
			r.Events["push "+end.State]++
		}
	}
}
