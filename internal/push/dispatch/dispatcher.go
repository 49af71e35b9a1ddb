// Package dispatch pushes messages and notifications to providers.
//
// Each subscription that pushes has a source, which rides on the subscription's log. An attempt begins
// when a record with its intent commits, so the log's compare-and-set lets only one instance send it, and
// one record holds both what was observed and what follows from it.
package dispatch

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/push/adapters"
	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/service"
	"github.com/waybill/waybill/internal/subscription"
)

const (
	retryPause = 100 * time.Millisecond
	// recordPatience is how long a shutdown waits for the broker to store the last outcomes.
	recordPatience = 5 * time.Second
)

// Limits lets a test reach limits that are otherwise too far off. A zero field means the constant of its name.
type Limits struct {
	MaxUnfinished           int
	MissingProviderPatience time.Duration
}

// Options configures a Dispatcher.
type Options struct {
	Providers *adapters.Registry
	Logger    *slog.Logger
	Limits    Limits
	// Attempted hears of each attempt, for metrics. It may be nil.
	Attempted func(provider string, outcome attempt.Outcome, took time.Duration)
}

// phase is a part of the dispatcher's work that a shutdown ends.
type phase struct {
	context.Context
	end context.CancelFunc
}

func newPhase(parent context.Context) phase {
	ctx, end := context.WithCancel(parent)
	return phase{ctx, end}
}

// Dispatcher is one instance's part in push delivery.
type Dispatcher struct {
	options Options
	service *service.Service
	// A shutdown ends these in turn.
	beginning, sending, recording phase

	mu      sync.Mutex
	sources map[*source]struct{}
	// working counts the pumps and their attempts. Once beginning has ended, only they add to it.
	working sync.WaitGroup
}

// New returns a dispatcher. Give its Ride to the service, and then the service to Start.
func New(options Options) *Dispatcher {
	options.Limits.MissingProviderPatience = cmp.Or(options.Limits.MissingProviderPatience, MissingProviderPatience)
	none := context.Background()
	return &Dispatcher{options: options, sources: map[*source]struct{}{}, beginning: newPhase(none), sending: newPhase(none), recording: newPhase(none)}
}

// Start must come before any other call but Ride. Where there are providers, it creates the topic of
// notifications, so that an id can be resolved before any Notify has got through.
func (d *Dispatcher) Start(running *service.Service) {
	d.service = running
	if len(d.Providers()) == 0 {
		return
	}
	d.working.Go(func() {
		for d.prepareNotifications(d.beginning) != nil && d.beginning.Err() == nil {
			sleep(d.beginning, 10*retryPause)
		}
	})
}

// Ride returns the rider of a subscription that pushes, and nil for any other.
func (d *Dispatcher) Ride(sub *subscription.Subscription) subscription.Rider {
	if !catalog.Pushed(sub.Definition()) {
		return nil
	}
	s := newSource(d, sub)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sources[s] = struct{}{}
	for _, p := range s.pumps {
		if d.beginning.Err() == nil {
			d.working.Go(p.run)
		}
	}
	return s
}

func (d *Dispatcher) forget(s *source) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.sources, s)
}

// Drain begins no more attempts. Once patience has passed it cuts off those under way, which makes any
// that had been sent ambiguous. Only the first call counts.
func (d *Dispatcher) Drain(patience time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.beginning.Err() == nil {
		d.beginning.end()
		time.AfterFunc(patience, d.sending.end)
		time.AfterFunc(patience+recordPatience, d.recording.end)
	}
}

// Close waits until the attempts under way have ended and are recorded. It comes after Drain, and before the service is closed.
func (d *Dispatcher) Close() {
	d.working.Wait()
	d.options.Providers.Close()
}

// Providers returns this instance's providers by name.
func (d *Dispatcher) Providers() []*adapters.Provider { return d.options.Providers.All() }

// CheckTarget says why a subscription cannot push to the named provider.
func (d *Dispatcher) CheckTarget(name string) error {
	if err := d.options.Providers.CheckTarget(name); err != nil {
		return problem.InvalidArgument.Errorf("push: %v", err)
	}
	return nil
}

// source returns the source of the named subscription.
func (d *Dispatcher) source(ctx context.Context, name string) (*source, error) {
	sub, err := d.service.Subscription(ctx, name)
	if err != nil {
		return nil, err
	}
	if s, pushes := sub.Rider().(*source); pushes {
		return s, nil
	}
	return nil, problem.WrongState.Errorf("subscription %q does not push", name)
}

// allSources returns the sources by the names of their subscriptions.
func (d *Dispatcher) allSources() []*source {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.SortedFunc(maps.Keys(d.sources), func(a, b *source) int { return strings.Compare(a.name, b.name) })
}

// sleep reports whether the wait passed before ctx ended.
func sleep(ctx context.Context, wait time.Duration) bool {
	select {
	case <-time.After(wait):
		return true
	case <-ctx.Done():
		return false
	}
}
