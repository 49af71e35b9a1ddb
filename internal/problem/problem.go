// Package problem holds the errors that a caller is meant to read, each with a stable reason.
package problem

import (
	"errors"
	"fmt"
)

// Reason is the stable name of a cause. The server maps each to a status code.
type Reason string

// The reasons.
const (
	InvalidArgument      Reason = "INVALID_ARGUMENT"
	TopicNotFound        Reason = "TOPIC_NOT_FOUND"
	SubscriptionNotFound Reason = "SUBSCRIPTION_NOT_FOUND"
	MessageNotFound      Reason = "MESSAGE_NOT_FOUND"
	AlreadyExists        Reason = "ALREADY_EXISTS"
	HoldsUnsettled       Reason = "HOLDS_UNSETTLED"
	NotScheduled         Reason = "NOT_SCHEDULED"
	TooLate              Reason = "TOO_LATE"
	WrongState           Reason = "WRONG_STATE"
	LimitReached         Reason = "LIMIT_REACHED"
	BrokerUnavailable    Reason = "BROKER_UNAVAILABLE"
	ShuttingDown         Reason = "SHUTTING_DOWN"
	Unauthenticated      Reason = "UNAUTHENTICATED"
	PermissionDenied     Reason = "PERMISSION_DENIED"
	RateLimited          Reason = "RATE_LIMITED"
	Internal             Reason = "INTERNAL"
)

// Error is a problem with a request. Its text names the cause, and never holds a payload or a secret.
type Error struct {
	Reason Reason
	Text   string
}

func (e *Error) Error() string { return e.Text }

// Errorf returns an error with this reason.
func (r Reason) Errorf(format string, args ...any) error {
	return &Error{Reason: r, Text: fmt.Sprintf(format, args...)}
}

// Is reports whether err has this reason.
func (r Reason) Is(err error) bool {
	found, ok := errors.AsType[*Error](err)
	return ok && found.Reason == r
}
