package settlement_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

var (
	both     = []bool{false, true}
	failures = []publish.Failure{{}, publish.CodeReceiptStale.Failure("why")}
)

// firstBrokenRule is the oracle: the rules a second time, completion by completion.
func firstBrokenRule(f settlement.ResultFields) error {
	type rule struct {
		holds bool
		err   error
	}
	failed := f.Failure.Code() != ""
	rules, known := map[string][]rule{
		"SETTLED": {
			{f.BrokerConfirmed, settlement.ErrSettledNotConfirmed},
			{!f.RedeliveryPossible, settlement.ErrSettledRedeliverable},
			{!failed, settlement.ErrSuccessWithFailure},
		},
		"RELEASED": {{f.RedeliveryPossible, settlement.ErrRedeliveryRuledOut}, {!failed, settlement.ErrSuccessWithFailure}},
		"REJECTED": {{failed, settlement.ErrMissingFailure}},
		"AMBIGUOUS": {
			{f.RedeliveryPossible, settlement.ErrRedeliveryRuledOut},
			{!f.BrokerConfirmed, settlement.ErrAmbiguousConfirmed},
			{failed, settlement.ErrMissingFailure},
		},
	}[f.Completion.String()]
	if !known || f.Level.String() == "UNSPECIFIED" {
		return publish.ErrUnknownValue
	}
	for _, rule := range rules {
		if !rule.holds {
			return rule.err
		}
	}
	return nil
}

func fieldsOf(r settlement.Result) settlement.ResultFields {
	failure, _ := r.Failure()
	return settlement.ResultFields{
		Completion: r.Completion(), BrokerConfirmed: r.BrokerConfirmed(), RedeliveryPossible: r.RedeliveryPossible(), Level: r.Level(), Failure: failure,
	}
}

// eachInput visits every level, with zero and an unknown one, every failure and every pair of flags.
func eachInput(visit func(level publish.Level, failure publish.Failure, first, second bool)) {
	for level := range publish.LevelReplicatedSynced + 2 {
		for _, failure := range failures {
			for _, first := range both {
				for _, second := range both {
					visit(level, failure, first, second)
				}
			}
		}
	}
}

func TestNewResultNamesTheFirstBrokenRule(t *testing.T) {
	firstBroken := map[error]int{}
	for completion := range settlement.Ambiguous + 2 {
		eachInput(func(level publish.Level, failure publish.Failure, confirmed, redelivery bool) {
			fields := settlement.ResultFields{
				Completion: completion, BrokerConfirmed: confirmed, RedeliveryPossible: redelivery, Level: level, Failure: failure,
			}
			want := firstBrokenRule(fields)
			result, err := settlement.NewResult(fields)
			if !errors.Is(err, want) || result.Valid() != (want == nil) || want == nil && fieldsOf(result) != fields {
				t.Fatalf("%+v gave %+v and %v, want %v", fields, result, err, want)
			}
			firstBroken[err]++
		})
	}
	delete(firstBroken, nil)
	delete(firstBroken, publish.ErrUnknownValue)
	if len(firstBroken) != 6 {
		t.Errorf("want six rules that some input breaks first, got %v", firstBroken)
	}
}

func TestDecideYieldsTheOneLegalResult(t *testing.T) {
	ifLogged := map[settlement.Action]settlement.Completion{
		settlement.Ack: settlement.Settled, settlement.DeadLetter: settlement.Settled, settlement.Release: settlement.Released,
	}
	for action := range settlement.DeadLetter + 2 {
		eachInput(func(level publish.Level, failure publish.Failure, unanswered, settledElsewhere bool) {
			logged := level >= publish.LevelStored && level <= publish.LevelReplicatedSynced
			want := settlement.Ambiguous
			if logged && ifLogged[action] != 0 {
				want = ifLogged[action]
			} else if !logged && failure.Valid() && !unanswered {
				want = settlement.Rejected
			}
			gone := want == settlement.Settled || want == settlement.Rejected && settledElsewhere

			seen := settlement.Observation{Level: level, Failure: failure, MayHaveBeenWritten: unanswered, MessageSettled: settledElsewhere}
			got := fieldsOf(settlement.Decide(action, seen))
			if err := firstBrokenRule(got); err != nil || got.Completion != want || got.RedeliveryPossible == gone {
				t.Fatalf("action %d and %+v gave %+v (%v), want %v", action, seen, got, err, want)
			}
			if got.BrokerConfirmed != (got.Level != publish.LevelNone) || got.BrokerConfirmed && got.Level != level {
				t.Fatalf("action %d and %+v gave the level %v", action, seen, got.Level)
			}
		})
	}
}

func TestValidateNamesTheBadField(t *testing.T) {
	type request = settlement.Request
	const week = 7 * 24 * time.Hour
	for _, test := range []struct {
		input interface{ Validate() error }
		want  string
	}{
		{&request{Action: settlement.Ack}, ""},
		{&request{Action: settlement.Release, Delay: new(week)}, ""},
		{&request{Action: settlement.Release, Delay: new(time.Duration(0)), Unprocessed: true}, ""},
		{&request{Action: settlement.DeadLetter, Reason: strings.Repeat("r", 1024)}, ""},
		{&settlement.Extension{}, ""},
		{&settlement.Extension{Lease: 12 * time.Hour}, ""},
		{&request{}, "action"},
		{&request{Action: settlement.DeadLetter + 1}, "action"},
		{&request{Action: settlement.Ack, Delay: new(time.Second)}, "delay"},
		{&request{Action: settlement.DeadLetter, Unprocessed: true}, "unprocessed"},
		{&request{Action: settlement.Release, Delay: new(week + 1)}, "delay"},
		{&request{Action: settlement.Release, Delay: new(time.Duration(-1))}, "delay"},
		{&request{Action: settlement.DeadLetter, Reason: strings.Repeat("r", 1025)}, "reason"},
		{&request{Action: settlement.DeadLetter, Reason: "\xff"}, "reason"},
		{&settlement.Extension{Lease: -1}, "lease"},
		{&settlement.Extension{Lease: 12*time.Hour + 1}, "lease"},
	} {
		err := test.input.Validate()
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v gave %v, want an error about %q", test.input, err, test.want)
		}
	}
}
