package client

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

// Targets for errors.Is.
var (
	// ErrRejected matches a publish or settlement that changed nothing and never will.
	ErrRejected = errors.New("waybill: REJECTED")
	// ErrAmbiguous matches a publish or settlement that may take effect, now or later, and an UNKNOWN finding.
	ErrAmbiguous = errors.New("waybill: AMBIGUOUS")
	// ErrNotFound matches a call about a topic, subscription or message that does not exist.
	ErrNotFound = errors.New("waybill: not found")
	// ErrAlreadyExists matches the creation of a topic or subscription whose name is taken.
	ErrAlreadyExists = errors.New("waybill: already exists")
	// ErrTokenInClear matches New's refusal to send a token beyond this machine without TLS.
	ErrTokenInClear = errors.New("the token would travel without TLS")
)

// PublishError is a publish that was not confirmed. It matches ErrRejected or ErrAmbiguous.
type PublishError struct {
	Result publish.Result
	cause  error
}

func (e *PublishError) Error() string {
	failure, _ := e.Result.Failure()
	return fmt.Sprintf("waybill: publish of %q is %s: %s", e.Result.MessageID(), e.Result.Completion(), failure)
}

// Is matches the completion.
func (e *PublishError) Is(target error) bool {
	return target == verdict(e.Result.Completion() == publish.Rejected)
}

// Unwrap gives the CallError of the last attempt, if that had no result.
func (e *PublishError) Unwrap() error { return e.cause }

// SettleError is a settlement that did not succeed. It matches ErrRejected or ErrAmbiguous.
type SettleError struct {
	Result settlement.Result
	cause  error
}

func (e *SettleError) Error() string {
	failure, _ := e.Result.Failure()
	return fmt.Sprintf("waybill: settlement is %s: %s", e.Result.Completion(), failure)
}

// Is matches the completion.
func (e *SettleError) Is(target error) bool {
	return target == verdict(e.Result.Completion() == settlement.Rejected)
}

// Unwrap gives the CallError of the last attempt, if that had no result.
func (e *SettleError) Unwrap() error { return e.cause }

func verdict(rejected bool) error {
	if rejected {
		return ErrRejected
	}
	return ErrAmbiguous
}

// UnknownError is a lookup or resolve whose finding is UNKNOWN. It matches ErrAmbiguous.
type UnknownError struct {
	Finding publish.Finding
	cause   error
}

func (e *UnknownError) Error() string {
	failure, _ := e.Finding.Failure()
	return fmt.Sprintf("waybill: whether %q is stored is UNKNOWN: %s", e.Finding.MessageID(), failure)
}

// Is matches ErrAmbiguous.
func (e *UnknownError) Is(target error) bool { return target == ErrAmbiguous }

// Unwrap gives the CallError of the last attempt, if that had no finding.
func (e *UnknownError) Unwrap() error { return e.cause }

// LeaseError is a lease that is not known to have been extended.
type LeaseError struct{ Failure publish.Failure }

func (e *LeaseError) Error() string { return "waybill: lease not extended: " + e.Failure.String() }

// BatchError counts the members of a batch that did not succeed. It matches ErrAmbiguous if any is in doubt, and
// ErrRejected only if every member was rejected, so that neither invites sending stored messages under new ids.
// errors.As finds the first ambiguous member's error, or else the first rejected one's.
type BatchError struct {
	Total, Rejected, Ambiguous int
	example                    error
}

func (e *BatchError) Error() string {
	return fmt.Sprintf("%v (of %d, %d REJECTED and %d AMBIGUOUS)", e.example, e.Total, e.Rejected, e.Ambiguous)
}

// Is matches what holds for the batch as a whole.
func (e *BatchError) Is(target error) bool {
	if target == ErrRejected {
		return e.Rejected == e.Total
	}
	return errors.Is(e.example, target)
}

// As looks into one member's error.
func (e *BatchError) As(target any) bool { return errors.As(e.example, target) }

// count takes in the error of one member, which is nil if it succeeded.
func (e *BatchError) count(err error) {
	e.Total++
	switch {
	case err == nil:
	case errors.Is(err, ErrAmbiguous):
		if e.Ambiguous++; e.Ambiguous == 1 {
			e.example = err
		}
	default:
		if e.Rejected++; e.example == nil {
			e.example = err
		}
	}
}

func (e *BatchError) orNil() error {
	if e.example == nil {
		return nil
	}
	return e
}

// CallError is a call that ended in a gRPC status other than OK. status.Code understands it.
type CallError struct {
	status     *status.Status
	departures int32
}

func newCallError(err error, departures int32) *CallError {
	ended, isStatus := status.FromError(err)
	if !isStatus {
		ended = status.FromContextError(err)
	}
	return &CallError{status: ended, departures: departures}
}

func (e *CallError) Error() string { return "waybill: " + e.status.Message() }

// Code is the gRPC status code.
func (e *CallError) Code() codes.Code { return e.status.Code() }

// Reason is the server's stable name for the cause. It is empty if the server gave none.
func (e *CallError) Reason() string {
	for _, detail := range e.status.Details() {
		if info, found := detail.(*errdetails.ErrorInfo); found {
			return info.GetReason()
		}
	}
	return ""
}

// Sent is false if the call never left this process, and so had no effect.
func (e *CallError) Sent() bool { return e.departures > 0 }

// GRPCStatus is the status, with its details.
func (e *CallError) GRPCStatus() *status.Status { return e.status }

var errorsByCode = map[codes.Code]error{
	codes.NotFound:         ErrNotFound,
	codes.AlreadyExists:    ErrAlreadyExists,
	codes.Canceled:         context.Canceled,
	codes.DeadlineExceeded: context.DeadlineExceeded,
}

// Unwrap gives ErrNotFound, ErrAlreadyExists or the context's error, where the code means that.
func (e *CallError) Unwrap() error { return errorsByCode[e.Code()] }

func (e *CallError) orNil() error {
	if e == nil {
		return nil
	}
	return e
}
