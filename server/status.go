package server

import (
	"context"
	"errors"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/replica"
	"github.com/waybill/waybill/publish"
)

// ErrorDomain is the domain of every ErrorInfo.
const ErrorDomain = "waybill"

// statusOf is the one place where an error becomes a status.
func statusOf(err error) error {
	if _, isStatus := status.FromError(err); isStatus {
		return err
	}
	reason := reasonOf(err)
	plain := status.New(codeOf(reason), err.Error())
	if errors.Is(err, context.Canceled) {
		return status.FromContextError(err).Err()
	}
	if errors.Is(err, context.DeadlineExceeded) {
		plain = status.New(codeOf(reason), "the broker did not answer in time")
	}
	if detailed, err := plain.WithDetails(&errdetails.ErrorInfo{Reason: string(reason), Domain: ErrorDomain}); err == nil {
		return detailed.Err()
	}
	return plain.Err()
}

func reasonOf(err error) problem.Reason {
	if found, ok := errors.AsType[*problem.Error](err); ok {
		return found.Reason
	}
	if errors.Is(err, convert.ErrZeroResult) {
		return problem.Internal
	}
	if outcome, ok := errors.AsType[*replica.Outcome](err); ok {
		switch outcome.Failure.Code() {
		case publish.CodeTopicNotFound:
			return problem.TopicNotFound
		case publish.CodeReceiptStale:
			return problem.SubscriptionNotFound
		case publish.CodeShuttingDown:
			return problem.ShuttingDown
		case publish.CodeOverloaded:
			return problem.LimitReached
		}
	}
	// Whatever else fails is the broker, or the way to it.
	return problem.BrokerUnavailable
}

func codeOf(reason problem.Reason) codes.Code {
	switch reason {
	case problem.InvalidArgument:
		return codes.InvalidArgument
	case problem.TopicNotFound, problem.SubscriptionNotFound, problem.MessageNotFound:
		return codes.NotFound
	case problem.AlreadyExists:
		return codes.AlreadyExists
	case problem.HoldsUnsettled, problem.NotScheduled, problem.TooLate, problem.WrongState:
		return codes.FailedPrecondition
	case problem.LimitReached, problem.RateLimited:
		return codes.ResourceExhausted
	case problem.BrokerUnavailable, problem.ShuttingDown, auth.IssuerUnavailable:
		return codes.Unavailable
	case problem.Unauthenticated:
		return codes.Unauthenticated
	case problem.PermissionDenied:
		return codes.PermissionDenied
	case problem.Internal:
	}
	return codes.Internal
}
