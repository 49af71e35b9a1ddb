// Package health limits the attempts made on each provider and tracks how they went.
package health

import (
	"context"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/waybill/waybill/internal/push/attempt"
)

// maxBreakers bounds how many failing destinations of one provider are remembered.
const maxBreakers = 1024

// Limits bounds what one instance asks of one provider.
type Limits struct {
	// Concurrency is how many attempts may be under way.
	Concurrency int
	// Rate is attempts a second, evenly spaced. Zero means no limit.
	Rate float64
	// BreakerFailures is how many failures in a row open the circuit.
	BreakerFailures int
	// BreakerCooldown is how long the circuit first stays open. Each failed probe doubles it.
	BreakerCooldown time.Duration
}

// OpenError is returned while a circuit is open.
type OpenError struct {
	// Until is when it is worth asking again.
	Until time.Time
}

func (*OpenError) Error() string { return attempt.CauseCircuitOpen.Explain() }

// Observation turns the refusal into an attempt that sent nothing, which lets a
// delivery use up its attempts on a dead provider and fall back.
func (e *OpenError) Observation(now time.Time) attempt.Observation {
	o := attempt.Unsent(attempt.CauseCircuitOpen, now)
	o.RetryAfter = new(max(0, e.Until.Sub(now)))
	return o
}

// Gate admits attempts to one provider. Gates share nothing, so a slow provider
// holds up only those who wait at its own.
type Gate struct {
	limits Limits
	slots  chan struct{}
	pace   *rate.Limiter // nil without a rate limit

	mu       sync.Mutex
	breakers map[string]*breaker // failing destinations only
	totals   Totals
}

// NewGate returns a gate with a closed circuit.
func NewGate(l Limits) *Gate {
	g := &Gate{limits: l, slots: make(chan struct{}, l.Concurrency), breakers: map[string]*breaker{}}
	if l.Rate > 0 {
		// A burst of 10 ms makes up for timers that fire late at high rates.
		g.pace = rate.NewLimiter(rate.Limit(l.Rate), int(math.Ceil(l.Rate/100)))
	}
	return g
}

// Acquire waits for a free slot and for the rate limit, then admits one attempt
// on the destination (see provider.Adapter). It returns an *OpenError without
// waiting if the circuit is open. Call it before recording the intent to send,
// so that waiting here uses up no lease.
func (g *Gate) Acquire(ctx context.Context, destination string) (*Permit, error) {
	if _, err := g.admit(destination, false); err != nil {
		return nil, err
	}
	permit, err := g.Reserve(ctx)
	if err != nil {
		return nil, err
	}
	if err := permit.Admit(destination); err != nil {
		permit.Release()
		return nil, err
	}
	return permit, nil
}

// Reserve is the first half of Acquire, for a caller that learns the destination only once it has a slot.
func (g *Gate) Reserve(ctx context.Context) (*Permit, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case g.slots <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if g.pace != nil {
		if err := g.pace.Wait(ctx); err != nil {
			<-g.slots
			return nil, err
		}
	}
	return &Permit{gate: g}, nil
}

// Admit is the second half of Acquire. The permit keeps its slot after an *OpenError.
func (p *Permit) Admit(destination string) (err error) {
	p.destination = destination
	p.probe, err = p.gate.admit(destination, true)
	return err
}

// admit checks the circuit. With claim, it returns the breaker whose one probe this attempt now is, if any.
func (g *Gate) admit(destination string, claim bool) (probe *breaker, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if b := g.breakers[destination]; b != nil && b.open() {
		if until, refused := b.refusal(time.Now(), g.limits); refused {
			return nil, &OpenError{Until: until}
		}
		if claim {
			b.probing, probe = true, b
		}
	}
	return probe, nil
}

// Permit is the right to make one attempt. Its first Done or Release ends it
// and later calls do nothing, so Release can be deferred. It is for one goroutine.
type Permit struct {
	gate        *Gate
	destination string
	probe       *breaker
	ended       bool
}

// Done counts the attempt's outcome and frees its slot.
func (p *Permit) Done(outcome attempt.Outcome) {
	if p.ended {
		return
	}
	p.ended = true
	g := p.gate
	g.mu.Lock()
	if p.probe != nil {
		p.probe.probing = false
	}
	if !outcome.IsZero() {
		g.totals.add(outcome)
		g.learn(p, outcome)
	}
	g.mu.Unlock()
	<-g.slots
}

// Release frees the slot of an attempt that was not made.
func (p *Permit) Release() { p.Done(attempt.Outcome{}) }

// learn updates the circuit. An attempt that failed locally says nothing about the provider.
func (g *Gate) learn(p *Permit, outcome attempt.Outcome) {
	b := g.breakers[p.destination]
	probe := b != nil && b == p.probe
	switch {
	case outcome.ProviderAtFault():
		if b == nil {
			b = g.addBreaker(p.destination)
		}
		b.fail(time.Now(), g.limits, probe)
	case outcome.Observation().Status == 0 || b == nil:
	case probe || !b.open(): // A straggler from before the circuit opened does not close it.
		delete(g.breakers, p.destination)
	}
}

func (g *Gate) addBreaker(destination string) *breaker {
	if len(g.breakers) >= maxBreakers {
		for arbitrary := range g.breakers {
			delete(g.breakers, arbitrary)
			break
		}
	}
	b := new(breaker)
	g.breakers[destination] = b
	return b
}
