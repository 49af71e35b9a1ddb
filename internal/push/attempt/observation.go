// Package attempt holds what is known about one try at handing a message to an
// outside provider, and the pure functions that choose an outcome from it.
package attempt

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// Transmission says how far the message itself got.
type Transmission string

// The values of Transmission.
const (
	// NotSent is proof that the provider cannot have the message.
	NotSent Transmission = "not_sent"
	// Unanswered means that the message may have left, and no reply was read.
	Unanswered Transmission = "unanswered"
	// Answered means that the provider's reply to the message was read.
	Answered Transmission = "answered"
)

// Stage names a step that comes before the message is sent.
type Stage string

// The values of Stage.
const (
	StageToken     Stage = "token"
	StageGreeting  Stage = "greeting"
	StageAuth      Stage = "auth"
	StageSender    Stage = "sender"
	StageRecipient Stage = "recipient"
	StageData      Stage = "data"
)

// Observation is what was seen during one attempt, before anybody judged it.
// It holds no free text from the provider or the network, so it can be stored,
// logged and shown without leaking a secret or a contact point.
type Observation struct {
	// At is when the attempt ended.
	At           time.Time
	Transmission Transmission
	// Cause says why there is no reply to the message. It is empty if there is one.
	Cause Cause
	// Stage is the earlier step at which the attempt stopped, if it did.
	Stage Stage
	// Status is the HTTP status or SMTP reply code, of the message or of Stage.
	Status int
	// Code is the provider's own error code.
	Code string
	// Reference is the provider's id for an accepted message.
	Reference string
	// RetryAfter is the wait that the provider asked for. Zero is a valid hint; nil is none.
	RetryAfter *time.Duration
	// InvalidSince is when the provider found the contact point dead, if it says.
	// A registration made later than this is still good.
	InvalidSince time.Time
}

// Errors for observations that contradict themselves.
var (
	ErrUnknownTransmission = errors.New("attempt: unknown transmission")
	ErrCauseMismatch       = errors.New("attempt: an observation has a cause if and only if it has no answer")
)

// Unsent observes an attempt that stopped before the message could leave.
func Unsent(cause Cause, at time.Time) Observation {
	return Observation{At: at, Transmission: NotSent, Cause: cause}
}

// Unobserved stands in for the observation of an attempt whose intent is on
// record and whose sender never reported back.
func Unobserved(at time.Time) Observation {
	return Observation{At: at, Transmission: Unanswered, Cause: CauseUnobserved}
}

// Validate reports whether the observation is one that an attempt can yield.
func (o Observation) Validate() error {
	switch o.Transmission {
	case NotSent, Unanswered, Answered:
	default:
		return ErrUnknownTransmission
	}
	if (o.Cause == "") != (o.Transmission == Answered) {
		return ErrCauseMismatch
	}
	return nil
}

// String describes the observation for an operator.
func (o Observation) String() string {
	parts := []string{strings.ReplaceAll(string(o.Transmission), "_", " ")}
	if o.Cause != "" {
		parts = append(parts, o.Cause.Explain())
	}
	if o.Stage != "" {
		parts = append(parts, "stage "+string(o.Stage))
	}
	if o.Status != 0 {
		parts = append(parts, "status "+strconv.Itoa(o.Status))
	}
	if o.Code != "" {
		parts = append(parts, "code "+o.Code)
	}
	return strings.Join(parts, ", ")
}
