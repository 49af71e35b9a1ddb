package publish_test

import (
	"slices"
	"testing"
	"time"

	"github.com/waybill/waybill/publish"
)

// sighting is an observation, with the completion that it must get alone and after an unresolved attempt.
type sighting struct {
	observation       publish.Observation
	alone, afterDoubt publish.Completion
}

func provesTheID(failure publish.Failure) bool {
	return failure.Origin() == publish.OriginBrokerRefusal &&
		slices.Contains([]publish.Code{"ID_CONFLICT", "ID_WITHDRAWN", "BATCH_REFUSED"}, failure.Code())
}

// everySighting includes observations that were built from invalid parts.
func everySighting() []sighting {
	all := []sighting{{publish.Observation{}, publish.Ambiguous, publish.Ambiguous}}
	add := func(observation publish.Observation, completion publish.Completion, alone, afterDoubt bool) {
		verdict := map[bool]publish.Completion{true: completion, false: publish.Ambiguous}
		all = append(all, sighting{observation, verdict[alone], verdict[afterDoubt]})
	}
	for level := range publish.LevelReplicatedSynced + 2 {
		durable := level >= publish.LevelStored && level <= publish.LevelReplicatedSynced
		add(publish.Stored(level, seventh), publish.Confirmed, durable, durable)
		add(publish.Stored(level, publish.Position{}), publish.Confirmed, false, false)
	}
	for _, failure := range everyFailure() {
		add(publish.NotQueued(failure), publish.Rejected, failure.Valid(), false)
		for transmission := range publish.Transmitted + 2 {
			unsent := transmission == publish.NotTransmitted && failure.Valid()
			refused := transmission == publish.Transmitted && failure.Origin() == publish.OriginBrokerRefusal
			add(publish.Failed(transmission, failure), publish.Rejected, unsent || refused, refused && provesTheID(failure))
		}
	}
	return all
}

func workingJournal(attempts []*publish.Attempt) []bool {
	return slices.Repeat([]bool{true}, len(attempts))
}

func decide(journal publish.Journal, observation publish.Observation, since time.Time) publish.Result {
	attempts := []publish.Attempt{{MessageID: "order-1", At: noon, UnresolvedSince: since, Observation: observation}}
	return publish.Decide(publish.Record(journal, attempts)[0])
}

func TestDecideYieldsTheOneLegalResult(t *testing.T) {
	for _, seen := range everySighting() {
		for _, test := range []struct {
			since, wantSince time.Time
			want             publish.Completion
		}{{time.Time{}, noon, seen.alone}, {earlier, earlier, seen.afterDoubt}, {noon.Add(time.Hour), noon, seen.afterDoubt}} {
			result := decide(workingJournal, seen.observation, test.since)
			requireLegal(t, result)
			if test.want != publish.Ambiguous {
				test.wantSince = time.Time{}
			}
			if result.Completion() != test.want || !result.UnresolvedSince().Equal(test.wantSince) || !result.EvidenceRecorded() {
				t.Fatalf("%+v since %v gave %+v, want %v", seen.observation, test.since, fieldsOf(result), test.want)
			}
		}
	}
}

func TestAnUnrecordedAttemptProvesNothing(t *testing.T) {
	result := publish.Decide(publish.Recorded{})
	requireLegal(t, result)
	if result.Completion() != publish.Ambiguous || result.EvidenceRecorded() {
		t.Errorf("got %+v", fieldsOf(result))
	}
}

func TestAFailedJournalChangesNoVerdict(t *testing.T) {
	for name, journal := range map[string]publish.Journal{
		"absent":   nil,
		"refusing": func(attempts []*publish.Attempt) []bool { return make([]bool, len(attempts)) },
		"silent":   func([]*publish.Attempt) []bool { return nil },
	} {
		for _, seen := range everySighting() {
			for _, since := range []time.Time{{}, earlier} {
				want := fieldsOf(decide(workingJournal, seen.observation, since))
				want.EvidenceRecorded = want.Completion == publish.Confirmed
				if got := fieldsOf(decide(journal, seen.observation, since)); got != want {
					t.Fatalf("%s journal: got %+v, want %+v", name, got, want)
				}
			}
		}
	}
}

func TestRecordJournalsOnlyWhatTheBrokerDoesNotHold(t *testing.T) {
	stored := publish.Stored(publish.LevelSynced, seventh)
	var journalled []string
	records := publish.Record(func(attempts []*publish.Attempt) []bool {
		for _, attempt := range attempts {
			journalled = append(journalled, attempt.MessageID)
		}
		return []bool{false, true}
	}, []publish.Attempt{{MessageID: "a", Observation: stored}, {MessageID: "b"}, {MessageID: "c", Observation: stored}, {MessageID: "d"}})

	var recorded []bool
	for _, record := range records {
		recorded = append(recorded, publish.Decide(record).EvidenceRecorded())
	}
	if !slices.Equal(journalled, []string{"b", "d"}) || !slices.Equal(recorded, []bool{true, false, true, true}) {
		t.Errorf("journalled %v, recorded %v", journalled, recorded)
	}
}

func TestAfterDoubtNeverLosesIt(t *testing.T) {
	for _, result := range everyLegalResult() {
		failure, _ := result.Failure()
		want, wantSince := publish.Ambiguous, earlier
		proved := result.Evidence().Transmission() == publish.Transmitted && provesTheID(failure)
		if result.Completion() == publish.Confirmed || result.Completion() == publish.Rejected && proved {
			want, wantSince = result.Completion(), time.Time{}
		}
		folded := result.AfterDoubt(earlier)
		requireLegal(t, folded)
		if folded.Completion() != want || !folded.UnresolvedSince().Equal(wantSince) || folded.MessageID() != result.MessageID() {
			t.Fatalf("%+v became %+v, want %v", fieldsOf(result), fieldsOf(folded), want)
		}
		if folded.AfterDoubt(noon) != folded || result.AfterDoubt(time.Time{}) != result {
			t.Fatalf("a later doubt, or none, changed %+v", fieldsOf(result))
		}
	}
}

func TestABatchRefusalProvesAsMuchAsItsCause(t *testing.T) {
	for _, cause := range everyFailure() {
		for _, since := range []time.Time{{}, earlier} {
			member := decide(nil, publish.Failed(publish.Transmitted, cause), since)
			neighbour := decide(nil, publish.Failed(publish.Transmitted, cause.BatchRefusal("why")), since)
			requireLegal(t, neighbour)
			if neighbour.Completion() != member.Completion() {
				t.Fatalf("%+v since %v: the member is %v, its neighbour %v", cause, since, member.Completion(), neighbour.Completion())
			}
		}
	}
}
