// Package report shows results: as text while they come in, and as the tables and chart of the performance page.
package report

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill/waybill/bench/result"
)

// Preamble says what the figures mean.
const Preamble = `Dapr is the JetStream component of dapr/components-contrib behind a thin gRPC server, with its fastest settings:
raw payloads, parallel handlers, unconfirmed acks. Every broker syncs before it answers. Figures are medians.
`

var textColumns = []struct{ heading, figure string }{
	{"msg/s", result.Rate}, {"p50 ms", result.P50}, {"p99 ms", result.P99}, {"MiB", result.Memory},
	{"broker MiB", result.BrokerMemory}, {"CPU us/msg", result.CPU}, {"broker us", result.BrokerCPU},
}

// Text prints one result.
func Text(out io.Writer, measured result.Result) {
	heading := measured.Shape + " " + size(measured.Payload)
	if measured.Ratio > 0 {
		heading += ": " + ratio(measured.Ratio)
	}
	fmt.Fprintf(out, "\n%-40s", heading)
	for _, column := range textColumns {
		fmt.Fprintf(out, "%11s", column.heading)
	}
	for _, side := range measured.Sides {
		fmt.Fprintf(out, "\n  %-38s", side.Name)
		others := maps.Clone(side.Median)
		for _, column := range textColumns {
			fmt.Fprintf(out, "%11s", figure(side.Median, column.figure))
			delete(others, column.figure)
		}
		printNamed(out, others)
	}
	printNamed(out, measured.Facts)
	fmt.Fprintln(out)
}

func printNamed(out io.Writer, figures result.Figures) {
	for _, name := range slices.Sorted(maps.Keys(figures)) {
		fmt.Fprintf(out, "\n    %-36s%11s", name, figure(figures, name))
	}
}

func figure(figures result.Figures, name string) string {
	value, measured := figures[name]
	if !measured {
		return "-"
	}
	return number(value)
}

// number keeps three significant digits, and at most two decimals.
func number(value float64) string {
	switch magnitude := math.Abs(value); {
	case magnitude >= 999_500:
		return number(value/1e6) + "M"
	case magnitude >= 999.5:
		return number(value/1e3) + "k"
	case magnitude >= 99.95:
		return strconv.FormatFloat(value, 'f', 0, 64)
	case magnitude >= 9.995:
		return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0")
	}
	return strconv.FormatFloat(math.Round(value*100)/100, 'f', -1, 64)
}

func ratio(value float64) string {
	if value == 0 {
		return "-"
	}
	return number(value) + "x"
}

func size(bytes int) string {
	switch {
	case bytes%(1<<20) == 0:
		return fmt.Sprintf("%d MiB", bytes>>20)
	case bytes%1e6 == 0:
		return fmt.Sprintf("%d MB", bytes/1e6)
	case bytes%(1<<10) == 0:
		return fmt.Sprintf("%d KiB", bytes>>10)
	}
	return fmt.Sprintf("%d B", bytes)
}
