package publish

import (
	"errors"
	"time"
)

// Completion says how a publish ended.
type Completion uint8

const (
	// Confirmed means that the topic holds exactly one message with this id and this content.
	Confirmed Completion = iota + 1
	// Rejected means that this publish stored nothing and never will.
	Rejected
	// Ambiguous means that the broker may hold the message, now or later. Retry with the same id only.
	Ambiguous
)

func (c Completion) String() string { return enumName(c, "CONFIRMED", "REJECTED", "AMBIGUOUS") }

// Position is where a topic holds a message. The zero value stands for no position.
type Position struct {
	// Sequence starts at 1.
	Sequence uint64
	StoredAt time.Time
	// Duplicate says that an earlier publish stored the message.
	Duplicate bool
}

// Valid reports whether p names a place.
func (p Position) Valid() bool { return p.Sequence != 0 }

// The twelve illegal combinations, in the order in which NewResult checks them.
var (
	ErrConfirmedNotAccepted     = errors.New("result: CONFIRMED that the broker did not accept")
	ErrConfirmedAtLevelNone     = errors.New("result: CONFIRMED at level NONE")
	ErrConfirmedWithoutPosition = errors.New("result: CONFIRMED without a position")
	ErrConfirmedWithFailure     = errors.New("result: CONFIRMED with a failure")
	ErrRejectedButAccepted      = errors.New("result: REJECTED that the broker accepted")
	ErrRejectedMaybeTransmitted = errors.New("result: REJECTED that may have been transmitted")
	ErrMissingFailure           = errors.New("result: REJECTED or AMBIGUOUS without a failure")
	ErrRejectedWithoutRefusal   = errors.New("result: REJECTED after transmission without the broker's definite refusal")
	ErrAmbiguousButAbsent       = errors.New("result: AMBIGUOUS although absence is proved")
	ErrAmbiguousWithLevel       = errors.New("result: AMBIGUOUS at a level above NONE")
	ErrUnconfirmedWithPosition  = errors.New("result: REJECTED or AMBIGUOUS with a position")
	ErrAmbiguousAdvisesNewID    = errors.New("result: AMBIGUOUS that advises a new id")
)

// ResultFields is the input of NewResult. See Result's methods for the meanings.
type ResultFields struct {
	Completion       Completion
	Evidence         Evidence
	MessageID        string
	Position         Position
	Failure          Failure
	RememberedUntil  time.Time
	EvidenceRecorded bool
	UnresolvedSince  time.Time
}

// Result is the outcome of publishing one message.
type Result struct{ fields ResultFields }

// NewResult returns a result, or the error of the first rule that the fields break.
func NewResult(fields ResultFields) (Result, error) {
	if err := fields.firstBrokenRule(); err != nil {
		return Result{}, err
	}
	if fields.Completion != Ambiguous {
		fields.UnresolvedSince = time.Time{}
	}
	return Result{fields}, nil
}

func (f *ResultFields) firstBrokenRule() error {
	confirmed, rejected, ambiguous := f.Completion == Confirmed, f.Completion == Rejected, f.Completion == Ambiguous
	evidence := f.Evidence
	switch {
	case !evidence.Valid(), !confirmed && !rejected && !ambiguous:
		return ErrUnknownValue
	case confirmed && !evidence.accepted:
		return ErrConfirmedNotAccepted
	case confirmed && evidence.level == LevelNone:
		return ErrConfirmedAtLevelNone
	case confirmed && !f.Position.Valid():
		return ErrConfirmedWithoutPosition
	case confirmed && f.Failure.Valid():
		return ErrConfirmedWithFailure
	case rejected && evidence.accepted:
		return ErrRejectedButAccepted
	case rejected && evidence.transmission == MayHaveBeenTransmitted:
		return ErrRejectedMaybeTransmitted
	case !confirmed && !f.Failure.Valid():
		return ErrMissingFailure
	case rejected && !evidence.provesAbsence(f.Failure):
		return ErrRejectedWithoutRefusal
	case ambiguous && evidence.provesAbsence(f.Failure):
		return ErrAmbiguousButAbsent
	case ambiguous && evidence.level != LevelNone:
		return ErrAmbiguousWithLevel
	case !confirmed && f.Position.Valid():
		return ErrUnconfirmedWithPosition
	case ambiguous && f.Failure.advice == RetryNewID:
		return ErrAmbiguousAdvisesNewID
	}
	return nil
}

// Valid is false for the zero value only.
func (r Result) Valid() bool { return r.fields.Completion != 0 }

// Completion says how the publish ended.
func (r Result) Completion() Completion { return r.fields.Completion }

// Evidence is what the completion was chosen from.
func (r Result) Evidence() Evidence { return r.fields.Evidence }

// MessageID is the id that was published.
func (r Result) MessageID() string { return r.fields.MessageID }

// Position is present for Confirmed only.
func (r Result) Position() (Position, bool) { return r.fields.Position, r.fields.Position.Valid() }

// Failure is present for Rejected and Ambiguous only.
func (r Result) Failure() (Failure, bool) { return r.fields.Failure, r.fields.Failure.Valid() }

// RememberedUntil is the time until which promises about the id last. It is zero if the topic was not reached.
func (r Result) RememberedUntil() time.Time { return r.fields.RememberedUntil }

// EvidenceRecorded is false if the evidence could not be made durable. The completion is true all the same.
func (r Result) EvidenceRecorded() bool { return r.fields.EvidenceRecorded }

// UnresolvedSince is, for Ambiguous, the time to send with a retry, a lookup or a resolve.
func (r Result) UnresolvedSince() time.Time { return r.fields.UnresolvedSince }
