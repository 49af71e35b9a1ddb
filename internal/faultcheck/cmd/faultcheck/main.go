// Command faultcheck makes the long run of the fault checker. It exits with 1 if a promise was broken.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/waybill/waybill/internal/faultcheck"
	"github.com/waybill/waybill/internal/faultkit/procs"
)

func main() {
	log.SetFlags(0)
	options := faultcheck.Options{Logf: log.Printf}
	flag.Uint64Var(&options.Seed, "seed", rand.Uint64N(1e6), "the seed of all choices; random unless given")
	flag.IntVar(&options.Confirmed, "confirmed", 340_000, "confirmed publishes in each mode")
	flag.IntVar(&options.Faults, "faults", 67, "faults in each mode, not counting those that overlap them")
	flag.DurationVar(&options.LongestOutage, "outage", 6*time.Second, "the longest that one fault lasts")
	flag.DurationVar(&options.Patience, "patience", 2*time.Minute, "how long a recovery may take")
	only := flag.String("only", "", "inject only these faults, separated by commas")
	mode := flag.String("mode", "all", "embedded, single, cluster or all")
	flag.Parse()
	options.Only = strings.FieldsFunc(*only, func(r rune) bool { return r == ',' })
	modes := slices.DeleteFunc(slices.Clone(faultcheck.Modes), func(m faultcheck.Mode) bool { return *mode != "all" && *mode != m.Name })
	if len(modes) == 0 || flag.NArg() > 0 || options.LongestOutage < 0 || options.Faults < 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := runAll(modes, options); err != nil {
		log.Fatal(err)
	}
}

// runAll runs the modes side by side, since each spends much of its time waiting out faults.
func runAll(modes []faultcheck.Mode, options faultcheck.Options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	log.Printf("seed %d", options.Seed)
	outcomes := make(chan error)
	for _, options.Mode = range modes {
		go func(options faultcheck.Options) { outcomes <- runOne(ctx, options) }(options)
	}
	var err error
	for range modes {
		err = errors.Join(err, <-outcomes)
	}
	return err
}

func runOne(ctx context.Context, options faultcheck.Options) error {
	dir, err := os.MkdirTemp("", "faultcheck-"+options.Mode.Name+"-")
	if err != nil {
		return err
	}
	report, err := faultcheck.Run(ctx, procs.New(dir), options)
	if err == nil {
		if fmt.Print(report); len(report.Violations) == 0 {
			return os.RemoveAll(dir)
		}
		err = errors.New("promises were broken")
	}
	return fmt.Errorf("%s: %w; the logs and data are in %s", options.Mode.Name, err, dir)
}
