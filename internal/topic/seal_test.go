package topic

import (
	"testing"
	"time"

	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/publish"
)

func TestASealHoldsForALaterInstanceUntilItLapses(t *testing.T) {
	b, origin := newBench(t), &stored.TopicStart{Record: 1, Sequence: 1}
	accepts := func(topic *Topic) bool {
		attempt := &publish.Attempt{}
		topic.Publish(t.Context(), []Submission{{&publish.Message{ID: "late"}, attempt}}, false).Wait()
		return attempt.Observation.Accepted()
	}
	first := b.open("T", origin)
	b.fill(first, "m", 1)
	b.check(first.Seal(t.Context(), first.End()))
	// The saved index now ends after the record that set the seal.
	first.saved.running.Wait()
	first.Withdraw(t.Context(), "withdrawn", time.Time{})
	first.saved.running.Wait()

	later := b.open("T", origin)
	if start, _, _ := later.CutBefore(later.End().Sequence); accepts(later) || start != nil {
		t.Fatalf("a sealed topic took a message, or can be trimmed to %v", start)
	}
	later.AdvanceTime(time.Now().Add(sealFor))
	if !accepts(later) {
		t.Error("the seal has not lapsed")
	}
}
