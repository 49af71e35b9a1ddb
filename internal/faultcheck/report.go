package faultcheck

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/waybill/waybill/internal/faultcheck/check"
	"github.com/waybill/waybill/publish"
)

// Report is the outcome of a run.
type Report struct {
	Mode       string
	Seed       uint64
	Violations []check.Violation
	// Faults counts the faults that happened, by name.
	Faults map[string]int
	// Events counts what the history and the streams hold, by names such as "publish CONFIRMED".
	Events map[string]int
	// SlowestRecovery is the longest time from the end of a fault until every instance served everything again.
	SlowestRecovery time.Duration
	Took            time.Duration
}

func (r *Report) countHistory(recorded *recorder) {
	type outcome struct {
		what       string
		completion fmt.Stringer
		code       publish.Code
	}
	outcomes := map[outcome]int{}
	for _, topic := range recorded.history.Topics {
		for i := range topic.Publishes {
			outcomes[outcome{"publish", topic.Publishes[i].Completion, topic.Publishes[i].Code}]++
		}
		for _, finding := range topic.Findings {
			outcomes[outcome{"finding", finding.Holding, finding.Code}]++
		}
		for _, cancel := range topic.Cancels {
			r.Events["cancel "+string(cancel.Effect)]++
		}
	}
	for _, subscription := range recorded.subscriptions {
		r.Events["delivery"] += len(subscription.Deliveries)
		for i := range subscription.Settles {
			outcomes[outcome{"settle", subscription.Settles[i].Completion, subscription.Settles[i].Code}]++
		}
		for _, redrive := range subscription.Redrives {
			r.Events["redrive "+string(redrive.Effect)]++
		}
		for _, letter := range subscription.DeadLetters {
			if letter.Final {
				r.Events["dead letter "+string(letter.Cause)]++
			}
		}
	}
	for o, count := range outcomes {
		r.Events[fmt.Sprint(o.what, " ", o.completion)] += count
		if o.code != "" {
			r.Events[fmt.Sprint(o.what, " ", o.completion, " ", o.code)] += count
		}
	}
	r.countPushes(recorded.history.Pushes)
	r.Events["publish result not journaled"] = int(recorded.unjournaled.Load())
}

func (r *Report) countStreams(streams *check.Streams) {
	for _, topic := range streams.Topics {
		r.Events["topic entries trimmed"] += int(max(topic.TrimmedBefore, 1) - 1)
	}
	for _, records := range streams.Ledgers {
		next := uint64(1)
		for _, record := range records {
			r.Events["subscription log records checked"]++
			r.Events["subscription log records purged unseen"] += int(record.Position - next)
			next = record.Next
		}
	}
}

// String gives the counts, and the first violations of each rule.
func (r *Report) String() string {
	const shownEach = 3
	var text strings.Builder
	faults := 0
	for _, count := range r.Faults {
		faults += count
	}
	fmt.Fprintf(&text, "%s, seed %d: %d violations, %d faults, slowest recovery %.1f s, %.0f s in all\n",
		r.Mode, r.Seed, len(r.Violations), faults, r.SlowestRecovery.Seconds(), r.Took.Seconds())
	broken := map[string]int{}
	for _, violation := range r.Violations {
		if broken["VIOLATED "+violation.Rule]++; broken["VIOLATED "+violation.Rule] <= shownEach {
			fmt.Fprintln(&text, violation)
		}
	}
	for _, counts := range []map[string]int{r.Faults, r.Events, broken} {
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			fmt.Fprintf(&text, "%10d  %s\n", counts[name], name)
		}
	}
	return text.String()
}
