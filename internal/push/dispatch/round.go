package dispatch

import (
	"cmp"
	"slices"
	"time"

	"github.com/waybill/waybill/internal/ledger"
	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/book"
	"github.com/waybill/waybill/internal/push/policy"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/internal/subscription"
)

const (
	// maxPerRound keeps a flood of timers or recipients from making one huge record.
	maxPerRound = 4000
	// MissingProviderPatience is how long a notification waits for an instance that has its provider.
	MissingProviderPatience = 10 * time.Minute

	reasonDropped policy.Reason = "dropped_by_operator"
	reasonNotKept policy.Reason = "no_longer_kept"
)

// unknownProvider is what an instance assumes of a provider that only others have.
var unknownProvider = policy.Contact{Retry: policy.Retry{MaxAttempts: 1000, Backoff: time.Second, MaxWait: time.Hour}}

var states = map[policy.Action]book.State{
	policy.Send: book.Waiting, policy.Await: book.Sending, policy.Reconcile: book.Reconciling,
	policy.Park: book.Parked, policy.Succeed: book.Accepted, policy.Fail: book.Failed,
}

// round changes a source's book and its subscription's ledger together.
type round struct {
	*source
	*subscription.Round
	now        int64
	definition *stored.Subscription
}

// situation gathers what the policy goes by. Capabilities come from the adapter that would send.
func (r *round) situation(d *book.Delivery) policy.Delivery {
	situation := policy.Delivery{ExpiresAt: stored.Time(d.ExpiresAt), History: d.PolicyEvents()}
	if !r.notifications {
		situation.Contacts = []policy.Contact{r.contactAt(d, r.definition.GetPushProvider())}
	}
	for i, point := range d.Contacts {
		contact := r.contactAt(d, point.Provider)
		// One that was passed over stays so, although the wait began anew for the next.
		missing := r.pumps[point.Provider] == nil && (i < int(d.Contact) || r.overdue(d, point.Provider))
		contact.Unusable = r.book.Invalid(point) || missing
		situation.Contacts = append(situation.Contacts, contact)
	}
	return situation
}

// overdue tells a provider that no instance has from one that is only behind.
func (r *round) overdue(d *book.Delivery, provider string) bool {
	patience := r.dispatcher.options.Limits.MissingProviderPatience
	return d.State == book.Waiting && max(d.Due, r.book.LastSending(provider), r.runningSince)+int64(patience) <= r.now
}

// triedAnother reports whether a topic's message went to a provider that its subscription no longer names.
func (r *round) triedAnother(d *book.Delivery) bool {
	return !r.notifications && slices.ContainsFunc(d.Events(), func(e book.Event) bool {
		return e.Kind == policy.KindIntent && e.Provider != r.definition.GetPushProvider()
	})
}

// giveUp ends a delivery that is not to be sent, unless it may have arrived: only an operator's word on the
// delivery itself ends that doubt.
func (r *round) giveUp(d *book.Delivery, state book.State, reason policy.Reason) {
	if policy.Doubtful(d.PolicyEvents(), r.Now) {
		state, reason = book.Parked, policy.ReasonAmbiguous
	}
	d.State, d.Reason, d.Due = state, reason, 0
}

// asLastTried describes a provider that this instance lacks by the delivery's last intent for it. That can make
// a delivery wait but never sends it: the instance that would send decides again, by its own adapter.
func asLastTried(d *book.Delivery, name string) policy.Contact {
	contact := unknownProvider
	for _, e := range d.Events() {
		if e.Kind == policy.KindIntent && e.Provider == name {
			contact.Capabilities.ReceiverDeduplicates = e.Deduplicates
			contact.Capabilities.Reconcilable, contact.Retry.ReconcileWindow = e.ReconcileWindow > 0, e.ReconcileWindow
		}
	}
	return contact
}

func (r *round) contactAt(d *book.Delivery, name string) policy.Contact {
	var contact policy.Contact
	if provider, found := r.dispatcher.options.Providers.Lookup(name); found {
		contact = provider.Contact()
	} else {
		contact = asLastTried(d, name)
	}
	retry := &contact.Retry
	retry.MaxAttempts = cmp.Or(int(r.definition.GetMaxDeliveries()), retry.MaxAttempts)
	retry.Backoff = cmp.Or(time.Duration(r.definition.GetBackoff()), retry.Backoff)
	retry.MaxWait = cmp.Or(time.Duration(r.definition.GetMaxBackoff()), max(retry.MaxWait, time.Duration(r.definition.GetBackoff())))
	return contact
}

// decide asks the policy, and writes its answer into a delivery that is not in the book yet.
func (r *round) decide(d *book.Delivery) {
	situation := r.situation(d)
	decision := policy.Decide(situation, r.Now)
	if decision.Reason == policy.ReasonSameKey && r.triedAnother(d) {
		// The new receiver has never seen the key.
		situation.Contacts[0].Capabilities.ReceiverDeduplicates = false
		decision = policy.Decide(situation, r.Now)
	}
	d.AmbiguousAttempt, d.DuplicateRisk = d.AmbiguousAttempt || decision.AmbiguousAttempt, d.DuplicateRisk || decision.DuplicateRisk
	// Late evidence does not start again what has been given up. Only an operator does.
	if d.State == book.Dropped || d.State == book.Failed && decision.Action == policy.Send {
		return
	}
	d.State, d.Reason, d.Due = states[decision.Action], decision.Reason, stored.Nanos(decision.At)
	if d.State == book.Waiting && r.Ledger.Item(d.Sequence) == nil {
		r.giveUp(d, book.Failed, reasonNotKept)
	}
	if d.State.Moving() {
		d.Contact = uint32(decision.Contact)
	}
}

// update decides about a changed delivery and stores it.
func (r *round) update(d book.Delivery) *book.Delivery {
	r.decide(&d)
	return r.store(d)
}

// store puts a delivery in the book, and its message in the state that its deliveries call for.
func (r *round) store(d book.Delivery) *book.Delivery {
	item := r.Ledger.Item(d.Sequence)
	// One that was set aside has given up its place among the messages with its key.
	d.Queued = d.State == book.Waiting && item.State != ledger.Leased && (item.KeyHash != 0 || item.State == ledger.Queued)
	d.UpdatedAt = r.now
	put := r.book.Put(d)
	if item != nil {
		r.place(item, put)
	}
	return put
}

func (r *round) place(item *ledger.Item, changed *book.Delivery) {
	switch tally := r.book.TallyOf(item.Sequence); {
	case tally.Moving() > 0 && !item.Parked():
	case tally.Moving() > 0 && item.KeyHash != 0:
		r.Ledger.Requeue(*item)
	case tally.Moving() > 0:
		r.Ledger.Keep(*item)
	case tally[book.Parked] > 0:
		r.Ledger.Suspend(*item)
	case changed.State != book.Failed || r.notifications:
		r.Ledger.Finish(item)
	case item.State != ledger.Dead:
		r.deadLetter(*item, changed)
	}
}

func (r *round) deadLetter(item ledger.Item, failed *book.Delivery) {
	item.Deliveries = failed.Attempts
	cause, reason := ledger.ByReceiver, "an operator marked it not delivered"
	switch {
	case failed.Reason == policy.ReasonExhausted:
		cause, reason = ledger.Exhausted, ""
	case failed.Reason == policy.ReasonExpired:
		cause, reason = ledger.Expired, ""
	case failed.Reason != policy.ReasonMarkedNotDelivered:
		for _, event := range failed.Events() {
			if event.Kind == policy.KindOutcome {
				reason = event.Outcome.String()
			}
		}
	}
	r.Ledger.Fail(item, cause, reason)
}

// followLedger takes account of the round's redrives, discards, seeks and resumes.
func (r *round) followLedger() {
	if !r.Ledger.Head().Paused {
		r.book.SetDisabledAt(0)
	}
	for sequence, before := range r.Ledger.Changed() {
		switch item := r.Ledger.Item(sequence); {
		case before == nil:
		case item == nil:
			r.drop(before)
		case item.State == ledger.Queued && before.State == ledger.Dead:
			for _, d := range r.book.Of(sequence) {
				if r.book.Full() && item.KeyHash == 0 {
					// In the queue it could stand behind a new message, which waits for the room that it holds.
					r.Ledger.Keep(*item)
				}
				r.update(r.revive(*d, item))
			}
		}
	}
}

// drop gives up a message that the ledger has, and takes it back if it may have arrived.
func (r *round) drop(item *ledger.Item) {
	for _, d := range r.book.Of(item.Sequence) {
		if d.State == book.Waiting || d.State == book.Failed && !r.notifications {
			dropped := *d
			r.giveUp(&dropped, book.Dropped, reasonDropped)
			r.store(dropped)
		}
	}
	if tally := r.book.TallyOf(item.Sequence); tally.Moving() > 0 {
		r.Ledger.Keep(*item)
	} else if tally[book.Parked] > 0 {
		r.Ledger.Suspend(*item)
	}
}

// revive prepares a delivery whose message the ledger has queued again. A parked one stays parked.
func (r *round) revive(d book.Delivery, item *ledger.Item) book.Delivery {
	if d.State.Moving() || d.State == book.Parked {
		return d
	}
	if !r.notifications {
		d.ExpiresAt = item.ExpireAt
	}
	d.DuplicateRisk = d.DuplicateRisk || d.State == book.Accepted
	r.addResend(&d, &book.Event{Event: policy.Event{Kind: policy.KindResend, At: r.Now}})
	return d
}

// addResend hides from the policy what would keep it from sending: an acceptance, or contact points that
// were invalid and may have been cleared. Doubts are never hidden.
func (r *round) addResend(d *book.Delivery, resend *book.Event) {
	if past := policy.Decide(r.situation(d), r.Now); past.Action == policy.Succeed || past.Action == policy.Fail && len(past.InvalidContacts) > 0 {
		d.BeginAfresh()
	}
	d.State, d.Due, d.Contact = book.Waiting, r.now, 0
	d.Add(resend)
}

// runTimers ends the leases, reconciliations and waits that are over.
func (r *round) runTimers() {
	for range maxPerRound {
		due, at := r.book.NextTimer()
		if due == nil || at > r.now {
			break
		}
		d := *due
		if d.State == book.Sending {
			// An observation of no answer is judged without asking any provider's contract.
			lost := attempt.Judge(attempt.Unobserved(stored.Time(at)), nil)
			d.Add(&book.Event{Event: policy.Judged("", lost, r.Now), Nonce: d.Unreported})
		}
		r.update(d)
	}
	for lane := range r.book.Lanes() {
		for budget := maxPerRound; r.pumps[lane.Provider] == nil && budget > 0 && !r.Ledger.Head().Paused; budget-- {
			stranded := r.book.First(lane)
			if stranded == nil || !r.overdue(stranded, lane.Provider) {
				break
			}
			r.update(*stranded)
		}
	}
}
