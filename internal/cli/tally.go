package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/publish"
)

// tally reports the results of lines as they come, in order, and sums them up.
type tally struct {
	*printer
	meter   *progress
	started time.Time

	stored, duplicates, rejected, ambiguous int64
	lastLine                                int
	outcome                                 exitStatus
	unresolvedSince                         time.Time
	// stopper is the first failure that is not a line's own, so that later lines would meet it too.
	stopper publish.Failure
	// run is neighbouring lines that failed alike and have not been reported yet.
	run struct {
		first, last int
		result      publish.Result
	}
}

func newTally(s *session) *tally {
	meter := newProgress(s.remark)
	if s.asJSON && isTerminal(s.cmd.OutOrStdout()) {
		meter = &progress{}
	}
	return &tally{printer: &s.printer, meter: meter, started: time.Now()}
}

func (t *tally) add(number int, result publish.Result) {
	if t.asJSON {
		t.json(convert.PublishResultToProto(result))
	}
	t.lastLine, t.outcome = number, max(t.outcome, exitOfPublish(result.Completion()))
	switch position, confirmed := result.Position(); {
	case confirmed && position.Duplicate:
		t.duplicates++
	case confirmed:
		t.stored++
	case result.Completion() == publish.Rejected:
		t.rejected++
	default:
		t.ambiguous++
		t.unresolvedSince = publish.Earliest(t.unresolvedSince, result.UnresolvedSince())
	}
	if failure, failed := result.Failure(); failed {
		t.addFailure(number, result, failure)
	} else {
		t.reportRun()
	}
	t.meter.show(t.counts)
}

func (t *tally) addFailure(number int, result publish.Result, failure publish.Failure) {
	switch failure.Code() {
	case publish.CodeInvalidArgument, publish.CodeIDConflict, publish.CodeIDWithdrawn, publish.CodeBeyondHorizon,
		publish.CodeKeyHeld, publish.CodeBatchRefused:
	default:
		t.stopper = cmp.Or(t.stopper, failure)
	}
	if earlier, _ := t.run.result.Failure(); earlier != failure || t.run.result.Completion() != result.Completion() {
		t.reportRun()
		t.run.first, t.run.result = number, result
	}
	t.run.last = number
}

func (t *tally) reportRun() {
	if t.run.first == 0 {
		return
	}
	place := fmt.Sprintf("line %d", t.run.first)
	if t.run.last > t.run.first {
		place = fmt.Sprintf("lines %d to %d", t.run.first, t.run.last)
	} else if id := t.run.result.MessageID(); id != "" {
		place += " (" + safeText(id) + ")"
	}
	failure, _ := t.run.result.Failure()
	t.meter.clear()
	t.notef("%s: %s %s", place, t.run.result.Completion(), failure)
	t.run.first, t.run.result = 0, publish.Result{}
}

// idle shows what is known while the input is silent.
func (t *tally) idle() {
	if !t.stopper.Valid() {
		t.reportRun()
	}
	_ = t.out.Flush()
}

func (t *tally) counts() string {
	return fmt.Sprintf("%s confirmed (%s new, %s already stored), %s rejected, %s ambiguous", humanize.Comma(t.stored+t.duplicates),
		humanize.Comma(t.stored), humanize.Comma(t.duplicates), humanize.Comma(t.rejected), humanize.Comma(t.ambiguous))
}

func (t *tally) summarize() {
	t.reportRun()
	t.meter.clear()
	say := t.linef
	if t.asJSON {
		say = t.notef
	}
	say("%s in %s", t.counts(), time.Since(t.started).Round(time.Millisecond))
}
