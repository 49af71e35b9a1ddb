package attempt_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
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
	stored, err := json.Marshal(outcome)
	var read attempt.Outcome
	if err == nil {
		err = json.Unmarshal(stored, &read)
	}
	if err != nil || !reflect.DeepEqual(read, outcome) {
		t.Errorf("%+v read as %+v gave %v, stored and read as %v: %v", o, reading, outcome, read, err)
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

func TestStoredForm(t *testing.T) {
	const stored = `{"completion":"REJECTED","category":"throttled","observation":{"v":1,"at":"2030-05-06T07:08:09Z","transmission":"answered","status":429}}`
	var outcome attempt.Outcome
	if err := json.Unmarshal([]byte(stored), &outcome); err != nil || outcome.String() != "REJECTED (throttled): answered, status 429" {
		t.Errorf("read %v: %v", outcome, err)
	}
	for change, want := range map[[2]string]error{
		{`"v":1`, `"v":2`}:                               attempt.ErrUnknownVersion,
		{`"answered"`, `"teleported"`}:                   attempt.ErrUnknownTransmission,
		{`"answered"`, `"unanswered"`}:                   attempt.ErrCauseMismatch,
		{`"answered"`, `"unanswered","cause":"timeout"`}: attempt.ErrRejectedWithoutProof,
	} {
		if err := json.Unmarshal([]byte(strings.Replace(stored, change[0], change[1], 1)), &outcome); !errors.Is(err, want) {
			t.Errorf("%v: got %v, want %v", change, err, want)
		}
	}
	if _, err := json.Marshal(attempt.Outcome{}); err == nil {
		t.Error("stored the zero outcome")
	}
}
