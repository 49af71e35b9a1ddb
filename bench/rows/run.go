// Package rows defines what the benchmark compares, and runs each comparison on processes of its own.
package rows

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/waybill/waybill/bench/load"
	"github.com/waybill/waybill/bench/result"
	"github.com/waybill/waybill/internal/faultkit/procs"
)

const (
	warmUp = 200 * time.Millisecond
	// patience is how long a row may take beyond its rounds before it counts as stuck.
	patience = 5 * time.Minute
)

// Options say how to measure.
type Options struct {
	Rounds   int
	Duration time.Duration
	// References adds Dapr with CloudEvents, plain nats.go and gRPC echo to the main shapes.
	References bool
	// Dir is where the processes keep their data.
	Dir string
	// Profiler may be nil.
	Profiler *Profiler
}

// Row is one comparison.
type Row struct {
	Name, Title string
	Payloads    []int
	// nodes is the size of the NATS cluster. Zero means one node.
	nodes     int
	byLatency bool
	// prepare starts what the row needs, and returns Waybill's side, then the side that the ratio is to, then any others.
	prepare func(*cell) []side
}

// side is one of the things that a row compares.
type side struct {
	name string
	// round measures once, for about that long.
	round func(duration time.Duration) (result.Figures, error)
}

// cell is one row at one payload size, with its processes.
type cell struct {
	Options
	ctx    context.Context
	source load.Source
	lab    *procs.Lab
	nats   *procs.NATS
	facts  result.Figures
	// fail ends the cell. It lets preparation read as a list of steps: those after a failure find ctx ended.
	fail  context.CancelCauseFunc
	undo  []func()
	names int
	// profileName names the round under way. It is empty while nothing is to be profiled.
	profileName string
}

// Measure runs the row at one payload size.
func (r Row) Measure(ctx context.Context, payload int, options Options) (_ result.Result, err error) {
	if options.Dir, err = os.MkdirTemp(options.Dir, "row-"); err != nil {
		return result.Result{}, err
	}
	defer os.RemoveAll(options.Dir)
	ctx, cancel := context.WithTimeout(ctx, patience+10*time.Duration(options.Rounds)*options.Duration)
	defer cancel()
	c := &cell{Options: options, source: load.Source{Payload: payload}, lab: procs.New(options.Dir), facts: result.Figures{}}
	c.ctx, c.fail = context.WithCancelCause(ctx)
	defer c.close()
	if c.nats, err = c.lab.StartNATS(ctx, max(r.nodes, 1)); err != nil {
		return result.Result{}, err
	}
	sides, err := c.interleave(r, r.prepare(c))
	if err != nil {
		return result.Result{}, fmt.Errorf("%s at %d bytes: %w", r.Name, payload, err)
	}
	return result.Result{
		Shape: r.Name, Payload: payload, Ratio: result.Ratio(sides, r.byLatency), Title: r.Title, Sides: sides, Facts: c.facts,
		RoundSeconds: options.Duration.Seconds(), Machine: machine(), Version: result.Version,
	}, nil
}

// interleave warms each side up, then runs them in turn. Another goes first in each round, so that drift favours none.
func (c *cell) interleave(row Row, sides []side) ([]result.Side, error) {
	if err := context.Cause(c.ctx); err != nil {
		return nil, err
	}
	rounds := make([][]result.Figures, len(sides))
	for round := range c.Rounds + 1 {
		for turn := range sides {
			index, duration := (round+turn)%len(sides), min(warmUp, c.Duration)
			if round > 0 {
				duration = c.Duration
				c.profileName = strings.NewReplacer("/", "-", " ", "-").Replace(fmt.Sprintf("%s-%d-%s-%d", row.Name, c.source.Payload, sides[index].name, round))
			}
			figures, err := sides[index].round(duration)
			if err := cmp.Or(context.Cause(c.ctx), err); err != nil {
				return nil, fmt.Errorf("%s: %w", sides[index].name, err)
			}
			rounds[index] = append(rounds[index], figures)
		}
	}
	summaries := make([]result.Side, len(sides))
	for i := range sides {
		summaries[i] = result.Summarize(sides[i].name, rounds[i][1:])
	}
	return summaries, nil
}

// observe runs one round's load, and adds what the system's processes used meanwhile.
func (c *cell) observe(s *system, start func() *load.Meter, run func(*load.Meter) error) (result.Figures, *load.Meter, error) {
	stopProfile, err := c.profile(s)
	if err != nil {
		return nil, nil, err
	}
	// The garbage of the side before is not this one's to collect.
	runtime.GC()
	stopServers, stopBrokers := watch(s.pids()), watch(s.brokerPIDs())
	meter := start()
	err = run(meter)
	memory, cpu := stopServers()
	brokerMemory, brokerCPU := stopBrokers()
	if err := errors.Join(err, stopProfile()); err != nil {
		return nil, nil, err
	}
	figures, err := meter.Figures()
	if err != nil {
		return nil, nil, err
	}
	if memory > 0 {
		figures[result.Memory], figures[result.CPU] = memory, cpu*1e6/float64(meter.Count())
	}
	if brokerMemory > 0 {
		figures[result.BrokerMemory], figures[result.BrokerCPU] = brokerMemory, brokerCPU*1e6/float64(meter.Count())
	}
	return figures, meter, nil
}

func (c *cell) profile(s *system) (stop func() error, err error) {
	if c.Profiler == nil || c.profileName == "" || len(s.instances) == 0 {
		return func() error { return nil }, nil
	}
	return c.Profiler.start(s.instances[0].PID(), c.profileName)
}

// ok ends the cell if err is not nil, and reports whether the cell goes on.
func (c *cell) ok(err error) bool {
	if err != nil {
		c.fail(err)
	}
	return c.ctx.Err() == nil
}

func (c *cell) close() {
	c.fail(nil)
	for _, undo := range c.undo {
		undo()
	}
	c.lab.Close()
}

func machine() string {
	description := fmt.Sprintf("%d cores", runtime.NumCPU())
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if processors, err := fs.CPUInfo(); err == nil && len(processors) > 0 {
			description += " of " + processors[0].ModelName
		}
		if memory, err := fs.Meminfo(); err == nil && memory.MemTotalBytes != nil {
			description += fmt.Sprintf(", %.0f GiB", float64(*memory.MemTotalBytes)/(1<<30))
		}
	}
	return fmt.Sprintf("%s, %s/%s, %s", description, runtime.GOOS, runtime.GOARCH, runtime.Version())
}
