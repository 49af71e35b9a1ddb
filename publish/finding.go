package publish

import (
	"errors"
	"time"
)

// Holding says whether the broker could be holding a message.
type Holding uint8

const (
	// Held means that the message is stored.
	Held Holding = iota + 1
	// Withdrawn means that it is not stored and never can be.
	Withdrawn
	// NotStoredYet means that it is not stored now, but a delayed attempt could still store it.
	NotStoredYet
	// Unknown means that the broker cannot answer, or that the topic may have forgotten the id.
	Unknown
)

func (h Holding) String() string {
	return enumName(h, "HELD", "WITHDRAWN", "NOT_STORED_YET", "UNKNOWN")
}

// Horizon bounds a topic's memory of ids.
type Horizon struct {
	// Before is the time before which ids may be forgotten. Zero if none ever was.
	Before time.Time
	// Margin allows for clocks that disagree.
	Margin time.Duration
}

// Remembers reports whether an id stored at or after since would still be known.
// A zero since stands for any time at all.
func (h Horizon) Remembers(since time.Time) bool {
	return h.Before.IsZero() || since.After(h.Before.Add(h.Margin))
}

// Errors of NewFinding.
var (
	ErrFindingPosition = errors.New("finding: a position belongs with HELD, and only there")
	ErrFindingFailure  = errors.New("finding: a failure belongs with UNKNOWN, and only there")
	ErrFindingLevel    = errors.New("finding: a level above NONE belongs with HELD and WITHDRAWN, and only there")
)

// FindingFields is the input of NewFinding. See Finding's methods for the meanings.
type FindingFields struct {
	Topic           string
	MessageID       string
	Holding         Holding
	Position        Position
	Level           Level
	Failure         Failure
	Horizon         time.Time
	RememberedUntil time.Time
}

// Finding is the answer of a lookup or a resolve.
type Finding struct{ fields FindingFields }

// NewFinding returns a finding, or an error if the fields contradict each other.
func NewFinding(fields FindingFields) (Finding, error) {
	switch holding := fields.Holding; {
	case holding < Held || holding > Unknown || !fields.Level.Valid():
		return Finding{}, ErrUnknownValue
	case fields.Position.Valid() != (holding == Held):
		return Finding{}, ErrFindingPosition
	case fields.Failure.Valid() != (holding == Unknown):
		return Finding{}, ErrFindingFailure
	case (fields.Level != LevelNone) != (holding == Held || holding == Withdrawn):
		return Finding{}, ErrFindingLevel
	}
	return Finding{fields}, nil
}

// Cell is what a topic was seen to hold for one id: a message, a tombstone or nothing.
type Cell struct {
	// Unread says why the topic could not be read, if so.
	Unread    Failure
	Position  Position
	Tombstone bool
	Level     Level
	// Horizon is the topic's: for a tombstone, as it stood when the tombstone was written.
	Horizon         Horizon
	RememberedUntil time.Time
}

// Conclude says what a cell proves about attempts that began at since. A zero since means that their
// time is not known. Absence is never claimed for a time that the topic may have forgotten.
func Conclude(topic, messageID string, cell Cell, since time.Time) Finding {
	fields := FindingFields{Topic: topic, MessageID: messageID, Level: LevelNone, Horizon: cell.Horizon.Before}
	switch {
	case cell.Unread.Valid():
		fields.Holding, fields.Failure = Unknown, cell.Unread
	case (cell.Position.Valid() || cell.Tombstone) && (!cell.Level.Valid() || cell.Level == LevelNone):
		fields.Holding, fields.Failure = Unknown, CodeInternal.Failure("the topic did not say how durably it holds the id")
	case cell.Position.Valid():
		fields.Holding, fields.Position = Held, cell.Position
		fields.Level, fields.RememberedUntil = cell.Level, cell.RememberedUntil
	case cell.Tombstone && cell.Horizon.Remembers(since):
		fields.Holding, fields.Level, fields.RememberedUntil = Withdrawn, cell.Level, cell.RememberedUntil
	case !cell.Tombstone && (since.IsZero() || cell.Horizon.Remembers(since)):
		fields.Holding = NotStoredYet
	default:
		fields.Holding, fields.Failure = Unknown, BeyondHorizon(cell.Horizon, since)
	}
	return Finding{fields}
}

// BeyondHorizon is the failure for an attempt that the topic may have forgotten.
func BeyondHorizon(horizon Horizon, since time.Time) Failure {
	text := "the topic may have forgotten ids stored before " + horizon.Before.Add(horizon.Margin).UTC().Format(time.RFC3339)
	if since.IsZero() {
		return CodeBeyondHorizon.Failure(text + ", and the time of the first attempt is not known: give unresolved_since")
	}
	return CodeBeyondHorizon.Failure(text + ", so an attempt of that time may have been stored and delivered")
}

// Valid is false for the zero value only.
func (f Finding) Valid() bool { return f.fields.Holding != 0 }

// Topic is the topic that was asked.
func (f Finding) Topic() string { return f.fields.Topic }

// MessageID is the id that was asked about.
func (f Finding) MessageID() string { return f.fields.MessageID }

// Holding is the answer.
func (f Finding) Holding() Holding { return f.fields.Holding }

// Position is present for Held only.
func (f Finding) Position() (Position, bool) { return f.fields.Position, f.fields.Position.Valid() }

// Level says how durable Held or Withdrawn is.
func (f Finding) Level() Level { return f.fields.Level }

// Failure is present for Unknown only.
func (f Finding) Failure() (Failure, bool) { return f.fields.Failure, f.fields.Failure.Valid() }

// Horizon is the time before which the topic may have forgotten ids. Zero if it never forgot any.
func (f Finding) Horizon() time.Time { return f.fields.Horizon }

// RememberedUntil is the time until which Held or Withdrawn holds at the least.
func (f Finding) RememberedUntil() time.Time { return f.fields.RememberedUntil }

// PastAttempt is a publish on record, with the result that it got.
type PastAttempt struct {
	Topic    string
	Result   Result
	At       time.Time
	Producer string
	// Instance recorded the attempt. It is empty for the one that stored the message.
	Instance string
}
