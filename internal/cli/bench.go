package cli

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/waybill/waybill/internal/cli/load"
	"github.com/waybill/waybill/publish"
)

func newBenchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "bench", Short: "Measure a deployment's rate and latency",
		Long: `Measure a deployment's rate and latency. This loads the server fully, so other callers will notice.
Each shape makes a topic named waybill-bench-*, writes at most 1,000,000 messages or 512 MiB, and deletes it.

  unary1    one caller, one message a call
  unary64   64 such callers
  batch100  one caller, 100 messages a call
  stream    the pipelined publisher
  receive   a subscriber that drains a backlog and acks; latency is from handler to SETTLED`,
	}
	payload, duration := uint64(256), 3*time.Second
	shapes := cmd.Flags().StringSlice("shape", load.Shapes, "the `SHAPES` to run, with commas")
	cmd.Flags().Var(sizeFlag{&payload}, "payload", "the size of a message's data")
	cmd.Flags().Var(durationFlag{&duration}, "duration", "how long each shape runs")
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		if payload > publish.MaxDataBytes || duration == 0 {
			return usagef("--payload is at most 1MiB, and --duration is more than 0")
		}
		for _, shape := range *shapes {
			if !slices.Contains(load.Shapes, shape) {
				return usagef("unknown shape %q; choose from %s", shape, strings.Join(load.Shapes, ", "))
			}
		}
		for i, shape := range *shapes {
			figures, err := load.Measure(ctx, s.client, load.Config{Shape: shape, Payload: int(payload), Duration: duration})
			if err == nil {
				err = s.printFigures(figures, i == 0)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (p *printer) printFigures(figures load.Figures, first bool) error {
	if p.asJSON {
		_ = json.NewEncoder(p.out).Encode(figures)
	} else if first {
		p.linef("%-9s %8s %12s %10s %10s", "SHAPE", "PAYLOAD", "MESSAGES/S", "P50", "P99")
	}
	p.linef("%-9s %8s %12s %7.2f ms %7.2f ms", figures.Shape, humanize.IBytes(uint64(figures.Payload)), humanize.Comma(int64(figures.Rate)),
		figures.P50Millis, figures.P99Millis)
	return p.flush()
}
