package rows

import (
	"context"
	"fmt"
	"time"

	"github.com/waybill/waybill/bench/load"
	"github.com/waybill/waybill/bench/result"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

const (
	restarts = 3
	lookups  = 2000
	// heldRoom is what all rounds together may add to the topic.
	heldRoom = 1_500_000
)

// holding compares a stream to a topic that holds that many messages with one to an empty topic on other processes.
// Before the rounds it measures restarts, lookups and memory.
func holding(count int) func(*cell) []side {
	return func(c *cell) []side {
		s := c.waybill()
		empty := usageOf(s.pids()...)
		topic := c.newGrowing(s, count, heldRoom, 1)
		if !c.ok(nil) || !c.ok(c.timeRestarts(s, topic)) {
			return nil
		}
		full, millions := usageOf(s.pids()...), float64(count)/1e6
		c.facts[result.Held], c.facts[result.Anonymous] = float64(count), full.anonymous
		c.facts[result.AnonymousGrowth] = (full.anonymous - empty.anonymous) / millions
		c.facts[result.FileBackedGrowth] = (full.fileBacked - empty.fileBacked) / millions
		conn := c.dial(s.address)
		s.callers = []load.Caller{load.NewStubs(conn)}
		c.ok(c.timeLookups(waybillv1.NewEvidenceServiceClient(conn), topic))
		c.facts[result.BrokerAfterLookups] = usageOf(s.brokerPIDs()...).anonymous
		return append(c.compare(topic.streaming(c.source), s),
			c.compare(publishingUpTo(topic.perRound, streams), c.waybillOnOwnBroker(launch{}).named("empty topic"))...)
	}
}

// timeRestarts times from kill -9 to readiness: once with the broker killed too, then several times for Waybill alone.
func (c *cell) timeRestarts(s *system, topic *growing) error {
	instance := s.instances[0]
	var seconds []float64
	for restart := range 1 + restarts {
		start := time.Now()
		instance.Kill()
		if restart == 0 {
			if err := c.nats.Nodes[0].Restart(c.ctx); err != nil {
				return err
			}
		}
		if err := instance.Restart(c.ctx); err != nil {
			return err
		}
		seconds = append(seconds, time.Since(start).Seconds())
	}
	c.facts[result.RestartWithBroker], c.facts[result.Restart] = seconds[0], result.Median(seconds[1:])
	return s.CheckHeld(c.ctx, topic.topic, topic.held)
}

// timeLookups looks up ids from all over the topic, one at a time.
func (c *cell) timeLookups(evidence waybillv1.EvidenceServiceClient, topic *growing) error {
	const longest = 5 * time.Second
	meter := load.Start(longest, 0, lookups)
	for number, count := meter.Reserve(1); count > 0; number, count = meter.Reserve(1) {
		id, start := c.source.Message(int(load.Scramble(number)%uint64(topic.held))).GetId(), time.Now()
		if err := lookUp(c.ctx, evidence, topic.topic, id); err != nil {
			return err
		}
		meter.Record(1, start)
	}
	figures, err := meter.Figures()
	c.facts[result.LookupP50], c.facts[result.LookupP99] = figures[result.P50], figures[result.P99]
	return err
}

func lookUp(ctx context.Context, evidence waybillv1.EvidenceServiceClient, topic, id string) error {
	response, err := evidence.Lookup(ctx, &waybillv1.LookupRequest{Topic: topic, MessageId: id})
	if holding := response.GetFinding().GetHolding(); err == nil && holding != waybillv1.Holding_HOLDING_HELD {
		return fmt.Errorf("the lookup of a confirmed id says %s", holding)
	}
	return err
}
