package adapters

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/outbound"
)

type token struct {
	value   string
	renewAt time.Time
}

// tokenCache shares one bearer token between attempts, and renews it once for all of them.
type tokenCache struct {
	// issue returns a token, or the observation of the attempt that lacks one.
	issue    func(context.Context) (*token, attempt.Observation)
	current  atomic.Pointer[token]
	renewing chan struct{}
}

func newTokenCache(issue func(context.Context) (*token, attempt.Observation)) *tokenCache {
	return &tokenCache{issue: issue, renewing: make(chan struct{}, 1)}
}

func (c *tokenCache) get(ctx context.Context) (*token, attempt.Observation) {
	if t := c.fresh(); t != nil {
		return t, attempt.Observation{}
	}
	select {
	case c.renewing <- struct{}{}:
		defer func() { <-c.renewing }()
	case <-ctx.Done():
		return nil, attempt.Unsent(outbound.CauseOf(ctx, ctx.Err()), time.Now())
	}
	if t := c.fresh(); t != nil {
		return t, attempt.Observation{}
	}
	t, failure := c.issue(ctx)
	c.current.Store(t)
	return t, failure
}

func (c *tokenCache) fresh() *token {
	// The wall clock, as the provider's, goes on while the machine is suspended.
	if t := c.current.Load(); t != nil && time.Now().Round(0).Before(t.renewAt) {
		return t
	}
	return nil
}

// discard forgets a token that the provider refused, unless it has been renewed already.
func (c *tokenCache) discard(t *token) { c.current.CompareAndSwap(t, nil) }

// signed wraps the result of signing a token locally.
func signed(value string, err error, renewAfter time.Duration) (*token, attempt.Observation) {
	if err != nil {
		return nil, attempt.Unsent(attempt.CauseCredentials, time.Now())
	}
	return &token{value, time.Now().Add(renewAfter)}, attempt.Observation{}
}
