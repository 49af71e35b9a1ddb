package publish

// Observation is what one attempt saw. It holds facts and no verdict.
// The zero value, like any that is built from invalid parts, proves nothing.
type Observation struct {
	evidence Evidence
	position Position
	failure  Failure
}

var inDoubt = Evidence{queued: true, transmission: MayHaveBeenTransmitted, level: LevelNone}

// Stored observes that the broker holds the message.
func Stored(level Level, position Position) Observation {
	if !level.Valid() || level == LevelNone || !position.Valid() {
		return Observation{}
	}
	return Observation{evidence: Evidence{true, Transmitted, true, level}, position: position}
}

// NotQueued observes that the message was turned away before it entered a queue to the broker.
func NotQueued(failure Failure) Observation {
	return failed(Evidence{transmission: NotTransmitted, level: LevelNone}, failure)
}

// Failed observes that a queued message got as far as transmission says, and was not accepted.
func Failed(transmission Transmission, failure Failure) Observation {
	evidence, err := NewEvidence(true, transmission, false, LevelNone)
	if err != nil {
		return Observation{}
	}
	return failed(evidence, failure)
}

func failed(evidence Evidence, failure Failure) Observation {
	if !failure.Valid() {
		return Observation{}
	}
	return Observation{evidence: evidence, failure: failure}
}

// Accepted reports whether the broker holds the message.
func (o Observation) Accepted() bool { return o.evidence.accepted }

// ProvesAbsence reports whether the attempt stored nothing and never will.
func (o Observation) ProvesAbsence() bool { return o.evidence.provesAbsence(o.failure) }

// Evidence is valid for every observation.
func (o Observation) Evidence() Evidence { return o.normalized().evidence }

// Failure is the zero value if the message was accepted.
func (o Observation) Failure() Failure { return o.normalized().failure }

// AfterDoubt folds in an earlier attempt that is unresolved. Only acceptance, or proof about the id
// itself, ends that doubt.
func (o Observation) AfterDoubt() Observation {
	if !o.ProvesAbsence() || o.failure.bindsEveryAttempt() && o.evidence.transmission == Transmitted {
		return o
	}
	o.evidence = inDoubt
	return o
}

func (o Observation) normalized() Observation {
	if !o.evidence.Valid() {
		return Observation{evidence: inDoubt, failure: CodeInternal.Failure("the attempt left no usable observation")}
	}
	return o
}
