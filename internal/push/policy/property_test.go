package policy_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/policy"
)

// world knows what really became of each attempt, which the policy does not.
type world struct {
	*dispatcher
	random *rand.Rand
	// arrived holds the contact point of each attempt that reached the recipient.
	arrived map[string]int
	resends int
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// copies is how often the recipient got the message.
func (w *world) copies() int {
	n, seen := 0, map[int]bool{}
	for _, i := range w.arrived {
		if !seen[i] || !w.Contacts[i].Capabilities.ReceiverDeduplicates {
			n++
		}
		seen[i] = true
	}
	return n
}

func (w *world) send(decision policy.Decision) {
	w.begin(decision)
	fate := pick(w.random, "accepted", "ambiguous", "ambiguous", "crash", "throttled", "transient", "auth", "permanent", "invalid_contact")
	if fate == "accepted" || (fate == "ambiguous" || fate == "crash") && w.random.IntN(2) == 0 {
		w.arrived[w.lastID()] = decision.Contact
	}
	if fate != "crash" {
		w.add(policy.Judged(w.lastID(), outcome(fate, pick(w.random, 0, time.Minute)), w.now))
	}
}

// step reports whether anything is left to do. The operator is truthful, but may resend rashly.
func (w *world) step(decision policy.Decision) bool {
	_, arrived := w.arrived[w.lastID()]
	switch {
	case decision.Action == policy.Send:
		w.send(decision)
	case decision.Action == policy.Reconcile && arrived && w.random.IntN(2) == 0:
		w.add(policy.Reported(attempt.Report{AttemptID: w.lastID(), Fate: attempt.FateAccepted}, w.now))
	case decision.Action == policy.Await || decision.Action == policy.Reconcile:
		w.now = decision.At
	case decision.Action != policy.Park:
		return false
	case w.random.IntN(3) == 0:
		w.resends++
		w.add(policy.Event{Kind: policy.KindResend, At: w.now})
	case len(w.arrived) > 0:
		w.add(policy.Event{Kind: policy.KindMarkDelivered, At: w.now})
	default:
		w.add(policy.Event{Kind: policy.KindMarkNotDelivered, At: w.now})
	}
	return true
}

func (w *world) violation(before policy.Flags, d policy.Decision) string {
	switch {
	case len(w.History) > 500:
		return "it does not end"
	case w.copies() > 1+w.resends:
		return "a duplicate that no operator asked for"
	case len(w.arrived) > 1 && !d.DuplicateRisk:
		return "a duplicate without its flag"
	case before.AmbiguousAttempt && !d.AmbiguousAttempt, before.DuplicateRisk && !d.DuplicateRisk:
		return "a flag was cleared"
	case d.Action == policy.Fail && len(w.arrived) > 0:
		return "failed, but it arrived"
	case d.Action == policy.Succeed && len(w.arrived) == 0:
		return "succeeded, but it did not arrive"
	case d.Action == policy.Send && w.Contacts[d.Contact].Unusable:
		return "sent to an unusable contact point"
	case d.Action == policy.Send && d.Reason != policy.ReasonOperatorResend && !d.At.Before(w.ExpiresAt):
		return "sent after expiry"
	default:
		return ""
	}
}

func TestDecisionsStayTrueToWhatReallyHappened(t *testing.T) {
	endings := map[policy.Reason]int{}
	for seed := range uint64(20_000) {
		random := rand.New(rand.NewPCG(seed, 0))
		contacts := make([]string, 1+random.IntN(3))
		for i := range contacts {
			contacts[i] = pick(random, "plain", "deduplicates", "reconcilable", "unusable")
		}
		w := &world{dispatcher: newDispatcher(contacts...), random: random, arrived: map[string]int{}}
		w.ExpiresAt = start.Add(pick(random, 90*time.Second, 1000*time.Hour))
		var decision policy.Decision
		for going := true; going; going = w.step(decision) {
			before := decision.Flags
			decision = w.decide()
			if violation := w.violation(before, decision); violation != "" {
				t.Fatalf("seed %d: %s: %s after %+v", seed, violation, w.describe(), w.History)
			}
		}
		endings[decision.Reason]++
	}
	if len(endings) < 7 {
		t.Errorf("the runs reached too few endings: %v", endings)
	}
}

func TestBackoffSaturates(t *testing.T) {
	d := newDispatcher("plain")
	d.Contacts[0].Retry.MaxAttempts = 200
	for range 200 {
		decision := d.decide()
		if wait := decision.At.Sub(d.now); wait > time.Hour || d.attempts > 13 && wait < 48*time.Minute {
			t.Fatalf("attempt %d waits %v", d.attempts+1, wait)
		}
		d.begin(decision)
		d.add(policy.Judged(d.lastID(), outcome("transient", 0), d.now))
	}
}
