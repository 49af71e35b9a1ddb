package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/book"
	"github.com/waybill/waybill/internal/push/policy"
	"github.com/waybill/waybill/internal/service"
	"github.com/waybill/waybill/internal/stored"
)

// CallbackPath is followed by a provider's name in the address at which it reports.
const CallbackPath = "/callbacks/"

// AttemptID names an attempt so that a report about it leads back to its delivery.
func AttemptID(key book.Key, nonce uint64) string {
	return strconv.FormatUint(key.Sequence, 16) + "-" + strconv.FormatUint(uint64(key.Index), 16) + "-" + strconv.FormatUint(nonce, 16)
}

func parseAttemptID(id string) (key book.Key, nonce uint64, ok bool) {
	_, err := fmt.Sscanf(id, "%x-%x-%x", &key.Sequence, &key.Index, &nonce)
	return key, nonce, err == nil
}

// conclude adds a sender's outcome to a history, once.
func (r *round) conclude(key book.Key, nonce uint64, outcome attempt.Outcome, uncounted bool) {
	found := r.book.Get(key)
	if found == nil {
		return
	}
	d := *found
	if d.Unreported == nonce {
		d.Unreported = 0
	} else if slices.ContainsFunc(d.Events(), func(e book.Event) bool {
		return e.Nonce == nonce && e.Kind == policy.KindOutcome && e.Outcome.Observation().Cause != attempt.CauseUnobserved
	}) {
		return
	}
	d.Add(&book.Event{Event: policy.Judged("", outcome, r.Now), Nonce: nonce, Uncounted: uncounted && !d.HistoryFull()})
	if seen := outcome.Observation(); r.notifications && outcome.Category() == attempt.InvalidContact {
		r.markInvalid(&d, nonce, seen.InvalidSince, cmp.Or(seen.Code, strconv.Itoa(seen.Status)))
	}
	r.update(d)
}

// disable pauses the subscription, and reports whether that is news.
func (r *round) disable() bool {
	if r.book.Head().DisabledAt != 0 {
		return false
	}
	r.Ledger.SetPaused(true)
	r.book.SetDisabledAt(r.now)
	return true
}

func intentOf(events []book.Event, nonce uint64) *book.Event {
	if i := slices.IndexFunc(events, func(e book.Event) bool { return e.Nonce == nonce && e.Kind == policy.KindIntent }); i >= 0 {
		return &events[i]
	}
	return nil
}

// markInvalid puts the contact point of an attempt on record. Without the provider's own time, it was
// invalid when the attempt began.
func (r *round) markInvalid(d *book.Delivery, nonce uint64, since time.Time, code string) {
	intent := intentOf(d.Events(), nonce)
	if intent == nil {
		return
	}
	if since.IsZero() {
		since = intent.At
	}
	contact := d.Contacts[intent.Contact]
	entry := &stored.InvalidContact{
		Hash: contact.Hash[:], Provider: contact.Provider, NotificationId: d.MessageID, Recipient: d.Recipient, Since: since.UnixNano(), Code: code,
	}
	if item := r.Ledger.Item(d.Sequence); item != nil {
		if notification, err := r.notification(item); err == nil {
			entry.Address = notification.GetRecipients()[d.Index].GetContacts()[intent.Contact].GetAddress()
		}
	}
	r.book.MarkInvalid(entry)
}

// report adds a provider's word on one of its own attempts, once for each fate.
func (r *round) report(provider string, key book.Key, nonce uint64, report attempt.Report) error {
	found := r.book.Get(key)
	if found == nil {
		return nil
	}
	d, events := *found, found.Events()
	repeated := slices.ContainsFunc(events, func(e book.Event) bool { return e.Nonce == nonce && e.Report.Fate == report.Fate })
	if intent := intentOf(events, nonce); intent == nil || intent.Provider != provider || repeated {
		return nil
	}
	if report.Fate != attempt.FateAccepted {
		// A bounce can reopen a delivery whose message the ledger has let go.
		if err := r.Reclaim(key.Sequence); err != nil {
			return err
		}
	}
	d.Add(&book.Event{Event: policy.Reported(report, r.Now), Nonce: nonce})
	if report.Fate == attempt.FateInvalidContact {
		r.markInvalid(&d, nonce, time.Time{}, report.Code)
	}
	r.update(d)
	return nil
}

// Callbacks serves every provider's reports under CallbackPath. Each handler checks its provider's
// signature, and must be mounted without Waybill's own authentication.
func (d *Dispatcher) Callbacks() http.Handler {
	mux := http.NewServeMux()
	for _, provider := range d.Providers() {
		record := func(ctx context.Context, report attempt.Report) error {
			return d.recordReport(ctx, provider.Name, report)
		}
		if handler := provider.Callbacks(record); handler != nil {
			mux.Handle(CallbackPath+provider.Name, handler)
		}
	}
	return mux
}

func (d *Dispatcher) recordReport(ctx context.Context, provider string, report attempt.Report) error {
	key, nonce, ok := parseAttemptID(report.AttemptID)
	if !ok {
		return nil
	}
	ctx, cancel := service.AheadOfDeadline(ctx)
	defer cancel()
	return d.withNotifications(ctx, func(r *round) error { return r.report(provider, key, nonce, report) })
}
