package settlement

import (
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/waybill/waybill/publish"
)

// The limits of settling.
const (
	MaxBatch       = 1000
	MaxReasonBytes = 1024
	MaxDelay       = 7 * 24 * time.Hour
	MaxLease       = 12 * time.Hour
)

// Action is what to do with a delivery. The numbers are those of the protobuf API.
type Action uint8

const (
	// Ack says that the message was handled.
	Ack Action = iota + 1
	// Release asks for the message to be delivered again.
	Release
	// DeadLetter sets the message aside for an operator.
	DeadLetter
)

// Request settles one delivery.
type Request struct {
	Receipt string
	Action  Action
	// Delay holds a released message back. Nil means the subscription's backoff.
	Delay *time.Duration
	// Unprocessed says that the receiver never began on a released message, so the delivery does not count.
	Unprocessed bool
	// Reason says why a message is dead-lettered.
	Reason string
}

// Validate returns an error that names the first bad field. It does not judge the receipt.
func (r *Request) Validate() error {
	switch {
	case r.Action < Ack || r.Action > DeadLetter:
		return errors.New("action must be ACK, RELEASE or DEAD_LETTER")
	case r.Action != Release && (r.Delay != nil || r.Unprocessed):
		return errors.New("delay and unprocessed go with RELEASE only")
	case r.Delay != nil && (*r.Delay < 0 || *r.Delay > MaxDelay):
		return errors.New("delay must be between 0 and 7 days")
	case len(r.Reason) > MaxReasonBytes:
		return fmt.Errorf("reason has %d bytes; the limit is %d", len(r.Reason), MaxReasonBytes)
	case !utf8.ValidString(r.Reason):
		return errors.New("reason is not valid UTF-8")
	}
	return nil
}

// Extension renews one lease.
type Extension struct {
	Receipt string
	// Lease is counted from now. Zero means the subscription's lease.
	Lease time.Duration
}

// Validate returns an error if the lease is outside the limits.
func (e *Extension) Validate() error {
	if e.Lease < 0 || e.Lease > MaxLease {
		return errors.New("lease must be between 0 and 12 hours")
	}
	return nil
}

// Extended is the outcome of an Extension: a new end of the lease, or a failure.
type Extended struct {
	Until   time.Time
	Failure publish.Failure
}
