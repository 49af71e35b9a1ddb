// Package faultcheck runs real Waybill and NATS processes under load while it injects faults, records what
// the clients are told, and has package check compare that with the broker's streams.
// docs/fault-testing.md describes the method, and how to add a workload, a fault or a rule.
package faultcheck

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill/waybill/internal/faultcheck/check"
	"github.com/waybill/waybill/internal/faultkit/procs"
)

// Mode is a way to deploy Waybill.
type Mode struct {
	Name             string
	Instances, Nodes int
}

// The modes. Embedded has one instance, since no other can reach its broker.
var (
	Embedded = Mode{"embedded", 1, 0}
	Single   = Mode{"single", 2, 1}
	Cluster  = Mode{"cluster", 2, 3}
	Modes    = []Mode{Embedded, Single, Cluster}
)

// Options describe one run.
type Options struct {
	Mode Mode
	// Seed fixes the order, targets and lengths of the faults, and each client's choices. Timing still varies.
	Seed uint64
	// The run goes on until that many publishes have been CONFIRMED and that many faults have happened.
	Confirmed, Faults int
	// Only limits the faults to those with these names.
	Only []string
	// LongestOutage bounds how long one fault lasts.
	LongestOutage time.Duration
	// Patience is how long the system may take to start, to recover from a fault, or to drain.
	Patience time.Duration
	// Logf gets a line for each fault.
	Logf func(format string, args ...any)
}

// run is the state that a run's goroutines share.
type run struct {
	Options
	*system
	*recorder
	// quota is how many confirmations the next fault waits for.
	quota atomic.Int64
	calls atomic.Uint64
	// Receivers go on after the others have stopped, until the subscriptions are drained.
	senders, receivers *crew
	observer           *observer
	report             Report
}

// Run carries out a run in the lab. A broken promise is in the report; an error means that the run could not be set up.
func Run(ctx context.Context, lab *procs.Lab, options Options) (*Report, error) {
	began := time.Now()
	deck, err := newDeck(options)
	if err != nil {
		return nil, err
	}
	r := &run{Options: options, system: &system{lab: lab}, recorder: newRecorder(), senders: newCrew(ctx), receivers: newCrew(ctx)}
	r.report = Report{Mode: options.Mode.Name, Seed: options.Seed, Faults: map[string]int{}, Events: map[string]int{}}
	defer r.close()
	if err := r.setUp(ctx); err != nil {
		return nil, err
	}
	r.startWorkloads()
	if err = r.injectAll(ctx, deck); err == nil {
		err = r.windDown(ctx)
	}
	var streams *check.Streams
	if err == nil {
		streams, err = r.observer.finish(ctx)
	}
	r.senders.stop()
	r.receivers.stop()
	if err != nil {
		// Without a drained system and its streams, the rules could only report what follows from this.
		r.dumpStacks()
		r.report.Violations = check.Run(&check.History{Troubles: append(r.history.Troubles, err.Error())}, nil)
	} else {
		r.report.Violations = check.Run(&r.history, streams)
		r.report.countStreams(streams)
	}
	r.report.countHistory(r.recorder)
	r.report.Took = time.Since(began)
	return &r.report, ctx.Err()
}

func (r *run) setUp(ctx context.Context) (err error) {
	if _, err := procs.WaybillBinary(); err != nil {
		return err
	}
	if _, err := procs.NATSBinary(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	if r.webhook, err = startWebhook(r.recorder); err != nil {
		return err
	}
	if err := r.start(ctx, r.Mode); err != nil {
		return err
	}
	if err := r.define(ctx); err != nil {
		return err
	}
	r.observer, err = r.observe(ctx)
	return err
}

func (r *run) close() {
	r.senders.stop()
	r.receivers.stop()
	if r.observer != nil {
		r.observer.close()
	}
	r.system.close()
}

// await repeats a probe until it succeeds, for as long as the run's patience lasts. A crash ends the wait.
func (r *run) await(ctx context.Context, what string, probe func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	err := procs.Await(ctx, func(ctx context.Context) error {
		if r.crashed() != nil {
			return nil
		}
		return probe(ctx)
	})
	if err = errors.Join(err, r.crashed()); err != nil {
		return fmt.Errorf("waiting until %s: %w", what, err)
	}
	return nil
}

// crew is a set of goroutines that stop together.
type crew struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func newCrew(ctx context.Context) *crew {
	c := &crew{}
	c.ctx, c.cancel = context.WithCancel(ctx)
	return c
}

// repeat runs step again and again until stop.
func (c *crew) repeat(step func(context.Context)) {
	c.running.Go(func() {
		for c.ctx.Err() == nil {
			step(c.ctx)
		}
	})
}

func (c *crew) stop() {
	c.cancel()
	c.running.Wait()
}

func sleep(ctx context.Context, wait time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(wait):
	}
}
