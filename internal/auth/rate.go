package auth

import (
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/waybill/waybill/publish"
)

// maxBuckets bounds the callers whose rate is tracked. The one that has been quiet for longest is forgotten.
const maxBuckets = 100_000

// allowance is one RateLimit, with a token bucket for each caller's name.
type allowance struct {
	callers     []string
	rate, burst float64

	mu      sync.Mutex
	buckets *simplelru.LRU[string, *bucket]
}

type bucket struct {
	balance float64
	at      time.Time
}

func newAllowance(limit RateLimit) *allowance {
	a := &allowance{callers: limit.Callers, rate: limit.MessagesPerSecond, burst: float64(limit.Burst)}
	if limit.Burst == 0 {
		a.burst = math.Ceil(a.rate)
	}
	a.buckets, _ = simplelru.NewLRU[string, *bucket](maxBuckets, nil) // Fails only for a size below 1.
	return a
}

// take returns zero, or how long to wait. A batch of any size passes as soon as one message would, and leaves a debt:
// if it had to wait for its full price, it could exceed the burst, or be overtaken by small ones for ever.
func (a *allowance) take(name string, messages int, now time.Time) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	b, found := a.buckets.Get(name)
	if !found {
		b = &bucket{a.burst, now}
		a.buckets.Add(name, b)
	}
	if now.After(b.at) {
		b.balance, b.at = min(a.burst, b.balance+now.Sub(b.at).Seconds()*a.rate), now
	}
	if b.balance < 1 {
		return time.Duration((1-b.balance)/a.rate*float64(time.Second)).Truncate(time.Millisecond) + time.Millisecond
	}
	b.balance -= float64(messages)
	return 0
}

// Admit counts messages against the caller's rate limit, or returns why they are refused. A refusal costs nothing.
func (c *Caller) Admit(messages int) (refusal publish.Failure) {
	if c.allowance == nil {
		return refusal
	}
	if wait := c.allowance.take(c.name, messages, time.Now()); wait > 0 {
		text := fmt.Sprintf("the caller is over its limit of %g messages a second", c.allowance.rate)
		refusal, _ = publish.CodeRateLimited.Failure(text).WithRetryAfter(wait) // The wait is positive.
	}
	return refusal
}
