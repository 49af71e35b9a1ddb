package faultcheck

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/sync/errgroup"
)

// windDown stops the load in stages, and checks that the system comes to rest by itself.
func (r *run) windDown(ctx context.Context) error {
	r.senders.stop()
	for _, stage := range []struct {
		what  string
		probe func(context.Context) error
	}{
		{"every journaled doubt is listed", r.doubtsAreListed},
		{"every doubt is resolved", r.resolveDoubts},
		{"no id is listed as unresolved", r.nothingIsUnresolved},
		{"every subscription is drained", r.drained},
		{"every push has come to rest", r.pushesAtRest},
	} {
		began := time.Now()
		if err := r.awaitStage(ctx, stage.what, stage.probe); err != nil {
			return err
		}
		r.Logf("%s %s: %s after %.1fs", instant(began), r.Mode.Name, stage.what, time.Since(began).Seconds())
	}
	r.receivers.stop()
	ctx, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	for name, subscription := range r.subscriptions {
		letters, err := listDeadLetters(ctx, r.instances[0].sdk, name, math.MaxInt)
		if err != nil {
			return fmt.Errorf("list the dead letters of %s: %w", name, err)
		}
		for _, letter := range letters {
			letter.Final = true
			note(r.recorder, &subscription.DeadLetters, letter)
		}
	}
	return nil
}

// awaitStage gives one try the whole patience, and starts afresh as long as the doubts get fewer: a busy machine is not a hang.
func (r *run) awaitStage(ctx context.Context, what string, probe func(context.Context) error) error {
	for {
		before := len(r.openDoubts(math.MaxInt))
		try, cancel := context.WithTimeout(ctx, r.Patience)
		err := r.await(try, what, func(context.Context) error { return probe(try) })
		if cancel(); err == nil || len(r.openDoubts(math.MaxInt)) == before {
			return err
		}
	}
}

// unresolved lists the server's doubts, except on the trimmed topic, where some can never end.
func (r *run) unresolved(ctx context.Context, in *instance) (map[cellName]bool, error) {
	listed := map[cellName]bool{}
	for _, topic := range topicNames {
		if topic == trimmed {
			continue
		}
		for attempt, err := range in.direct.ListUnresolved(ctx, topic) {
			if err != nil {
				return nil, err
			}
			listed[cellName{topic, attempt.Result.MessageID()}] = true
		}
	}
	return listed, nil
}

// doubtsAreListed checks that evidence outlives crashes, and reaches the instances that did not record it.
func (r *run) doubtsAreListed(ctx context.Context) error {
	in := r.instances[len(r.instances)-1]
	listed, err := r.unresolved(ctx, in)
	if err != nil {
		return err
	}
	return r.eachDoubt(ctx, func(name cellName, d doubt) error {
		if d.journaled && name.topic != trimmed && !listed[name] && !isFinal(r.lookup(ctx, in.direct, name)) {
			return fmt.Errorf("%s on %s is not", name.id, name.topic)
		}
		return nil
	})
}

func (r *run) resolveDoubts(ctx context.Context) error {
	err := r.eachDoubt(ctx, func(name cellName, d doubt) error {
		r.resolve(ctx, r.instances[digest(name.id)%uint64(len(r.instances))].direct, name, d.since)
		return nil
	})
	if open := r.openDoubts(math.MaxInt); len(open) > 0 {
		return errors.Join(fmt.Errorf("%d are not", len(open)), err)
	}
	return nil
}

// eachDoubt visits many doubts at once, so that they share the broker's syncs. It returns one of the errors.
func (r *run) eachDoubt(ctx context.Context, visit func(cellName, doubt) error) error {
	const atOnce = 256
	var visits errgroup.Group
	visits.SetLimit(atOnce)
	for name, d := range r.openDoubts(math.MaxInt) {
		if ctx.Err() == nil {
			visits.Go(func() error { return visit(name, d) })
		}
	}
	return errors.Join(visits.Wait(), ctx.Err())
}

func (r *run) nothingIsUnresolved(ctx context.Context) error {
	for _, in := range r.instances {
		listed, err := r.unresolved(ctx, in)
		for name := range listed {
			return fmt.Errorf("%s lists %d, such as %s on %s", in.Name, len(listed), name.id, name.topic)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) drained(ctx context.Context) error {
	for _, in := range r.instances {
		for _, plan := range subscriptionPlans {
			subscription, err := in.direct.GetSubscription(ctx, plan.name)
			if err != nil {
				return err
			}
			if state := subscription.GetState(); state == nil || state.GetBacklog()+state.GetInFlight()+state.GetScheduled() > 0 {
				return fmt.Errorf("%s says of %s: %v", in.Name, plan.name, state)
			}
		}
	}
	return nil
}
