// Package settlement defines what settling a delivery can end in, and chooses that ending.
//
// It is pure: it knows no broker, transport, clock or disk. A Result exists only through a constructor
// that refuses contradictions, and its zero value is invalid.
package settlement

import (
	"errors"

	"github.com/waybill/waybill/publish"
)

// Completion says how a settlement ended. The numbers are those of the protobuf API.
type Completion uint8

const (
	// Settled means that the broker durably confirmed it, and no new delivery of the message begins.
	Settled Completion = iota + 1
	// Released means that the message was given back and can be delivered again.
	Released
	// Rejected means that the request changed nothing.
	Rejected
	// Ambiguous means that the request may take effect, now or later. Repeating it is safe.
	Ambiguous
)

func (c Completion) String() string {
	if c < Settled || c > Ambiguous {
		return "UNSPECIFIED"
	}
	return [...]string{"SETTLED", "RELEASED", "REJECTED", "AMBIGUOUS"}[c-1]
}

// The illegal combinations, in the order in which NewResult checks them.
var (
	ErrSettledNotConfirmed  = errors.New("settlement: SETTLED that the broker did not confirm")
	ErrSettledRedeliverable = errors.New("settlement: SETTLED with redelivery possible")
	ErrRedeliveryRuledOut   = errors.New("settlement: RELEASED or AMBIGUOUS with redelivery impossible")
	ErrAmbiguousConfirmed   = errors.New("settlement: AMBIGUOUS that the broker confirmed")
	ErrSuccessWithFailure   = errors.New("settlement: SETTLED or RELEASED with a failure")
	ErrMissingFailure       = errors.New("settlement: REJECTED or AMBIGUOUS without a failure")
)

// ResultFields is the input of NewResult. See Result's methods for the meanings.
type ResultFields struct {
	Completion         Completion
	BrokerConfirmed    bool
	RedeliveryPossible bool
	Level              publish.Level
	Failure            publish.Failure
}

// Result is the outcome of settling one delivery.
type Result struct{ fields ResultFields }

// NewResult returns a result, or the error of the first rule that the fields break.
// An unspecified or unknown enum value gives publish.ErrUnknownValue.
func NewResult(fields ResultFields) (Result, error) {
	completion := fields.Completion
	succeeded := completion == Settled || completion == Released
	switch {
	case completion < Settled || completion > Ambiguous || !fields.Level.Valid():
		return Result{}, publish.ErrUnknownValue
	case completion == Settled && !fields.BrokerConfirmed:
		return Result{}, ErrSettledNotConfirmed
	case completion == Settled && fields.RedeliveryPossible:
		return Result{}, ErrSettledRedeliverable
	case (completion == Released || completion == Ambiguous) && !fields.RedeliveryPossible:
		return Result{}, ErrRedeliveryRuledOut
	case completion == Ambiguous && fields.BrokerConfirmed:
		return Result{}, ErrAmbiguousConfirmed
	case succeeded && fields.Failure.Valid():
		return Result{}, ErrSuccessWithFailure
	case !succeeded && !fields.Failure.Valid():
		return Result{}, ErrMissingFailure
	}
	return Result{fields}, nil
}

// Valid is false for the zero value only.
func (r Result) Valid() bool { return r.fields.Completion != 0 }

// Completion says how the settlement ended.
func (r Result) Completion() Completion { return r.fields.Completion }

// BrokerConfirmed reports whether the broker holds the settlement.
func (r Result) BrokerConfirmed() bool { return r.fields.BrokerConfirmed }

// RedeliveryPossible is false only if the message is known to be settled on this subscription.
func (r Result) RedeliveryPossible() bool { return r.fields.RedeliveryPossible }

// Level says how durably the broker holds the settlement.
func (r Result) Level() publish.Level { return r.fields.Level }

// Failure is present for Rejected and Ambiguous only.
func (r Result) Failure() (publish.Failure, bool) { return r.fields.Failure, r.fields.Failure.Valid() }
