// Command bench measures Waybill beside Dapr's JetStream component. docs/performance.md has the method.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/waybill/waybill/bench/peer"
	"github.com/waybill/waybill/bench/report"
	"github.com/waybill/waybill/bench/result"
	"github.com/waybill/waybill/bench/rows"
)

const (
	quickRound = 500 * time.Millisecond
	// clientGCPercent keeps the load generator's collector from taking the cores that it shares with the servers.
	clientGCPercent = 400
)

var (
	names    = flag.String("rows", "main", "the rows to run, separated by commas: names, groups such as replicas, or main, wide or all")
	list     = flag.Bool("list", false, "list the rows")
	quick    = flag.Bool("quick", false, "halve the rounds, and leave out Dapr with CloudEvents, plain nats.go and gRPC echo")
	asJSON   = flag.Bool("json", false, "print one JSON object for each row and payload size")
	rounds   = flag.Int("rounds", 5, "how many rounds each median is of")
	duration = flag.Duration("duration", 0, "the length of a round (default 1s, or 500ms with --quick)")
	payload  = flag.Int("payload", 0, "run only those of the rows' payload sizes that have this many `bytes`")
	dir      = flag.String("dir", "", "keep the servers' data under this `directory`, on the disk to measure (default: the temporary directory)")
	save     = flag.String("save", "", "append the results to this `file`")
	profile  = flag.String("profile", "", "write a CPU profile of Waybill for each round to this `directory`")
	page     = flag.Bool("report", false, "measure nothing, and rewrite the performance page from the saved results named as arguments")
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	if len(os.Args) > 1 && os.Args[1] == peer.Command {
		return peer.Serve(os.Args[2:])
	}
	flag.Parse()
	selected, err := rows.Select(strings.Split(*names, ","))
	switch {
	case err != nil:
		return err
	case *page:
		return writePage(flag.Args())
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; choose rows with --rows", flag.Arg(0))
	case *rounds < 1 || *duration < 0:
		return errors.New("--rounds and --duration must be positive")
	case *list:
		for _, row := range rows.All() {
			fmt.Printf("%-26s%s\n", row.Name, row.Title)
		}
		return nil
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return measure(ctx, selected)
}

func measure(ctx context.Context, selected []rows.Row) (err error) {
	options := rows.Options{Rounds: *rounds, Duration: cmp.Or(*duration, time.Second), References: !*quick}
	if *quick {
		options.Duration = cmp.Or(*duration, quickRound)
	}
	if *payload != 0 && !slices.ContainsFunc(selected, func(row rows.Row) bool { return slices.Contains(row.Payloads, *payload) }) {
		return fmt.Errorf("none of the rows has a payload of %d bytes", *payload)
	}
	if options.Dir, err = os.MkdirTemp(*dir, "waybill-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(options.Dir)
	if *profile != "" {
		if options.Profiler, err = rows.NewProfiler(*profile, options.Dir); err != nil {
			return err
		}
	}
	debug.SetGCPercent(clientGCPercent)
	if !*asJSON {
		fmt.Print(report.Preamble)
	}
	// A row that fails gives no figures and fails the run, but does not cost the other rows theirs.
	var failures []error
	for _, row := range selected {
		for _, size := range row.Payloads {
			if ctx.Err() == nil && size == cmp.Or(*payload, size) {
				failures = append(failures, measureAndShow(ctx, row, size, options))
			}
		}
	}
	return errors.Join(append(failures, ctx.Err())...)
}

func measureAndShow(ctx context.Context, row rows.Row, size int, options rows.Options) error {
	measured, err := row.Measure(ctx, size, options)
	if err != nil {
		return err
	}
	if *asJSON {
		err = json.NewEncoder(os.Stdout).Encode(measured)
	} else {
		report.Text(os.Stdout, measured)
	}
	if *save != "" {
		err = errors.Join(err, result.Append(*save, measured))
	}
	return err
}

func writePage(paths []string) error {
	if len(paths) == 0 {
		return errors.New("--report needs at least one file that --save or --json wrote")
	}
	results, err := result.Read(paths...)
	if err != nil {
		return err
	}
	all := rows.All()
	place := func(r result.Result) int {
		return slices.IndexFunc(all, func(row rows.Row) bool { return row.Name == r.Shape })
	}
	results = slices.DeleteFunc(results, func(r result.Result) bool { return place(r) < 0 })
	slices.SortFunc(results, func(a, b result.Result) int { return cmp.Or(place(a)-place(b), a.Payload-b.Payload) })
	return report.Write("../docs", results)
}
