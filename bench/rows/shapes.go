package rows

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/waybill/waybill/bench/load"
	"github.com/waybill/waybill/bench/peer"
	"github.com/waybill/waybill/bench/result"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

const (
	// A round ends early at either limit, which keeps it well inside a topic's default caps.
	roundMessages = 4_000_000
	roundBytes    = 4 << 30
	// A receiver's backlog has this much for each second of a round, up to backlogSeconds.
	backlogMessages = 300_000
	backlogBytes    = 512 << 20
	backlogSeconds  = 4
)

// shape turns a system into a side. It is only called while the cell is sound.
type shape func(*cell, *system) side

// compare puts systems under one shape.
func (c *cell) compare(measured shape, systems ...*system) (sides []side) {
	for _, s := range systems {
		if c.ok(nil) {
			sides = append(sides, measured(c, s))
		}
	}
	return sides
}

func (c *cell) newTopic(s *system) (string, error) {
	c.names++
	topic := fmt.Sprintf("bench-%d", c.names)
	return topic, s.CreateTopic(c.ctx, topic)
}

// filledTopic returns a topic that holds the messages with the numbers below count.
func (c *cell) filledTopic(s *system, source load.Source, count int) string {
	if !c.ok(nil) {
		return ""
	}
	topic, err := c.newTopic(s)
	_ = c.ok(err) && c.ok(s.Fill(c.ctx, topic, source, 0, count)) && c.ok(s.CheckHeld(c.ctx, topic, count))
	return topic
}

func (c *cell) subscribe(s *system, topic, filter string) (*waybillv1.Subscription, error) {
	c.names++
	subscription := &waybillv1.Subscription{Name: peer.SubscriptionName(topic, c.names), Topic: topic, Filter: filter}
	return subscription, s.Subscribe(c.ctx, subscription)
}

// traffic publishes until the round is over.
type traffic func(ctx context.Context, callers []load.Caller, topics []string, source load.Source, meter *load.Meter) error

func unary(callers int) traffic { return load.Calls{Callers: callers, Batch: 1}.Run }

func batches(callers int) traffic { return load.Calls{Callers: callers, Batch: load.BatchSize}.Run }

// streams opens one stream on each connection.
func streams(ctx context.Context, callers []load.Caller, topics []string, source load.Source, meter *load.Meter) error {
	return load.Each(ctx, len(callers), func(ctx context.Context, i int) error { return callers[i].Stream(ctx, topics[0], source, meter) })
}

// publishing measures traffic to one fresh topic a round, and checks that it holds what was confirmed.
func publishing(run traffic) shape { return publishingUpTo(roundMessages, run) }

func publishingUpTo(limit int, run traffic) shape {
	return func(c *cell, s *system) side {
		return side{s.name, func(duration time.Duration) (result.Figures, error) {
			topic, err := c.newTopic(s)
			if err != nil {
				return nil, err
			}
			figures, meter, err := c.observe(s,
				func() *load.Meter { return load.Start(duration, 0, min(limit, roundBytes/c.source.Payload)) },
				func(meter *load.Meter) error { return run(c.ctx, s.callers, []string{topic}, c.source, meter) })
			if err != nil {
				return nil, err
			}
			return figures, errors.Join(s.CheckHeld(c.ctx, topic, meter.Count()), s.DeleteTopic(c.ctx, topic))
		}}
	}
}

// receiving measures new subscriptions that work off a backlog, with one receiver on each connection.
type receiving struct {
	// subscriptions defaults to one.
	subscriptions int
	decorate      func(int, *waybillv1.Message)
	// filter passes one message in oneIn. The rate then counts those that it skips too.
	filter string
	oneIn  int
	// inspector, if set, makes a round's Receiver.Inspect.
	inspector func() func(*waybillv1.Message) error
}

// backlog is a whole number of batches.
func (c *cell) backlog() int {
	count := int(min(c.Duration.Seconds(), backlogSeconds) * float64(min(backlogMessages, backlogBytes/c.source.Payload)))
	return (count/load.BatchSize + 1) * load.BatchSize
}

func (r receiving) shape(c *cell, s *system) side {
	r.subscriptions, r.oneIn = max(r.subscriptions, 1), max(r.oneIn, 1)
	backlog := c.backlog()
	topic := c.filledTopic(s, load.Source{Payload: c.source.Payload, Decorate: r.decorate}, backlog)
	return side{s.name, func(duration time.Duration) (result.Figures, error) {
		receivers, err := r.receivers(c, s, topic)
		if err != nil {
			return nil, err
		}
		figures, _, err := c.observe(s,
			func() *load.Meter { return load.StartAtFirst(duration, backlog/r.oneIn*r.subscriptions) },
			func(meter *load.Meter) error { return receiveAll(c.ctx, s.callers, receivers, meter) })
		if err != nil {
			return nil, err
		}
		figures[result.Rate] *= float64(r.oneIn)
		for _, receiver := range receivers {
			err = cmp.Or(err, s.Unsubscribe(c.ctx, receiver.Subscription))
		}
		return figures, err
	}}
}

func (r receiving) receivers(c *cell, s *system, topic string) ([]load.Receiver, error) {
	// Many subscriptions share the window, or a short round would measure little but its filling.
	const leastWindow = 200
	window := min(c.source.Window(), max(leastWindow, c.source.Window()/r.subscriptions))
	receivers := make([]load.Receiver, r.subscriptions)
	for i := range receivers {
		subscription, err := c.subscribe(s, topic, r.filter)
		if err != nil {
			return nil, err
		}
		receivers[i] = load.Receiver{Subscription: subscription, Window: window}
		if r.inspector != nil {
			receivers[i].Inspect = r.inspector()
		}
	}
	return receivers, nil
}

// receiveAll runs each receiver on each connection. The first to return, because the round is over or on an error, ends all.
func receiveAll(ctx context.Context, callers []load.Caller, receivers []load.Receiver, meter *load.Meter) error {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	endings := make(chan error, len(callers)*len(receivers))
	for _, caller := range callers {
		for _, receiver := range receivers {
			running.Go(func() { endings <- caller.Receive(ctx, receiver, meter) })
		}
	}
	err := <-endings
	cancel()
	running.Wait()
	return err
}
