package dispatch

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/waybill/waybill/internal/push/adapters"
	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/health"
	"github.com/waybill/waybill/publish"
)

const (
	// reconsiderAfter bounds how long a pump waits on a provider that its subscription may no longer name,
	// and how long an intent waits for a slot.
	reconsiderAfter = time.Second
	// A provider that answers within briskWithin would stand idle while intents are stored. It gets up to
	// aheadFactor times its concurrency stored ahead of its slots, at the price of more doubt after a crash.
	briskWithin = 20 * time.Millisecond
	aheadFactor = 4
)

// pump begins one source's attempts on one provider, as fast as the provider's gate allows. It asks the
// log for whichever delivery is next, so that instances never contend for the same one.
type pump struct {
	source *source
	// lane is the provider's name, or empty for that of the subscription.
	lane string
	wake chan struct{}
	// jobs is read by the workers that are idle.
	jobs chan job

	mu sync.Mutex
	// offered is how many attempts could begin after the last round, and asking how many claims await a round.
	offered, asking int
	// ahead is how many claims have no slot yet. brisk says that the last attempt was quick and sound.
	ahead int
	brisk bool
}

func newPump(s *source, lane string) *pump {
	return &pump{source: s, lane: lane, wake: make(chan struct{}, 1), jobs: make(chan job)}
}

func (p *pump) offer(count int) { p.change(func() { p.offered = count }) }

func (p *pump) change(edit func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if edit(); p.offered > p.asking {
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
}

func (p *pump) run() {
	defer close(p.jobs)
	ctx := p.source.beginning
	for warned := false; ctx.Err() == nil; {
		select {
		case <-ctx.Done():
			return
		case <-p.wake:
		}
		provider, err := p.provider()
		if err != nil && !warned {
			p.source.dispatcher.options.Logger.Warn("this instance cannot push a subscription's messages; they wait", "subscription", p.source.name, "error", err)
		}
		if warned = err != nil; warned {
			continue
		}
		if p.claimAhead(provider) {
			continue
		}
		if permit := p.acquire(ctx, provider); permit != nil {
			p.change(func() { p.asking++ })
			p.start(job{provider, permit})
		} else {
			p.change(func() {})
		}
	}
}

// job is an attempt to be made. It has no permit if it is claimed ahead.
type job struct {
	provider *adapters.Provider
	permit   *health.Permit
}

// start prefers an idle worker, whose stack has grown already.
func (p *pump) start(first job) {
	select {
	case p.jobs <- first:
	default:
		p.source.dispatcher.working.Go(func() {
			for next, more := first, true; more; next, more = <-p.jobs {
				p.attempt(next.provider, next.permit)
			}
		})
	}
}

// claimAhead begins as many claims as may wait for a slot, and reports whether the provider is one that takes such.
func (p *pump) claimAhead(provider *adapters.Provider) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.brisk || provider.Limits.Rate > 0 || provider.Limits.Concurrency == 1 {
		return false
	}
	for ; p.asking < p.offered && p.ahead < aheadFactor*provider.Limits.Concurrency; p.asking, p.ahead = p.asking+1, p.ahead+1 {
		p.start(job{provider: provider})
	}
	return true
}

func (p *pump) provider() (*adapters.Provider, error) {
	providers, name := p.source.dispatcher.options.Providers, p.lane
	if name == "" {
		name = p.source.sub.Definition().GetPushProvider()
		if err := providers.CheckTarget(name); err != nil {
			return nil, err
		}
	}
	provider, _ := providers.Lookup(name)
	return provider, nil
}

func (p *pump) acquire(ctx context.Context, provider *adapters.Provider) *health.Permit {
	permit, err := p.source.enter(ctx, provider)
	if open, isOpen := errors.AsType[*health.OpenError](err); isOpen {
		sleep(ctx, min(time.Until(open.Until), reconsiderAfter))
	}
	return permit
}

// enter lets a topic's messages wait out an open circuit, since they have nowhere else to go. A
// notification meets the circuit later, as an attempt, so that it can fall back.
func (s *source) enter(ctx context.Context, provider *adapters.Provider) (*health.Permit, error) {
	if s.notifications {
		return provider.Gate.Reserve(ctx)
	}
	return provider.Gate.Acquire(ctx, "")
}

// claim makes an intent durable, and returns it with its permit. Either may be nil.
func (p *pump) claim(provider *adapters.Provider, permit *health.Permit) (*claim, *health.Permit) {
	s, ahead := p.source, permit == nil
	c := &claim{nonce: rand.Uint64() | 1, lane: p.lane, provider: provider}
	granted := s.submit(s.dispatcher.recording, false, func(r *round) { r.begin(c) }).Decided
	p.change(func() {
		// After a failure the pump rests until a round commits.
		if p.asking--; !granted {
			p.offered = 0
		}
	})
	// A request that was not granted may still be running.
	var intent *claim
	if granted && c.delivery != nil {
		intent = c
	}
	if ahead && intent != nil {
		ctx, cancel := context.WithTimeout(s.beginning, reconsiderAfter)
		permit, _ = s.enter(ctx, provider)
		cancel()
	}
	if ahead {
		p.change(func() { p.ahead, p.brisk = p.ahead-1, p.brisk && (intent == nil || permit != nil) })
	}
	return intent, permit
}

// attempt makes the intent durable, sends, and makes what it saw durable. Without a permit it gets one after the intent.
func (p *pump) attempt(provider *adapters.Provider, permit *health.Permit) {
	s, options := p.source, &p.source.dispatcher.options
	c, permit := p.claim(provider, permit)
	began := time.Now()
	if c == nil || permit == nil || s.tooLate(c.at, began) {
		if permit != nil {
			permit.Release()
		}
		if c != nil {
			s.record(c, provider.Judge(attempt.Unsent(attempt.CauseCanceled, began)), true)
		}
		return
	}
	outcome := provider.Judge(s.send(c, permit))
	took := time.Since(began)
	permit.Done(outcome)
	p.change(func() { p.brisk = took < briskWithin && outcome.Completion() == attempt.Accepted })
	if options.Attempted != nil {
		options.Attempted(provider.Name, outcome, took)
	}
	// An attempt that a shutdown or the expiry stopped before it sent anything is not the receiver's refusal.
	seen := outcome.Observation()
	s.record(c, outcome, seen.Transmission == attempt.NotSent && (seen.Cause == attempt.CauseCanceled || seen.Cause == attempt.CauseExpired))
}

// tooLate reports whether an attempt that began now could outlast its lease. It asks both clocks, because
// the monotonic one stands still while a machine is suspended, and the other can be set back.
func (s *source) tooLate(intended, now time.Time) bool {
	window := s.dispatcher.options.Providers.LeaseMargin / 2
	return intended.IsZero() || now.Sub(intended) > window || now.Round(0).Sub(intended) > window
}

func (s *source) send(c *claim, permit *health.Permit) attempt.Observation {
	request := s.request(c)
	if s.notifications {
		if open, isOpen := errors.AsType[*health.OpenError](permit.Admit(c.provider.Destination(request.Address))); isOpen {
			return open.Observation(time.Now())
		}
	}
	ctx, cancel := context.WithDeadline(s.dispatcher.sending, c.at.Add(c.provider.Capabilities().Timeout+s.dispatcher.options.Providers.LeaseMargin/2))
	defer cancel()
	return c.provider.Send(ctx, request)
}

// record keeps trying, since a definite outcome that comes late still ends a doubt.
func (s *source) record(c *claim, outcome attempt.Outcome, uncounted bool) {
	ctx, key := s.dispatcher.recording, c.delivery.Key
	disables := !s.notifications && outcome.Category() == attempt.InvalidContact
	for {
		disabled := false
		ending := s.submit(ctx, false, func(r *round) {
			r.conclude(key, c.nonce, outcome, uncounted || disables)
			disabled = disables && r.disable()
		})
		if ending.Decided && disabled {
			s.dispatcher.options.Logger.Warn("the endpoint answered 410 Gone, so the subscription is paused and its messages wait", "subscription", s.name)
		}
		closed := ending.Failure.Code() == publish.CodeReceiptStale || ending.Failure.Code() == publish.CodeShuttingDown
		if ending.Decided || closed || !sleep(ctx, retryPause) {
			return
		}
	}
}
