package publish_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/waybill/waybill/publish"
)

func TestExactlyNineEvidenceValuesExist(t *testing.T) {
	if got := len(everyEvidence()); got != 9 {
		t.Errorf("%d values, want 9", got)
	}
	eachEvidenceInput(func(queued bool, transmission publish.Transmission, accepted bool, level publish.Level) {
		input := facts{queued, transmission.String(), accepted, level.String()}
		var want error
		switch {
		case slices.Contains(nineFacts, input):
		case input.transmission == "UNSPECIFIED" || input.level == "UNSPECIFIED":
			want = publish.ErrUnknownValue
		case accepted && input.transmission != "TRANSMITTED":
			want = publish.ErrAcceptedNotTransmitted
		case !accepted && input.level != "NONE":
			want = publish.ErrLevelNotAccepted
		default:
			want = publish.ErrTransmittedNotQueued
		}
		evidence, err := publish.NewEvidence(queued, transmission, accepted, level)
		if !errors.Is(err, want) || evidence.Valid() != (want == nil) || want == nil && factsOf(evidence) != input {
			t.Errorf("%+v gave %+v and %v, want the error %v", input, evidence, err, want)
		}
	})
}

func TestNewResultNamesTheFirstBrokenRule(t *testing.T) {
	firstBroken := map[error]int{}
	for _, fields := range everyOutcome() {
		for _, fields.Completion = range completions {
			want := firstBrokenRule(claimOf(fields))
			result, err := publish.NewResult(fields)
			if !errors.Is(err, want) || result.Valid() != (want == nil) {
				t.Fatalf("%+v gave %v, want %v", claimOf(fields), err, want)
			}
			firstBroken[err]++
		}
	}
	delete(firstBroken, nil)
	if len(firstBroken) != 12 {
		t.Errorf("want twelve rules that some input breaks first, got %v", firstBroken)
	}
}

func TestNoOutcomeAdmitsTwoCompletions(t *testing.T) {
	for _, fields := range everyOutcome() {
		var admitted []publish.Completion
		for _, fields.Completion = range completions {
			if _, err := publish.NewResult(fields); err == nil {
				admitted = append(admitted, fields.Completion)
			}
		}
		if len(admitted) > 1 {
			t.Errorf("%+v admits %v", claimOf(fields), admitted)
		}
	}
}

func everyLegalResult() (all []publish.Result) {
	for _, fields := range everyOutcome() {
		for _, fields.Completion = range completions {
			if result, err := publish.NewResult(fields); err == nil {
				all = append(all, result)
			}
		}
	}
	return all
}

func TestResultKeepsItsFields(t *testing.T) {
	for _, result := range everyLegalResult() {
		var wantSince time.Time
		if result.Completion() == publish.Ambiguous {
			wantSince = noon
		}
		if result.MessageID() != "order-1" || !result.RememberedUntil().Equal(noon.Add(time.Hour)) ||
			!result.EvidenceRecorded() || !result.UnresolvedSince().Equal(wantSince) {
			t.Fatalf("got %+v", fieldsOf(result))
		}
	}
}

func TestUnknownAndZeroValuesAreRefused(t *testing.T) {
	for _, fields := range everyOutcome() {
		for _, fields.Completion = range []publish.Completion{0, publish.Ambiguous + 1, 255} {
			if _, err := publish.NewResult(fields); !errors.Is(err, publish.ErrUnknownValue) {
				t.Fatalf("completion %d gave %v", fields.Completion, err)
			}
		}
		fields.Evidence = publish.Evidence{}
		for _, fields.Completion = range completions {
			if _, err := publish.NewResult(fields); !errors.Is(err, publish.ErrUnknownValue) {
				t.Fatalf("zero evidence gave %v", err)
			}
		}
	}
	for _, zero := range []interface{ Valid() bool }{
		publish.Result{}, publish.Evidence{}, publish.Failure{}, publish.Finding{}, publish.Position{}, publish.Level(0),
	} {
		if zero.Valid() {
			t.Errorf("the zero %T is valid", zero)
		}
	}
}

func TestNewFailure(t *testing.T) {
	for origin := range publish.OriginBrokerOther + 2 {
		for advice := range publish.RetryNewID + 2 {
			var want error
			if origin.String() == "UNSPECIFIED" || advice.String() == "UNSPECIFIED" {
				want = publish.ErrUnknownValue
			}
			if _, err := publish.NewFailure("LATER_CODE", "why", origin, advice); !errors.Is(err, want) {
				t.Errorf("origin %d and advice %d gave %v, want %v", origin, advice, err, want)
			}
		}
	}
	if _, err := publish.NewFailure("", "why", publish.OriginLocal, publish.RetryNever); !errors.Is(err, publish.ErrNoCode) {
		t.Errorf("no code gave %v", err)
	}
	if got := publish.Code("LATER_CODE").Failure("why").String(); got != "INTERNAL: why" {
		t.Errorf("an unknown code gave %s", got)
	}
}

func TestRetryAfterIsNeverNegative(t *testing.T) {
	failure := publish.CodeBrokerSilent.Failure("why")
	if kept, err := failure.WithRetryAfter(-1); !errors.Is(err, publish.ErrNegativeRetryAfter) || kept != failure {
		t.Errorf("a negative hint gave %v and %v", kept, err)
	}
	if _, err := (publish.Failure{}).WithRetryAfter(1); !errors.Is(err, publish.ErrNoCode) {
		t.Errorf("a hint on no failure gave %v", err)
	}
	hinted, err := failure.WithRetryAfter(0)
	if wait, known := hinted.RetryAfter(); err != nil || wait != 0 || !known {
		t.Errorf("a hint of zero gave %v, %v and %v", wait, known, err)
	}
}
