package attempt

import "time"

// Reading is what a provider's reply means under that provider's contract. The
// zero value is a reply that proves nothing.
type Reading struct {
	Accepted bool
	// Refusal is set when the reply proves that the provider did not take the message.
	Refusal Category
	// Wait is what the provider's contract asks for when the reply gives no hint.
	Wait time.Duration
	// Isolated is as in Verdict.
	Isolated bool
}

// Judge chooses the outcome of an observation. It is total: no observation and
// no reading makes it fail, so no error path can replace a verdict. The function
// read is asked about replies only, and cannot overrule the transmission.
func Judge(o Observation, read func(Observation) Reading) Outcome {
	if o.Validate() != nil {
		o = Unobserved(o.At)
	}
	var r Reading
	if o.Transmission == Answered || o.Cause == CauseRefused {
		r = read(o)
	} else {
		r = causes[o.Cause].unsent
	}
	v := Verdict{Isolated: r.Isolated}
	v.Completion, v.Category = r.completion(o.Transmission)
	if !v.final() {
		v.Wait = max(0, r.Wait)
		if o.RetryAfter != nil {
			v.Wait = max(0, *o.RetryAfter)
		}
	}
	return Outcome{v, o}
}

func (r Reading) completion(t Transmission) (Completion, Category) {
	switch {
	case t == Unanswered:
		return Ambiguous, ""
	case t == Answered && r.Accepted:
		return Accepted, ""
	case r.Refusal.known():
		return Rejected, r.Refusal
	case t == NotSent:
		return Rejected, Transient
	default:
		return Ambiguous, ""
	}
}
