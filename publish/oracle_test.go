package publish_test

import (
	"slices"
	"testing"
	"time"

	"github.com/waybill/waybill/publish"
)

// The oracle states the rules a second time, over plain words, and shares no code with the package.

type facts struct {
	queued       bool
	transmission string
	accepted     bool
	level        string
}

var nineFacts = []facts{
	{false, "NOT_TRANSMITTED", false, "NONE"},
	{true, "NOT_TRANSMITTED", false, "NONE"},
	{true, "MAY_HAVE_BEEN_TRANSMITTED", false, "NONE"},
	{true, "TRANSMITTED", false, "NONE"},
	{true, "TRANSMITTED", true, "NONE"},
	{true, "TRANSMITTED", true, "STORED"},
	{true, "TRANSMITTED", true, "SYNCED"},
	{true, "TRANSMITTED", true, "REPLICATED"},
	{true, "TRANSMITTED", true, "REPLICATED_SYNCED"},
}

type claim struct {
	facts
	completion     string
	position       bool
	failure        bool
	origin, advice string
}

var twelveRules = []struct {
	err    error
	broken func(claim) bool
}{
	{publish.ErrConfirmedNotAccepted, func(c claim) bool { return c.completion == "CONFIRMED" && !c.accepted }},
	{publish.ErrConfirmedAtLevelNone, func(c claim) bool { return c.completion == "CONFIRMED" && c.level == "NONE" }},
	{publish.ErrConfirmedWithoutPosition, func(c claim) bool { return c.completion == "CONFIRMED" && !c.position }},
	{publish.ErrConfirmedWithFailure, func(c claim) bool { return c.completion == "CONFIRMED" && c.failure }},
	{publish.ErrRejectedButAccepted, func(c claim) bool { return c.completion == "REJECTED" && c.accepted }},
	{publish.ErrRejectedMaybeTransmitted, func(c claim) bool {
		return c.completion == "REJECTED" && c.transmission == "MAY_HAVE_BEEN_TRANSMITTED"
	}},
	{publish.ErrMissingFailure, func(c claim) bool { return (c.completion == "REJECTED" || c.completion == "AMBIGUOUS") && !c.failure }},
	{publish.ErrRejectedWithoutRefusal, func(c claim) bool {
		return c.completion == "REJECTED" && c.transmission == "TRANSMITTED" && c.origin != "BROKER_REFUSAL"
	}},
	{publish.ErrAmbiguousButAbsent, func(c claim) bool {
		refused := c.transmission == "TRANSMITTED" && !c.accepted && c.origin == "BROKER_REFUSAL"
		return c.completion == "AMBIGUOUS" && (c.transmission == "NOT_TRANSMITTED" || refused)
	}},
	{publish.ErrAmbiguousWithLevel, func(c claim) bool { return c.completion == "AMBIGUOUS" && c.level != "NONE" }},
	{publish.ErrUnconfirmedWithPosition, func(c claim) bool {
		return (c.completion == "REJECTED" || c.completion == "AMBIGUOUS") && c.position
	}},
	{publish.ErrAmbiguousAdvisesNewID, func(c claim) bool { return c.completion == "AMBIGUOUS" && c.advice == "NEW_ID" }},
}

func firstBrokenRule(c claim) error {
	for _, rule := range twelveRules {
		if rule.broken(c) {
			return rule.err
		}
	}
	return nil
}

func factsOf(e publish.Evidence) facts {
	return facts{e.QueuedLocally(), e.Transmission().String(), e.BrokerAccepted(), e.Level().String()}
}

func claimOf(f publish.ResultFields) claim {
	return claim{
		factsOf(f.Evidence), f.Completion.String(), f.Position.Sequence > 0,
		f.Failure.Code() != "", f.Failure.Origin().String(), f.Failure.Advice().String(),
	}
}

func fieldsOf(r publish.Result) publish.ResultFields {
	position, _ := r.Position()
	failure, _ := r.Failure()
	return publish.ResultFields{
		Completion: r.Completion(), Evidence: r.Evidence(), MessageID: r.MessageID(), Position: position, Failure: failure,
		RememberedUntil: r.RememberedUntil(), EvidenceRecorded: r.EvidenceRecorded(), UnresolvedSince: r.UnresolvedSince(),
	}
}

func requireLegal(t *testing.T, r publish.Result) {
	t.Helper()
	c := claimOf(fieldsOf(r))
	unspecified := c.completion == "UNSPECIFIED" || c.failure && (c.origin == "UNSPECIFIED" || c.advice == "UNSPECIFIED")
	if err := firstBrokenRule(c); err != nil || unspecified || !slices.Contains(nineFacts, c.facts) {
		t.Fatalf("illegal result %+v: %v", c, err)
	}
}

var (
	noon        = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
	earlier     = noon.Add(-time.Minute)
	seventh     = publish.Position{Sequence: 7, StoredAt: noon}
	both        = []bool{false, true}
	completions = []publish.Completion{publish.Confirmed, publish.Rejected, publish.Ambiguous}
)

// eachEvidenceInput includes, for each enum, zero and the first unknown number.
func eachEvidenceInput(visit func(queued bool, transmission publish.Transmission, accepted bool, level publish.Level)) {
	for _, queued := range both {
		for transmission := range publish.Transmitted + 2 {
			for _, accepted := range both {
				for level := range publish.LevelReplicatedSynced + 2 {
					visit(queued, transmission, accepted, level)
				}
			}
		}
	}
}

func everyEvidence() (all []publish.Evidence) {
	eachEvidenceInput(func(queued bool, transmission publish.Transmission, accepted bool, level publish.Level) {
		if evidence, err := publish.NewEvidence(queued, transmission, accepted, level); err == nil {
			all = append(all, evidence)
		}
	})
	return all
}

// everyFailure starts with none. Its codes are those that a decision tells apart, and one that it does not.
func everyFailure() []publish.Failure {
	all := []publish.Failure{{}}
	for _, code := range []publish.Code{publish.CodeIDConflict, publish.CodeIDWithdrawn, publish.CodeBatchRefused, publish.CodeBrokerRefused} {
		for origin := range publish.OriginBrokerOther + 1 {
			for advice := range publish.RetryNewID + 1 {
				if failure, err := publish.NewFailure(code, "why", origin, advice); err == nil {
					all = append(all, failure)
				}
			}
		}
	}
	return all
}

// everyOutcome is each evidence, position and failure, without a completion.
func everyOutcome() (all []publish.ResultFields) {
	for _, evidence := range everyEvidence() {
		for _, position := range []publish.Position{{}, seventh} {
			for _, failure := range everyFailure() {
				all = append(all, publish.ResultFields{
					Evidence: evidence, MessageID: "order-1", Position: position, Failure: failure,
					RememberedUntil: noon.Add(time.Hour), EvidenceRecorded: true, UnresolvedSince: noon,
				})
			}
		}
	}
	return all
}
