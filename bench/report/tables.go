package report

import (
	"slices"
	"strings"

	"github.com/waybill/waybill/bench/result"
)

// table is Markdown with a line for each result. The first column is text, and the others are aligned right.
func table(results []result.Result, headings []string, cells func(result.Result) []string) string {
	if len(results) == 0 {
		return "Not measured.\n"
	}
	line := func(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }
	text := line(headings) + "|---" + strings.Repeat("|--:", len(headings)-1) + "|\n"
	for _, measured := range results {
		text += line(cells(measured))
	}
	return text
}

// sideAt is empty if the result has no such side.
func sideAt(measured result.Result, index int) result.Side {
	if index >= len(measured.Sides) {
		return result.Side{}
	}
	return measured.Sides[index]
}

func figures(of result.Figures, names ...string) (cells []string) {
	for _, name := range names {
		cells = append(cells, figure(of, name))
	}
	return cells
}

func sideBySide(results []result.Result) string {
	headings := []string{"Shape", "Size", "Waybill", "Dapr", "Ratio", "p50 ms", "p99 ms", "Memory MiB"}
	return table(results, headings, func(r result.Result) []string {
		ours, theirs := r.Sides[0].Median, sideAt(r, 1).Median
		pair := func(name string) string { return figure(ours, name) + " / " + figure(theirs, name) }
		return []string{
			r.Title, size(r.Payload), figure(ours, result.Rate), figure(theirs, result.Rate), "**" + ratio(r.Ratio) + "**",
			pair(result.P50), pair(result.P99), pair(result.Memory),
		}
	})
}

func references(results []result.Result) string {
	results = slices.DeleteFunc(slices.Clone(results), func(r result.Result) bool { return len(r.Sides) <= 2 })
	headings := []string{"Shape", "Size"}
	for i := 2; len(results) > 0 && i < len(results[0].Sides); i++ {
		headings = append(headings, results[0].Sides[i].Name)
	}
	return table(results, headings, func(r result.Result) []string {
		cells := []string{r.Title, size(r.Payload)}
		for _, side := range r.Sides[2:] {
			cells = append(cells, figure(side.Median, result.Rate))
		}
		return cells
	})
}

func againstItself(results []result.Result) string {
	return table(results, []string{"Case", "Size", "Rate", "Compared with", "Its rate", "Ratio"}, func(r result.Result) []string {
		other := sideAt(r, 1)
		return []string{r.Title, size(r.Payload), figure(r.Sides[0].Median, result.Rate), other.Name, figure(other.Median, result.Rate), ratio(r.Ratio)}
	})
}

func held(results []result.Result) string {
	results = slices.DeleteFunc(slices.Clone(results), func(r result.Result) bool { return r.Facts[result.Held] == 0 })
	headings := []string{
		"Held", "Restart s", "With the broker s", "Lookup p50 ms", "Lookup p99 ms", "Anonymous MiB",
		"Anonymous MiB a million", "File-backed MiB a million", "Broker MiB after the lookups",
	}
	return table(results, headings, func(r result.Result) []string {
		return figures(r.Facts, result.Held, result.Restart, result.RestartWithBroker, result.LookupP50, result.LookupP99,
			result.Anonymous, result.AnonymousGrowth, result.FileBackedGrowth, result.BrokerAfterLookups)
	})
}

func overload(results []result.Result) string {
	headings := []string{
		"Size", "Capacity", "Offered", "Confirmed", "Rejected %", "Of those, with a retry-after %", "Ambiguous %",
		"Refusal p50 ms", "Refusal p99 ms", "Peak resident MiB",
	}
	return table(results, headings, func(r result.Result) []string {
		return append([]string{size(r.Payload), figure(sideAt(r, 1).Median, result.Rate)},
			figures(r.Sides[0].Median, result.Offered, result.Rate, result.RejectedShare, result.RetryAfter, result.AmbiguousShare,
				result.RefusalP50, result.RefusalP99, result.PeakResident)...)
	})
}
