package policy

import (
	"slices"
	"time"

	"github.com/waybill/waybill/internal/push/attempt"
)

// standing is what is known of one attempt, all evidence taken together.
type standing uint8

const (
	underWay  standing = iota
	inDoubt            // ambiguous, and nobody has dealt with that
	waived             // ambiguous, and an operator chose to send again
	dismissed          // ambiguous, and an operator says that it did not arrive
	refused
	accepted
	bounced // accepted, then reported undelivered
)

func (s standing) ambiguous() bool { return s == inDoubt || s == waived || s == dismissed }

func (s standing) mayArrive() bool {
	return s == underWay || s == inDoubt || s == waived || s == accepted
}

type try struct {
	id       string
	contact  int
	standing standing
	// since is the end of the lease while under way, and after that when the attempt ended.
	since    time.Time
	category attempt.Category
	hint     time.Duration
	// lockedOut says that it was refused for auth, or by an open circuit.
	lockedOut bool
}

// ledger is a history folded up.
type ledger struct {
	tries []try
	// count is the number of tries in each standing.
	count [bounced + 1]int
	// live is the number of tries that may reach the recipient.
	live int
	// round is the index of the first try since the last operator's resend.
	round int
	// resendFrom is the contact point at which an operator's resend starts.
	resendFrom      int
	resendPending   bool
	markedDelivered bool
	flags           Flags
}

func fold(history []Event, now time.Time) *ledger {
	l := new(ledger)
	for i := range history {
		l.lapse(history[i].At)
		l.apply(&history[i])
	}
	l.lapse(now)
	return l
}

func (l *ledger) apply(e *Event) {
	switch e.Kind {
	case KindIntent:
		l.begin(e)
	case KindOutcome:
		l.judge(e)
	case KindReport:
		l.report(e)
	case KindMarkDelivered:
		l.markedDelivered = true
	case KindMarkNotDelivered:
		l.resendPending = false
		l.moveDoubts(dismissed)
	case KindResend:
		l.resendFrom = 0
		if last := l.last(); last != nil && l.doubtful() {
			l.resendFrom = last.contact
		}
		l.round, l.resendPending = len(l.tries), true
		l.moveDoubts(waived)
	}
}

// move is the only place where a standing changes, and so where the flags are raised.
func (l *ledger) move(t *try, to standing) {
	l.tally(t.standing, -1)
	t.standing = to
	l.tally(to, +1)
}

func (l *ledger) tally(s standing, change int) {
	l.count[s] += change
	if s.mayArrive() {
		l.live += change
	}
	l.flags.AmbiguousAttempt = l.flags.AmbiguousAttempt || s.ambiguous()
	l.flags.DuplicateRisk = l.flags.DuplicateRisk || l.live > 1
}

func (l *ledger) begin(e *Event) {
	if last := l.last(); last != nil {
		if last.id == e.AttemptID {
			return
		}
		l.lapse(last.since) // Whoever began another attempt had given up on this one.
	}
	l.tries = append(l.tries, try{id: e.AttemptID, contact: e.Contact, since: e.LeaseEnd})
	l.tally(underWay, +1)
	l.resendPending = false
}

// lapse makes an intent ambiguous once its lease has ended without an outcome.
func (l *ledger) lapse(now time.Time) {
	if t := l.last(); t != nil && t.standing == underWay && !now.Before(t.since) {
		l.move(t, inDoubt)
	}
}

func (l *ledger) judge(e *Event) {
	completion := e.Outcome.Completion()
	t := l.find(e.AttemptID)
	if t == nil {
		return
	}
	l.flags.AmbiguousAttempt = l.flags.AmbiguousAttempt || completion == attempt.Ambiguous
	switch {
	case t.standing != underWay && !t.standing.ambiguous():
		return
	case completion == attempt.Accepted:
		l.move(t, accepted)
	case completion == attempt.Rejected:
		l.move(t, refused)
	case t.standing == underWay:
		l.move(t, inDoubt)
	default:
		return
	}
	t.since, t.category, t.hint = e.At, e.Outcome.Category(), e.Outcome.Wait()
	t.lockedOut = t.category == attempt.Auth || e.Outcome.Observation().Cause == attempt.CauseCircuitOpen
}

// report lets a callback overrule any outcome. A bounce is the last word, in whatever order reports come.
func (l *ledger) report(e *Event) {
	t := l.find(e.AttemptID)
	switch {
	case t == nil:
	case e.Report.Fate == attempt.FateInvalidContact:
		l.move(t, bounced)
		t.category = attempt.InvalidContact
	case t.standing == bounced:
	case e.Report.Fate == attempt.FateBounced:
		l.move(t, bounced)
		t.category = attempt.Permanent
	case e.Report.Fate == attempt.FateAccepted:
		l.move(t, accepted)
		t.category = ""
	}
}

func (l *ledger) moveDoubts(to standing) {
	for i := range l.tries {
		if t := &l.tries[i]; t.standing == inDoubt || t.standing == waived {
			l.move(t, to)
		}
	}
}

func (l *ledger) doubtful() bool { return l.count[inDoubt]+l.count[waived] > 0 }

func (l *ledger) last() *try {
	if len(l.tries) == 0 {
		return nil
	}
	return &l.tries[len(l.tries)-1]
}

func (l *ledger) find(id string) *try {
	for i := len(l.tries) - 1; i >= 0; i-- {
		if l.tries[i].id == id {
			return &l.tries[i]
		}
	}
	return nil
}

// streak counts the latest tries of this round that match.
func (l *ledger) streak(matches func(try) bool) int {
	n := 0
	for i := len(l.tries) - 1; i >= l.round && matches(l.tries[i]); i-- {
		n++
	}
	return n
}

func (l *ledger) invalidContacts() []int {
	var invalid []int
	for _, t := range l.tries {
		if t.category == attempt.InvalidContact && !slices.Contains(invalid, t.contact) {
			invalid = append(invalid, t.contact)
		}
	}
	return invalid
}
