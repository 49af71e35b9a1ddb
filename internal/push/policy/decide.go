package policy

import (
	"slices"
	"time"
)

// lockedOutAttempts is how many refusals in a row, for auth or by an open circuit, are borne while
// another contact point waits. The second try is made with a fresh token.
const lockedOutAttempts = 2

// Decide returns the next step of a delivery. It is total.
func Decide(d Delivery, now time.Time) Decision {
	l := fold(d.History, now)
	p := planner{Delivery: d, ledger: l, now: now, invalid: l.invalidContacts()}
	decision := p.decide()
	if decision.Action == Fail && l.doubtful() {
		// Later refusals do not erase an earlier doubt.
		decision = parked
	}
	decision.Flags, decision.InvalidContacts = l.flags, p.invalid
	return decision
}

// Doubtful reports whether an attempt is ambiguous, and no operator has said that it did not arrive.
func Doubtful(history []Event, now time.Time) bool { return fold(history, now).doubtful() }

var parked = Decision{Action: Park, Reason: ReasonAmbiguous}

type planner struct {
	Delivery
	*ledger
	now     time.Time
	invalid []int
}

func (p planner) decide() Decision {
	last := p.last()
	switch {
	case p.count[accepted] > 0:
		return Decision{Action: Succeed, Reason: ReasonAccepted}
	case p.markedDelivered:
		return Decision{Action: Succeed, Reason: ReasonMarkedDelivered}
	case p.count[underWay] > 0:
		return Decision{Action: Await, Reason: ReasonUnderWay, Contact: last.contact, At: last.since}
	case p.resendPending:
		return p.operatorResend()
	case p.count[inDoubt] > 0:
		return p.resolveDoubt(last)
	case last == nil:
		return p.sendFrom(0, ReasonFirst, ReasonNoContact)
	case last.standing == refused && !last.category.Final() && !p.dismissedAt(last.contact):
		return p.retryOrFallBack(last)
	case last.standing == bounced:
		return p.sendFrom(last.contact+1, ReasonFallback, ReasonBounced)
	case last.category.Final():
		return p.sendFrom(last.contact+1, ReasonFallback, ReasonRefused)
	default:
		return p.sendFrom(last.contact+1, ReasonFallback, ReasonMarkedNotDelivered)
	}
}

// dismissedAt reports whether an operator gave up on the contact point in this round.
func (p planner) dismissedAt(contact int) bool {
	return slices.ContainsFunc(p.tries[p.round:], func(t try) bool {
		return t.contact == contact && t.standing == dismissed
	})
}

// operatorResend grants one attempt even after expiry.
func (p planner) operatorResend() Decision {
	p.ExpiresAt = time.Time{}
	return p.sendFrom(p.resendFrom, ReasonOperatorResend, ReasonNoContact)
}

// resolveDoubt never falls back: the recipient may already have the message.
func (p planner) resolveDoubt(last *try) Decision {
	contact := p.contact(last.contact)
	if contact.Capabilities.ReceiverDeduplicates && !last.category.Final() {
		if at, obstacle := p.nextTry(last); obstacle == "" {
			return Decision{Action: Send, Reason: ReasonSameKey, Contact: last.contact, At: at}
		}
	}
	if until := last.since.Add(contact.Retry.ReconcileWindow); contact.Capabilities.Reconcilable && p.now.Before(until) {
		return Decision{Action: Reconcile, Reason: ReasonAmbiguous, Contact: last.contact, At: until}
	}
	return parked
}

func (p planner) retryOrFallBack(last *try) Decision {
	at, obstacle := p.nextTry(last)
	fallback := p.sendFrom(last.contact+1, ReasonFallback, obstacle)
	lockedOut := p.streak(func(t try) bool { return t.contact == last.contact && t.lockedOut }) >= lockedOutAttempts
	if obstacle != "" || lockedOut && fallback.Action == Send {
		return fallback
	}
	return Decision{Action: Send, Reason: ReasonRetry, Contact: last.contact, At: at}
}

// nextTry returns when the last try's contact point may be tried again, or why it may not.
func (p planner) nextTry(last *try) (at time.Time, obstacle Reason) {
	retry := p.contact(last.contact).Retry
	made := p.streak(func(t try) bool { return t.contact == last.contact })
	at = last.since.Add(retry.wait(made, last.hint, last.id))
	if at.Before(p.now) {
		at = p.now
	}
	switch {
	case !p.usable(last.contact):
		return at, ReasonNoContact
	case made >= retry.MaxAttempts:
		return at, ReasonExhausted
	case p.expiredAt(at):
		return at, ReasonExpired
	default:
		return at, ""
	}
}

// sendFrom sends now to the first usable contact point from the given one on, or fails.
func (p planner) sendFrom(first int, why, whyNot Reason) Decision {
	for i := first; i < len(p.Contacts); i++ {
		if !p.usable(i) {
			continue
		}
		if p.expiredAt(p.now) {
			return Decision{Action: Fail, Reason: ReasonExpired}
		}
		return Decision{Action: Send, Reason: why, Contact: i, At: p.now}
	}
	return Decision{Action: Fail, Reason: whyNot}
}

func (p planner) contact(i int) Contact {
	if i < 0 || i >= len(p.Contacts) {
		return Contact{Unusable: true}
	}
	return p.Contacts[i]
}

func (p planner) usable(i int) bool { return !p.contact(i).Unusable && !slices.Contains(p.invalid, i) }

func (p planner) expiredAt(t time.Time) bool { return !p.ExpiresAt.IsZero() && !t.Before(p.ExpiresAt) }
