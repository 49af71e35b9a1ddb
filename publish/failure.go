package publish

import (
	"errors"
	"time"
)

// Origin says where a failure came from.
type Origin uint8

// The origins. Only OriginBrokerRefusal can prove that a transmitted message was not stored.
const (
	OriginLocal Origin = iota + 1
	OriginTransport
	OriginBrokerRefusal
	OriginBrokerOther
)

func (o Origin) String() string {
	return enumName(o, "LOCAL", "TRANSPORT", "BROKER_REFUSAL", "BROKER_OTHER")
}

// Advice says whether trying again can help.
type Advice uint8

// The kinds of advice.
const (
	RetryNever Advice = iota + 1
	RetrySameID
	RetryNewID
)

func (a Advice) String() string { return enumName(a, "NEVER", "SAME_ID", "NEW_ID") }

// Errors of NewFailure and WithRetryAfter.
var (
	ErrNoCode             = errors.New("failure: no code")
	ErrNegativeRetryAfter = errors.New("failure: negative retry-after")
)

// Failure says why something was not confirmed. The zero value stands for no failure.
type Failure struct {
	code          Code
	text          string
	origin        Origin
	advice        Advice
	hasRetryAfter bool
	retryAfter    time.Duration
}

// NewFailure builds any failure. Code.Failure is shorter for Waybill's own codes.
func NewFailure(code Code, text string, origin Origin, advice Advice) (Failure, error) {
	switch {
	case code == "":
		return Failure{}, ErrNoCode
	case origin < OriginLocal || origin > OriginBrokerOther || advice < RetryNever || advice > RetryNewID:
		return Failure{}, ErrUnknownValue
	}
	return Failure{code: code, text: text, origin: origin, advice: advice}, nil
}

// WithRetryAfter adds the least time to wait before trying again. On error it returns f as it was,
// so that a bad hint need never change a verdict.
func (f Failure) WithRetryAfter(wait time.Duration) (Failure, error) {
	switch {
	case !f.Valid():
		return f, ErrNoCode
	case wait < 0:
		return f, ErrNegativeRetryAfter
	}
	f.retryAfter, f.hasRetryAfter = wait, true
	return f, nil
}

// Valid is false for the zero value only.
func (f Failure) Valid() bool { return f.code != "" }

// Code is stable across versions.
func (f Failure) Code() Code { return f.code }

// Text is for people.
func (f Failure) Text() string { return f.text }

// Origin says where the failure came from.
func (f Failure) Origin() Origin { return f.origin }

// Advice says whether trying again can help.
func (f Failure) Advice() Advice { return f.advice }

// RetryAfter is the least time to wait before trying again, if one is known.
func (f Failure) RetryAfter() (time.Duration, bool) { return f.retryAfter, f.hasRetryAfter }

func (f Failure) String() string { return string(f.code) + ": " + f.text }
