package rows

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill/waybill/bench/load"
	"github.com/waybill/waybill/bench/result"
	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

// ordered compares messages over many ordering keys with messages that have none, and checks each key's order.
func ordered(c *cell) []side {
	const keys = 1000
	keyed := receiving{
		decorate: func(number int, message *waybillv1.Message) { message.OrderingKey = "key-" + strconv.Itoa(number%keys) },
		inspector: func() func(*waybillv1.Message) error {
			var seen [keys]int
			return func(message *waybillv1.Message) error {
				number, err := load.NumberOf(message.GetId())
				if err == nil && number/keys != seen[number%keys] {
					return fmt.Errorf("message %d arrived out of its key's order", number)
				}
				seen[number%keys]++
				return err
			}
		},
	}
	s := c.waybill()
	return append(c.compare(keyed.shape, s), c.compare(receiving{}.shape, s.named("unordered"))...)
}

// filtered compares a subscription that passes one message in a hundred with one that takes all of the same messages.
func filtered(c *cell) []side {
	const shards = 100
	all := receiving{decorate: func(number int, message *waybillv1.Message) {
		message.Attributes = map[string]string{"shard": strconv.Itoa(number % shards)}
	}}
	few := all
	few.filter, few.oneIn = `attributes.shard == "99"`, shards
	few.inspector = func() func(*waybillv1.Message) error {
		return func(message *waybillv1.Message) error {
			if shard := message.GetAttributes()["shard"]; shard != "99" {
				return fmt.Errorf("the filter passed a message of shard %q", shard)
			}
			return nil
		}
	}
	s := c.waybill()
	return append(c.compare(few.shape, s), c.compare(all.shape, s.named("no filter"))...)
}

// scheduled compares a subscription on which many messages wait for tomorrow with one on which none do.
func scheduled(c *cell) []side {
	s := c.waybill()
	return append(c.compare(behindScheduled(100_000), s), c.compare(behindScheduled(0), s.named("none waiting"))...)
}

// behindScheduled keeps one subscription, and gives it a new backlog to work off in each round.
func behindScheduled(waiting int) shape {
	const room = 6_000_000
	return func(c *cell, s *system) side {
		later, tomorrow := c.source, timestamppb.New(time.Now().Add(24*time.Hour))
		later.Decorate = func(_ int, message *waybillv1.Message) { message.DeliverAt = tomorrow }
		topic, next, count := c.filledTopic(s, later, waiting), waiting, min(c.backlog(), room/(c.Rounds+1))
		subscription, err := c.subscribe(s, topic, "")
		c.ok(err)
		receiver := load.Receiver{Subscription: subscription, Window: c.source.Window()}
		return side{s.name, func(time.Duration) (result.Figures, error) {
			if err := s.Fill(c.ctx, topic, c.source, next, count); err != nil {
				return nil, err
			}
			next += count
			figures, _, err := c.observe(s,
				func() *load.Meter { return load.Until(0, count) },
				func(meter *load.Meter) error { return s.callers[0].Receive(c.ctx, receiver, meter) })
			if err != nil {
				return nil, err
			}
			found, err := s.client.GetSubscription(c.ctx, subscription.GetName())
			return figures, cmp.Or(err, checkCount("scheduled messages", found.GetState().GetScheduled(), waiting))
		}}
	}
}

// redrive dead-letters every message and times the redrive. That the next round can do so again shows that all came back.
func redrive(c *cell) []side {
	const count = 100_000
	return c.compare(func(c *cell, s *system) side {
		subscription, err := c.subscribe(s, c.filledTopic(s, c.source, count), "")
		c.ok(err)
		receiver := load.Receiver{Subscription: subscription, Window: c.source.Window(), DeadLetter: true}
		return side{s.name, func(time.Duration) (result.Figures, error) {
			if err := s.callers[0].Receive(c.ctx, receiver, load.Until(0, count)); err != nil {
				return nil, err
			}
			figures, _, err := c.observe(s, func() *load.Meter { return load.Until(0, count) }, func(meter *load.Meter) error {
				start := time.Now()
				progress, err := s.client.RedriveDeadLetters(c.ctx, subscription.GetName(), client.Selection{All: true}, nil)
				meter.Record(count, start)
				return cmp.Or(err, checkCount("redriven messages", progress.Done, count))
			})
			return figures, err
		}}
	}, c.waybill())
}

func checkCount(what string, got uint64, wanted int) error {
	if got != uint64(wanted) {
		return fmt.Errorf("there are %d %s, not %d", got, what, wanted)
	}
	return nil
}
