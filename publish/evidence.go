// Package publish defines what a publish can end in, and chooses that ending from evidence.
//
// It is pure: it knows no broker, transport, clock or disk. Results exist only through constructors
// that refuse contradictions, and their zero values are invalid.
package publish

import "errors"

// Transmission says whether an attempt reached the broker.
type Transmission uint8

// The numbers of this package's enums are those of the protobuf API.
const (
	NotTransmitted Transmission = iota + 1
	MayHaveBeenTransmitted
	Transmitted
)

func (t Transmission) String() string {
	return enumName(t, "NOT_TRANSMITTED", "MAY_HAVE_BEEN_TRANSMITTED", "TRANSMITTED")
}

// Level says how durably the broker holds a write.
type Level uint8

// The confirmation levels.
const (
	LevelNone Level = iota + 1
	LevelStored
	LevelSynced
	LevelReplicated
	LevelReplicatedSynced
)

// Valid reports whether l is one of the levels.
func (l Level) Valid() bool { return l >= LevelNone && l <= LevelReplicatedSynced }

func (l Level) String() string {
	return enumName(l, "NONE", "STORED", "SYNCED", "REPLICATED", "REPLICATED_SYNCED")
}

func enumName[E ~uint8](value E, names ...string) string {
	if value == 0 || int(value) > len(names) {
		return "UNSPECIFIED"
	}
	return names[value-1]
}

// Errors of NewEvidence. ErrUnknownValue is also returned by the other constructors.
var (
	ErrUnknownValue           = errors.New("unspecified or unknown value")
	ErrAcceptedNotTransmitted = errors.New("evidence: accepted but not transmitted")
	ErrLevelNotAccepted       = errors.New("evidence: a confirmation level but not accepted")
	ErrTransmittedNotQueued   = errors.New("evidence: possibly transmitted but never queued")
)

// Evidence is what was observed, over all known attempts with one id.
type Evidence struct {
	queued       bool
	transmission Transmission
	accepted     bool
	level        Level
}

// NewEvidence returns one of the nine possible values, or an error.
func NewEvidence(queuedLocally bool, transmission Transmission, brokerAccepted bool, level Level) (Evidence, error) {
	switch {
	case transmission < NotTransmitted || transmission > Transmitted || !level.Valid():
		return Evidence{}, ErrUnknownValue
	case brokerAccepted && transmission != Transmitted:
		return Evidence{}, ErrAcceptedNotTransmitted
	case level != LevelNone && !brokerAccepted:
		return Evidence{}, ErrLevelNotAccepted
	case transmission != NotTransmitted && !queuedLocally:
		return Evidence{}, ErrTransmittedNotQueued
	}
	return Evidence{queuedLocally, transmission, brokerAccepted, level}, nil
}

// Valid is false for the zero value only.
func (e Evidence) Valid() bool { return e.transmission != 0 }

// QueuedLocally reports whether the message entered a queue to the broker.
func (e Evidence) QueuedLocally() bool { return e.queued }

// Transmission says whether an attempt reached the broker.
func (e Evidence) Transmission() Transmission { return e.transmission }

// BrokerAccepted reports whether the broker took the message.
func (e Evidence) BrokerAccepted() bool { return e.accepted }

// Level says how durably the broker holds the message.
func (e Evidence) Level() Level { return e.level }

// provesAbsence reports whether nothing was stored and nothing can be.
func (e Evidence) provesAbsence(failure Failure) bool {
	refused := e.transmission == Transmitted && !e.accepted && failure.origin == OriginBrokerRefusal
	return e.transmission == NotTransmitted || refused
}
