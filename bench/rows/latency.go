package rows

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill/waybill/bench/load"
	"github.com/waybill/waybill/bench/result"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

// stampDigits hold the time of publishing at the start of the data, which is all that a raw payload carries.
const stampDigits = 16

// deliveryAt measures the time from the start of a unary publish to the message's arrival at a waiting receiver.
func deliveryAt(perSecond float64) shape {
	return func(c *cell, s *system) side {
		return side{s.name, func(duration time.Duration) (result.Figures, error) {
			topic, err := c.newTopic(s)
			if err != nil {
				return nil, err
			}
			subscription, err := c.subscribe(s, topic, "")
			if err != nil {
				return nil, err
			}
			trip := roundTrip{s.callers[0], c.source, subscription, time.Now()}
			count := max(1, int(perSecond*duration.Seconds()))
			figures, _, err := c.observe(s,
				func() *load.Meter { return load.Until(0, count) },
				func(meter *load.Meter) error { return trip.run(c.ctx, perSecond, count, meter) })
			return figures, errors.Join(err, s.DeleteTopic(c.ctx, topic))
		}}
	}
}

type roundTrip struct {
	caller       load.Caller
	source       load.Source
	subscription *waybillv1.Subscription
	epoch        time.Time
}

// run sends one untimed message first, whose arrival shows that the receiver is waiting.
func (t roundTrip) run(ctx context.Context, perSecond float64, count int, meter *load.Meter) error {
	group, ctx := errgroup.WithContext(ctx)
	waiting, first := make(chan struct{}), true
	receiver := load.Receiver{Subscription: t.subscription, Window: t.source.Window(), Inspect: func(message *waybillv1.Message) error {
		if first {
			first = false
			close(waiting)
			return nil
		}
		stamp, err := strconv.ParseInt(string(message.GetData()[:stampDigits]), 10, 64)
		meter.Record(1, t.epoch.Add(time.Duration(stamp)))
		return err
	}}
	group.Go(func() error { return t.caller.Receive(ctx, receiver, load.Until(0, count+1)) })
	group.Go(func() error {
		if err := t.publish(ctx, count); err != nil {
			return err
		}
		select {
		case <-waiting:
		case <-ctx.Done():
		}
		return load.Paced(ctx, perSecond, count, t.publish)
	})
	return group.Wait()
}

func (t roundTrip) publish(ctx context.Context, number int) error {
	message := t.source.Message(number)
	message.Data = slices.Clone(message.GetData())
	copy(message.GetData(), fmt.Sprintf("%0*d", stampDigits, time.Since(t.epoch)))
	return t.caller.Publish(ctx, t.subscription.GetTopic(), message)
}
