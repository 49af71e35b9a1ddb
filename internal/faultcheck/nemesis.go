package faultcheck

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill/waybill/publish"
)

// deck deals faults in a seeded order, each once before any comes again.
type deck struct {
	dice
	all, left []fault
}

func newDeck(options Options) (*deck, error) {
	d := &deck{dice: dice{rand.New(rand.NewPCG(options.Seed, 0))}}
	for _, name := range options.Only {
		if !slices.ContainsFunc(faults, func(f fault) bool { return f.name == name }) {
			return nil, fmt.Errorf("there is no fault named %q", name)
		}
	}
	for _, f := range faults {
		if options.Mode.Nodes >= f.nodes && (len(options.Only) == 0 || slices.Contains(options.Only, f.name)) {
			d.all = append(d.all, f)
		}
	}
	if len(d.all) == 0 {
		return nil, fmt.Errorf("none of the faults applies to the %s mode", options.Mode.Name)
	}
	return d, nil
}

// deal returns the next fault. Now and then it adds one on the wire, to happen at the same time.
func (d *deck) deal() []fault {
	if len(d.left) == 0 {
		d.left = slices.Clone(d.all)
		d.Shuffle(len(d.left), func(i, j int) { d.left[i], d.left[j] = d.left[j], d.left[i] })
	}
	hand := []fault{d.left[0]}
	d.left = d.left[1:]
	if extra := pick(d.dice, d.all...); extra.onWire && !hand[0].onWire {
		hand = append(hand, extra)
	}
	return hand
}

// strike is one occurrence of a fault.
type strike struct {
	*run
	dice
	victim *instance
	outage time.Duration
}

// errMissed says that a fault found nothing to act on, so it does not count.
var errMissed = errors.New("the fault did not happen")

// injectAll spreads the faults evenly over the publishes. After each, the system must recover by itself.
// Faults that come on top of another do not count toward the run's length, so a full round of the deck is never cut short.
func (r *run) injectAll(ctx context.Context, d *deck) error {
	for done, misses := 0, 0; done < r.Faults; {
		if err := r.awaitQuota(ctx, r.Confirmed*(done+1)/(r.Faults+1)); err != nil {
			return err
		}
		happened, err := r.inject(ctx, d)
		switch {
		case err != nil:
			return err
		case happened:
			done, misses = done+1, 0
		case misses > len(d.all):
			return errors.New("no fault can be made to happen")
		default:
			misses++
		}
	}
	return r.awaitQuota(ctx, r.Confirmed)
}

func (r *run) awaitQuota(ctx context.Context, quota int) error {
	r.quota.Store(int64(quota))
	for before := r.confirmed.Load(); before < int64(quota); before = r.confirmed.Load() {
		if err := r.await(ctx, "more publishes are confirmed", func(context.Context) error {
			if r.confirmed.Load() == before {
				return errors.New("none is")
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) inject(ctx context.Context, d *deck) (happened bool, err error) {
	hand, began := d.deal(), time.Now()
	outcomes, story := make([]error, len(hand)), ""
	bounded, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	var striking sync.WaitGroup
	for i, f := range hand {
		s := &strike{run: r, dice: dice{rand.New(rand.NewPCG(r.Seed, d.Uint64()))}, victim: pick(d.dice, r.instances...)}
		// Most outages are brief; a few outlast the timeouts of Waybill and of NATS.
		s.outage = d.upTo(pick(d.dice, r.LongestOutage/8, r.LongestOutage/8, r.LongestOutage/4, r.LongestOutage))
		story += fmt.Sprintf(" %s(%s, %v)", f.name, s.victim.Name, s.outage.Round(time.Millisecond))
		striking.Go(func() { outcomes[i] = f.inject(bounded, s) })
	}
	striking.Wait()
	for i, err := range outcomes {
		if err == nil {
			r.report.Faults[hand[i].name]++
		} else if !errors.Is(err, errMissed) && !errors.Is(err, errors.ErrUnsupported) {
			return false, fmt.Errorf("%s: %w", hand[i].name, err)
		}
	}
	ended := time.Now()
	if err := r.awaitService(ctx); err != nil {
		return false, fmt.Errorf("after%s: %w", story, err)
	}
	recovery := time.Since(ended)
	r.report.SlowestRecovery = max(r.report.SlowestRecovery, recovery)
	r.Logf("%s %s:%s took %.1fs, recovery %.1fs, %d confirmed", instant(began), r.Mode.Name, story, ended.Sub(began).Seconds(), recovery.Seconds(), r.confirmed.Load())
	return outcomes[0] == nil, nil
}

// awaitService waits until every instance confirms a publish on every topic and answers for every subscription.
func (r *run) awaitService(ctx context.Context) error {
	var waits errgroup.Group
	await := func(what string, probe func(context.Context) error) {
		waits.Go(func() error { return r.await(ctx, what, probe) })
	}
	for _, in := range r.instances {
		for _, topic := range topicNames {
			await(in.Name+" confirms a publish on "+topic, func(ctx context.Context) error {
				if failure := r.probe(ctx, in, topic); failure.Valid() {
					return fmt.Errorf("%s: %s", failure.Code(), failure.Text())
				}
				return nil
			})
		}
		for _, plan := range subscriptionPlans {
			await(in.Name+" serves "+plan.name, func(ctx context.Context) error {
				_, err := in.once.GetSubscription(ctx, plan.name)
				return err
			})
		}
	}
	return waits.Wait()
}

// probe publishes one message, and returns the failure if there is one.
func (r *run) probe(ctx context.Context, in *instance, topic string) publish.Failure {
	c := r.newCall(in, topic, time.Second, publish.Message{ID: fmt.Sprint("probe-", r.calls.Add(1))})
	failure, _ := c.send(ctx, rawUnary)[0].Failure()
	return failure
}
