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

// reconsiderAfter bounds how long a pump waits on a provider that its subscription may no longer name.
const reconsiderAfter = time.Second

// pump begins one source's attempts on one provider, as fast as the provider's gate allows. It takes a
// slot first and asks the log for a delivery after, so that instances never contend for the same one.
type pump struct {
	source *source
	// lane is the provider's name, or empty for that of the subscription.
	lane string
	wake chan struct{}

	mu sync.Mutex
	// offered is how many attempts could begin after the last round, and asking how many claims await a round.
	offered, asking int
}

func newPump(s *source, lane string) *pump {
	return &pump{source: s, lane: lane, wake: make(chan struct{}, 1)}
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
	ctx := p.source.beginning
	for warned := false; ; {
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
		permit := p.acquire(ctx, provider)
		if permit == nil || ctx.Err() != nil {
			p.abandon(permit)
			continue
		}
		p.change(func() { p.asking++ })
		p.source.dispatcher.working.Go(func() { p.attempt(provider, permit) })
	}
}

func (p *pump) abandon(permit *health.Permit) {
	if permit != nil {
		permit.Release()
	}
	p.change(func() {})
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

// acquire lets a topic's messages wait out an open circuit, since they have nowhere else to go. A
// notification meets the circuit later, as an attempt, so that it can fall back.
func (p *pump) acquire(ctx context.Context, provider *adapters.Provider) *health.Permit {
	if p.source.notifications {
		permit, _ := provider.Gate.Reserve(ctx)
		return permit
	}
	permit, err := provider.Gate.Acquire(ctx, "")
	if open, isOpen := errors.AsType[*health.OpenError](err); isOpen {
		sleep(ctx, min(time.Until(open.Until), reconsiderAfter))
	}
	return permit
}

// attempt makes the intent durable, sends, and makes what it saw durable.
func (p *pump) attempt(provider *adapters.Provider, permit *health.Permit) {
	defer permit.Release()
	s, options := p.source, &p.source.dispatcher.options
	c := &claim{nonce: rand.Uint64() | 1, lane: p.lane, provider: provider}
	granted := s.submit(s.dispatcher.recording, false, func(r *round) { r.begin(c) }).Decided
	p.change(func() {
		// After a failure the pump rests until a round commits.
		if p.asking--; !granted {
			p.offered = 0
		}
	})
	if !granted || c.delivery == nil {
		return
	}
	began := time.Now()
	if s.tooLate(c.at, began) {
		permit.Release()
		s.record(c, provider.Judge(attempt.Unsent(attempt.CauseCanceled, began)), true)
		return
	}
	outcome := provider.Judge(s.send(c, permit))
	permit.Done(outcome)
	if options.Attempted != nil {
		options.Attempted(provider.Name, outcome, time.Since(began))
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
