package book

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/policy"
	"github.com/waybill/waybill/internal/stored"
)

const maxFinished = 6

// dump shows everything that a book can be asked, through each of its orderings.
func dump(b *Book) string {
	var text strings.Builder
	fmt.Fprintln(&text, b.Head(), b.Tally(), b.finishedDeliveries, len(b.unreported))
	for state := Waiting; state < stateCount; state++ {
		for d := range b.InState(state, Key{}) {
			fmt.Fprintln(&text, *d, len(b.WithID(d.MessageID)), b.Unreported(d.Unreported) == d)
		}
	}
	for _, d := range b.ChangedAfter(0, 1000) {
		fmt.Fprint(&text, d.Key)
	}
	for _, lane := range []Lane{{"a", false}, {"a", true}, {"b", false}, {"b", true}} {
		due, next := b.CountDue(lane, 50, 1000)
		fmt.Fprintln(&text, due, next)
	}
	_, timer := b.NextTimer()
	fmt.Fprintln(&text, timer, slices.Collect(b.InvalidContacts(0)))
	return text.String()
}

func shuffle(dice *rand.Rand, d Delivery) Delivery {
	d.State, d.Due, d.Contact, d.Queued = State(1+dice.IntN(int(Dropped))), 1+dice.Int64N(100), uint32(dice.IntN(2)), dice.IntN(5) == 0
	d.Reason, d.Unreported = []policy.Reason{policy.ReasonFirst, policy.ReasonRetry}[dice.IntN(2)], dice.Uint64()*uint64(dice.IntN(2))
	if d.Add(&Event{Event: policy.Intent("", 1, time.Unix(1, 0), time.Unix(2, 0)), Nonce: d.Unreported}); dice.IntN(9) == 0 {
		d.BeginAfresh()
	}
	return d
}

func change(dice *rand.Rand, b *Book) {
	sequence, hash := 1+dice.Uint64N(12), HashContact("a", fmt.Sprint(dice.IntN(4)))
	switch known, luck := b.Of(sequence), dice.IntN(10); {
	case luck == 0:
		b.MarkInvalid(&stored.InvalidContact{Hash: hash[:]})
	case luck == 1:
		b.ClearInvalid(hash)
	case len(known) > 0:
		b.Put(shuffle(dice, *known[dice.IntN(len(known))]))
	default:
		for index := range 1 + dice.Uint32N(3) {
			b.Put(shuffle(dice, Delivery{Key: Key{sequence, index}, MessageID: fmt.Sprint(sequence % 9), Contacts: []Contact{{"a", hash, 1}, {"b", hash, 0}}}))
		}
	}
}

func TestRecordsSnapshotsAndRollbacksAgree(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		dice, options := rand.New(rand.NewPCG(seed, 1)), Options{KeepsFailed: seed%2 == 0, MaxFinished: maxFinished}
		writer, reader := New(options), New(options)
		for round := range 150 {
			for range dice.IntN(6) {
				change(dice, writer)
			}
			writer.Trim()
			if record := writer.AppendChange(nil); dice.IntN(3) == 0 {
				writer.Rollback()
			} else if writer.Commit(); reader.Apply(record) != nil {
				t.Fatalf("seed %d, round %d: the record is refused", seed, round)
			}
			if round%10 == 0 {
				if reader = New(options); reader.Apply(writer.AppendSnapshot(nil)) != nil {
					t.Fatalf("seed %d, round %d: the snapshot is refused", seed, round)
				}
			}
			if got, want := dump(reader), dump(writer); got != want || writer.finishedDeliveries > maxFinished {
				t.Fatalf("seed %d, round %d: the reader has\n%s\nand the writer\n%s", seed, round, got, want)
			}
			// Instances take turns.
			if round%7 == 0 {
				writer, reader = reader, writer
			}
		}
	}
}

func TestOnlyWhatHasFinishedIsForgottenOldestFirst(t *testing.T) {
	t.Parallel()
	b := New(Options{KeepsFailed: true, MaxFinished: 1})
	for sequence, state := range []State{Waiting, Parked, Failed, Accepted, Accepted} {
		b.Put(Delivery{Key: Key{Sequence: uint64(sequence)}, MessageID: "m", State: state})
	}
	b.Put(Delivery{MessageID: "m", State: Accepted})
	b.Trim()
	var kept []uint64
	for _, d := range b.WithID("m") {
		kept = append(kept, d.Sequence)
	}
	if !slices.Equal(kept, []uint64{0, 1, 2}) {
		t.Errorf("it keeps %v", kept)
	}
}

func TestAHistoryKeepsEvidenceAndHidesUncountedAttempts(t *testing.T) {
	t.Parallel()
	at := time.Unix(100, 0).UTC()
	seen := attempt.Observation{At: at, Transmission: attempt.Answered, Status: 429, Code: "20429", RetryAfter: new(time.Duration(0))}
	outcome, err := attempt.NewOutcome(attempt.Verdict{Completion: attempt.Rejected, Category: attempt.Throttled, Wait: time.Second}, seen)
	if err != nil {
		t.Fatal(err)
	}
	var d Delivery
	for nonce := uint64(1); nonce <= 2; nonce++ {
		d.Add(&Event{Event: policy.Intent("", 0, at, at), Nonce: nonce})
		d.Add(&Event{Event: policy.Judged("", outcome, at), Nonce: nonce, Uncounted: nonce == 1})
	}
	counted := d.PolicyEvents()
	if len(d.Events()) != 4 || len(counted) != 2 || counted[0].AttemptID != "2" {
		t.Fatalf("the policy sees %+v", counted)
	}
	if got := counted[1].Outcome; got.String() != outcome.String() || got.Wait() != time.Second || got.Observation().RetryAfter == nil {
		t.Errorf("the outcome came back as %v", got)
	}
}

func TestAnotherVersionIsRefused(t *testing.T) {
	t.Parallel()
	err := New(Options{}).Apply(stored.Encode(&stored.PushChange{Head: &stored.PushHead{Version: 2}}))
	if err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("got %v", err)
	}
}
