package rows

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/waybill/waybill/bench/load"
	"github.com/waybill/waybill/bench/result"
	"github.com/waybill/waybill/internal/faultkit/procs"
)

// spreading measures traffic that goes to each of many topics in turn. They last through all rounds.
func spreading(count int, run traffic) shape {
	return func(c *cell, s *system) side {
		topics, next := make([]string, count), 0
		for i := range topics {
			topics[i] = c.filledTopic(s, c.source, 0)
		}
		return side{s.name, func(duration time.Duration) (result.Figures, error) {
			next += roundMessages
			figures, _, err := c.observe(s,
				func() *load.Meter { return load.Start(duration, next, roundMessages) },
				func(meter *load.Meter) error { return run(c.ctx, s.callers, topics, c.source, meter) })
			return figures, err
		}}
	}
}

// growing is a topic that lasts through all rounds.
type growing struct {
	topic string
	// held counts its messages, and next is the first number that no round has used.
	held, next int
	// perRound is the most that a round may add.
	perRound int
}

// newGrowing fills a topic, and shares what more it may take among the rounds of that many sides.
func (c *cell) newGrowing(s *system, held, room, sides int) *growing {
	return &growing{c.filledTopic(s, c.source, held), held, held, room / sides / (c.Rounds + 1)}
}

// streaming measures a stream to the topic, and checks that only its fresh messages were added.
func (g *growing) streaming(source load.Source) shape {
	return func(c *cell, s *system) side {
		return side{s.name, func(duration time.Duration) (result.Figures, error) {
			figures, meter, err := c.observe(s,
				func() *load.Meter { return load.Start(duration, g.next, g.perRound) },
				func(meter *load.Meter) error { return streams(c.ctx, s.callers, []string{g.topic}, source, meter) })
			if err != nil {
				return nil, err
			}
			g.held, g.next = g.held+source.Fresh(g.next, meter.Count()), g.next+meter.Count()
			return figures, s.CheckHeld(c.ctx, g.topic, g.held)
		}}
	}
}

// duplicates compares a stream with that percentage of repeats, drawn evenly from a long history, to one with none.
func duplicates(percent int) func(*cell) []side {
	const history, room = 1_000_000, 6_000_000
	return func(c *cell) []side {
		s, repeating := c.waybill(), c.source
		repeating.Repeat = func(number int) (int, bool) { return int(load.Scramble(number) % history), number%100 < percent }
		topic := c.newGrowing(s, history, room, 2)
		return append(c.compare(topic.streaming(repeating), s), c.compare(topic.streaming(c.source), s.named("no duplicates"))...)
	}
}

// lines compares the command, from its start to its exit, with a stream of as many messages.
func lines(c *cell) []side {
	s, count, file := c.waybill(), c.backlog(), filepath.Join(c.Dir, "messages.jsonl")
	program, err := procs.WaybillBinary()
	c.ok(cmp.Or(err, writeLines(file, c.source, count)))
	command := func(ctx context.Context, _ []load.Caller, topics []string, _ load.Source, meter *load.Meter) error {
		start := time.Now()
		// The exit status is 0 only if every line was confirmed.
		if output, err := exec.CommandContext(ctx, program, "publish", topics[0], "--server", s.address, "--lines", file).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %.1000s", err, output)
		}
		meter.Record(count, start)
		return nil
	}
	return append(c.compare(publishing(command), s), c.compare(publishingUpTo(count, streams), s.named("publish stream"))...)
}

func writeLines(path string, source load.Source, count int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	for number := range count {
		message := source.Message(number)
		fmt.Fprintf(buffered, `{"id":"%s","text":"%s"}`+"\n", message.GetId(), message.GetData())
	}
	return errors.Join(buffered.Flush(), file.Sync(), file.Close())
}
