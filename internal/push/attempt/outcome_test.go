package attempt_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/waybill/waybill/internal/push/attempt"
)

var (
	now          = time.Date(2030, 5, 6, 7, 8, 9, 0, time.UTC)
	answered     = attempt.Observation{At: now, Transmission: attempt.Answered, Status: 429}
	observations = []attempt.Observation{attempt.Unsent(attempt.CauseRefused, now), attempt.Unobserved(now), answered}
	categories   = []attempt.Category{"", "bogus", attempt.Throttled, attempt.Transient, attempt.Permanent, attempt.InvalidContact, attempt.Auth}
	waits        = []time.Duration{-1, 0, time.Second}
)

func TestEveryRuleRefusesSomethingAndTheRestIsLegal(t *testing.T) {
	broken, legal := map[error]int{}, map[string]int{}
	for _, o := range observations {
		for _, completion := range []attempt.Completion{"", "bogus", attempt.Accepted, attempt.Rejected, attempt.Ambiguous} {
			for _, category := range categories {
				for _, wait := range waits {
					if _, err := attempt.NewOutcome(attempt.Verdict{Completion: completion, Category: category, Wait: wait}, o); err != nil {
						broken[err]++
					} else {
						legal[string(o.Transmission)+" "+string(completion)]++
					}
				}
			}
		}
	}
	// A rejection has five categories, three of which may carry a wait.
	want := map[string]int{"not_sent REJECTED": 8, "unanswered AMBIGUOUS": 2, "answered ACCEPTED": 1, "answered REJECTED": 8, "answered AMBIGUOUS": 2}
	if !reflect.DeepEqual(legal, want) || len(broken) != 8 {
		t.Errorf("legal: %v, refused: %v", legal, broken)
	}
}

func TestJudgeIsTotalAndLegal(t *testing.T) {
	all := append([]attempt.Observation{{}, {Transmission: attempt.NotSent}, attempt.Unsent("from_a_later_version", now)}, observations...)
	for _, o := range all {
		for _, hint := range []*time.Duration{nil, new(-time.Hour), new(time.Hour)} {
			o.RetryAfter = hint
			for _, category := range categories {
				for _, wait := range waits {
					checkJudged(t, o, attempt.Reading{Refusal: category, Wait: wait})
					checkJudged(t, o, attempt.Reading{Accepted: true, Refusal: category, Wait: wait})
				}
			}
		}
	}
}

func checkJudged(t *testing.T, o attempt.Observation, reading attempt.Reading) {
	t.Helper()
	outcome := attempt.Judge(o, func(attempt.Observation) attempt.Reading { return reading })
	verdict := attempt.Verdict{Completion: outcome.Completion(), Category: outcome.Category(), Wait: outcome.Wait()}
	if _, err := attempt.NewOutcome(verdict, outcome.Observation()); err != nil {
		t.Errorf("%+v read as %+v gave the illegal %v: %v", o, reading, outcome, err)
	}
	if o.Validate() != nil && outcome.Completion() != attempt.Ambiguous {
		t.Errorf("the invalid %+v gave %v", o, outcome)
	}
}

func TestANegativeHintLeavesA429Throttled(t *testing.T) {
	o := answered
	o.RetryAfter = new(-5 * time.Second)
	got := attempt.Judge(o, func(attempt.Observation) attempt.Reading { return attempt.Reading{Refusal: attempt.Throttled} })
	if got.Category() != attempt.Throttled || got.Wait() != 0 || !got.ProviderAtFault() {
		t.Errorf("got %v, wait %v", got, got.Wait())
	}
}
