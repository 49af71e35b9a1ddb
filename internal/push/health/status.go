package health

import (
	"time"

	"github.com/waybill/waybill/internal/push/attempt"
)

// Totals counts a provider's attempts since this instance started.
type Totals struct {
	Accepted, Rejected, Ambiguous uint64
	// LastAccepted is when an attempt was last accepted.
	LastAccepted time.Time
	// LastFailure is the latest outcome that was not ACCEPTED and not due to an open circuit, or the zero value.
	LastFailure attempt.Outcome
}

func (t *Totals) add(outcome attempt.Outcome) {
	switch outcome.Completion() {
	case attempt.Accepted:
		t.Accepted++
		t.LastAccepted = outcome.Observation().At
	case attempt.Rejected:
		// An open circuit would hide what opened it.
		if t.Rejected++; outcome.Observation().Cause != attempt.CauseCircuitOpen {
			t.LastFailure = outcome
		}
	case attempt.Ambiguous:
		t.Ambiguous++
		t.LastFailure = outcome
	}
}

// Status is a provider's health. It names no destination or contact point.
type Status struct {
	Totals
	// InFlight is how many slots are taken.
	InFlight int
	// Failures is the longest current run of failures on any destination.
	Failures int
	// OpenCircuits is how many destinations are cut off until a probe succeeds.
	OpenCircuits int
}

// Status returns the provider's health now.
func (g *Gate) Status() Status {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := Status{Totals: g.totals, InFlight: len(g.slots)}
	for _, b := range g.breakers {
		s.Failures = max(s.Failures, b.failures)
		if b.open() {
			s.OpenCircuits++
		}
	}
	return s
}
