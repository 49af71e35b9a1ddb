package service

import (
	"context"
	"errors"
	"time"

	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/replica"
	"github.com/waybill/waybill/publish"
)

const (
	// defaultPatience is how long the broker is waited for when the caller has set no deadline.
	defaultPatience = 10 * time.Second
	maxPatience     = 29 * time.Second
	maxReserve      = 400 * time.Millisecond
)

// reserve is the time kept back from a deadline, to record evidence and get the answer to the caller.
func reserve(remaining time.Duration) time.Duration { return min(remaining/4, maxReserve) }

// AheadOfDeadline returns a context that ends early enough for the caller to get an answer and not a timeout.
func AheadOfDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	brokerDeadline, _ := deadlines(ctx, time.Now())
	return context.WithDeadline(ctx, brokerDeadline)
}

// deadlines returns when to stop waiting for the broker, and then for the journal.
func deadlines(ctx context.Context, now time.Time) (broker, journal time.Time) {
	remaining := defaultPatience
	if deadline, set := ctx.Deadline(); set {
		remaining = min(deadline.Sub(now), maxPatience)
	}
	end := now.Add(remaining)
	return end.Add(-reserve(remaining)), end.Add(-reserve(remaining) / 2)
}

// failureOf describes an error that kept a request from being queued.
func failureOf(err error) publish.Failure {
	if outcome, ok := errors.AsType[*replica.Outcome](err); ok && outcome.Failure.Origin() == publish.OriginLocal {
		return outcome.Failure
	}
	switch {
	case problem.InvalidArgument.Is(err):
		return publish.CodeInvalidArgument.Failure(err.Error())
	case problem.TopicNotFound.Is(err):
		return publish.CodeTopicNotFound.Failure(err.Error())
	case problem.SubscriptionNotFound.Is(err):
		return publish.CodeReceiptStale.Failure(err.Error())
	case problem.PermissionDenied.Is(err):
		return publish.CodePermissionDenied.Failure(err.Error())
	}
	return publish.CodeBrokerUnavailable.Failure(err.Error())
}
