package publish

import "time"

// Attempt is one publish of one message, and what it saw.
type Attempt struct {
	Topic     string
	MessageID string
	Producer  string
	At        time.Time
	// UnresolvedSince is when an earlier attempt that is still unresolved was made. Zero if none is known.
	UnresolvedSince time.Time
	RememberedUntil time.Time
	Observation     Observation
}

// Folded is the observation over all known attempts with the id.
func (a *Attempt) Folded() Observation {
	if a.UnresolvedSince.IsZero() {
		return a.Observation.normalized()
	}
	return a.Observation.AfterDoubt().normalized()
}

// Journal makes attempts durable, and reports for each whether it succeeded.
type Journal func(attempts []*Attempt) (recorded []bool)

// Recorded is an attempt that has been through the journal. Only Record makes one, so nothing can be
// decided first and recorded afterwards.
type Recorded struct {
	attempt *Attempt
	durable bool
}

// Record gives the journal every attempt that the broker did not accept; for the others, the stored
// message is the record. A nil journal records nothing. The attempts must not change afterwards.
func Record(journal Journal, attempts []Attempt) []Recorded {
	records := make([]Recorded, len(attempts))
	var unaccepted []*Attempt
	var places []int
	for i := range attempts {
		records[i] = Recorded{attempt: &attempts[i], durable: attempts[i].Observation.Accepted()}
		if !records[i].durable {
			unaccepted, places = append(unaccepted, &attempts[i]), append(places, i)
		}
	}
	if journal != nil && len(unaccepted) > 0 {
		recorded := journal(unaccepted)
		for i, place := range places {
			records[place].durable = i < len(recorded) && recorded[i]
		}
	}
	return records
}

// Decide chooses the one completion that the evidence allows.
func Decide(record Recorded) Result {
	attempt := record.attempt
	if attempt == nil {
		attempt = &Attempt{}
	}
	seen := attempt.Folded()
	fields := ResultFields{
		Evidence:         seen.evidence,
		MessageID:        attempt.MessageID,
		Position:         seen.position,
		Failure:          seen.failure,
		RememberedUntil:  attempt.RememberedUntil,
		EvidenceRecorded: record.durable,
	}
	switch {
	case seen.Accepted():
		fields.Completion = Confirmed
	case seen.ProvesAbsence():
		fields.Completion = Rejected
	default:
		fields.Completion = Ambiguous
		fields.UnresolvedSince = Earliest(attempt.At, attempt.UnresolvedSince)
		if fields.Failure.advice == RetryNewID {
			fields.Failure.advice = RetrySameID
		}
	}
	return Result{fields}
}

// AfterDoubt folds an earlier attempt, unresolved since then, into a result that did not know of it.
func (r Result) AfterDoubt(since time.Time) Result {
	if r.fields.Completion == Confirmed || since.IsZero() {
		return r
	}
	if r.fields.Completion == Ambiguous {
		r.fields.UnresolvedSince = Earliest(since, r.fields.UnresolvedSince)
		return r
	}
	attempt := Attempt{
		MessageID:       r.fields.MessageID,
		UnresolvedSince: since,
		RememberedUntil: r.fields.RememberedUntil,
		Observation:     Observation{evidence: r.fields.Evidence, failure: r.fields.Failure},
	}
	return Decide(Recorded{attempt: &attempt, durable: r.fields.EvidenceRecorded})
}

// Earliest returns the earlier of two times, passing over a zero one.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
