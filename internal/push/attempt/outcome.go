package attempt

import (
	"errors"
	"fmt"
	"time"
)

// Completion is the answer to "did the provider take the message?".
type Completion string

// The values of Completion.
const (
	// Accepted means that the provider took responsibility for the message.
	Accepted Completion = "ACCEPTED"
	// Rejected means that this attempt delivered nothing and never will.
	Rejected Completion = "REJECTED"
	// Ambiguous means that the provider may have the message.
	Ambiguous Completion = "AMBIGUOUS"
)

// Category says why an attempt was rejected.
type Category string

// The values of Category.
const (
	Throttled      Category = "throttled"
	Transient      Category = "transient"
	Permanent      Category = "permanent"
	InvalidContact Category = "invalid_contact"
	Auth           Category = "auth"
)

func (c Category) known() bool {
	return c == Throttled || c == Transient || c == Auth || c.Final()
}

// Final reports whether trying the same contact point again is pointless.
func (c Category) Final() bool { return c == Permanent || c == InvalidContact }

// Verdict is a claim about an attempt. NewOutcome checks it against the evidence.
type Verdict struct {
	Completion Completion
	// Category is set for Rejected, and only then.
	Category Category
	// Wait is the least time that the provider wants before another attempt.
	Wait time.Duration
	// Isolated says that a failure concerns this attempt alone, and is no sign
	// that the provider is unwell.
	Isolated bool
}

// The combinations that NewOutcome refuses, in the order in which it checks them.
var (
	ErrUnknownCompletion       = errors.New("attempt: unknown completion")
	ErrRejectedWithoutCategory = errors.New("attempt: REJECTED without a known category")
	ErrCategoryWithoutRejected = errors.New("attempt: a category on an outcome that is not REJECTED")
	ErrAcceptedWithoutAnswer   = errors.New("attempt: ACCEPTED without the provider's answer")
	ErrRejectedWithoutProof    = errors.New("attempt: REJECTED although the message may have been sent and was not answered")
	ErrAmbiguousButNotSent     = errors.New("attempt: AMBIGUOUS although nothing was sent")
	ErrNegativeWait            = errors.New("attempt: a negative wait")
	ErrWaitWithoutRetry        = errors.New("attempt: a wait on an outcome that is never retried")
)

// Outcome is a verdict together with the observation that supports it. The zero
// value is invalid.
type Outcome struct {
	verdict     Verdict
	observation Observation
}

// NewOutcome refuses a verdict that the observation cannot support.
func NewOutcome(v Verdict, o Observation) (Outcome, error) {
	if err := o.Validate(); err != nil {
		return Outcome{}, err
	}
	if err := v.check(o.Transmission); err != nil {
		return Outcome{}, err
	}
	return Outcome{v, o}, nil
}

func (v Verdict) check(t Transmission) error {
	switch {
	case v.Completion != Accepted && v.Completion != Rejected && v.Completion != Ambiguous:
		return ErrUnknownCompletion
	case v.Completion == Rejected && !v.Category.known():
		return ErrRejectedWithoutCategory
	case v.Completion != Rejected && v.Category != "":
		return ErrCategoryWithoutRejected
	case v.Completion == Accepted && t != Answered:
		return ErrAcceptedWithoutAnswer
	case v.Completion == Rejected && t == Unanswered:
		return ErrRejectedWithoutProof
	case v.Completion == Ambiguous && t == NotSent:
		return ErrAmbiguousButNotSent
	case v.Wait < 0:
		return ErrNegativeWait
	case v.Wait > 0 && v.final():
		return ErrWaitWithoutRetry
	}
	return nil
}

func (v Verdict) final() bool { return v.Completion == Accepted || v.Category.Final() }

// IsZero reports whether o is the invalid zero value.
func (o Outcome) IsZero() bool { return o.verdict.Completion == "" }

// Completion is ACCEPTED, REJECTED or AMBIGUOUS.
func (o Outcome) Completion() Completion { return o.verdict.Completion }

// Category says why the attempt was rejected. It is empty otherwise.
func (o Outcome) Category() Category { return o.verdict.Category }

// Wait is the least time that the provider wants before another attempt. It is never negative.
func (o Outcome) Wait() time.Duration { return o.verdict.Wait }

// Observation is the evidence for the outcome.
func (o Outcome) Observation() Observation { return o.observation }

// ProviderAtFault reports whether the outcome counts against the provider's health.
func (o Outcome) ProviderAtFault() bool { return !o.verdict.final() && !o.verdict.Isolated }

// String describes the outcome without secrets or contact points.
func (o Outcome) String() string {
	if o.verdict.Category != "" {
		return fmt.Sprintf("%s (%s): %s", o.verdict.Completion, o.verdict.Category, o.observation)
	}
	return fmt.Sprintf("%s: %s", o.verdict.Completion, o.observation)
}
