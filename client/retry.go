package client

import (
	"context"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"

	"github.com/waybill/waybill/publish"
)

// Retry says how often and how soon a call is tried again. A publish is always retried with the same id.
type Retry struct {
	// MaxAttempts counts the first attempt too, so 1 turns retries off. Default: as many as the timeout allows.
	MaxAttempts int
	// Backoff is the wait before the first retry. It doubles each time, and jitter takes off up to half. A longer
	// retry-after from the server wins. Default: 50 ms.
	Backoff time.Duration
	// MaxBackoff is the longest wait. Default: 2 s, or Backoff if that is longer.
	MaxBackoff time.Duration
}

// shortestAttempt is the least time that a retry needs. One that the deadline cut short would turn REJECTED into AMBIGUOUS.
const shortestAttempt = 250 * time.Millisecond

func (r Retry) withDefaults() Retry {
	r.Backoff = positiveOr(r.Backoff, 50*time.Millisecond)
	r.MaxBackoff = max(positiveOr(r.MaxBackoff, 2*time.Second), r.Backoff)
	return r
}

func positiveOr[Number int | time.Duration](value, fallback Number) Number {
	if value > 0 {
		return value
	}
	return fallback
}

// backoff is the wait after that many failed attempts.
func (r Retry) backoff(attempts int) time.Duration {
	wait := r.Backoff
	for ; attempts > 1 && wait < r.MaxBackoff; attempts-- {
		wait *= 2
	}
	wait = min(wait, r.MaxBackoff)
	return wait - rand.N(wait/2+1)
}

func (r Retry) exhausted(attempts int) bool { return r.MaxAttempts > 0 && attempts >= r.MaxAttempts }

// retryPlan gathers, from the failures of one attempt, whether another can help and how soon.
type retryPlan struct {
	wanted bool
	after  time.Duration
}

// consider reports whether the failure is worth a retry.
func (p *retryPlan) consider(failure publish.Failure) bool {
	if failure.Advice() != publish.RetrySameID {
		return false
	}
	after, _ := failure.RetryAfter()
	p.wanted, p.after = true, max(p.after, after)
	return true
}

// persist runs try until it wants no retry, or attempts or time run out.
func (c *Client) persist(ctx context.Context, try func(plan *retryPlan)) {
	for attempts := 1; ; attempts++ {
		var plan retryPlan
		if try(&plan); !c.awaitRetry(ctx, attempts, plan) {
			return
		}
	}
}

func (c *Client) awaitRetry(ctx context.Context, attempts int, plan retryPlan) bool {
	if !plan.wanted || c.retry.exhausted(attempts) || c.closed() {
		return false
	}
	wait := max(c.retry.backoff(attempts), plan.after)
	if deadline, set := ctx.Deadline(); set && time.Until(deadline)-shortestAttempt < wait {
		return false
	}
	return sleep(ctx, wait)
}

func (c *Client) closed() bool { return c.conn.GetState() == connectivity.Shutdown }

// sleep reports whether the whole wait passed before ctx ended.
func sleep(ctx context.Context, wait time.Duration) bool {
	select {
	case <-time.After(wait):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// repetition says whether a call may be made again after the server may have acted on it.
type repetition bool

const (
	repeatable repetition = true
	onlyOnce   repetition = false
)

// call makes a call whose failures travel in its status, and retries while the server is unavailable.
func call[Request, Response any](ctx context.Context, c *Client, repeat repetition, method rpc[Request, Response], request Request) (Response, error) {
	ctx, cancel := c.bound(ctx, 0)
	defer cancel()
	var response Response
	var failed *CallError
	var departures int32
	c.persist(ctx, func(plan *retryPlan) {
		if response, failed = attempt(ctx, method, request); failed != nil {
			plan.wanted = failed.Code() == codes.Unavailable && (repeat == repeatable || !failed.Sent())
			departures += failed.departures
			failed.departures = departures
		}
	})
	return response, failed.orNil()
}
