package policy_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/policy"
	"github.com/waybill/waybill/internal/push/provider"
)

const lease = time.Minute

var (
	start   = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	retry   = policy.Retry{MaxAttempts: 3, Backoff: time.Second, MaxWait: time.Hour, ReconcileWindow: 15 * time.Minute}
	contact = map[string]policy.Contact{
		"plain":        {Retry: retry},
		"deduplicates": {Retry: retry, Capabilities: provider.Capabilities{ReceiverDeduplicates: true}},
		"reconcilable": {Retry: retry, Capabilities: provider.Capabilities{Reconcilable: true}},
		"unusable":     {Retry: retry, Unusable: true},
	}
)

// outcome returns "accepted", "ambiguous" or a category of rejection.
func outcome(name string, hint time.Duration) attempt.Outcome {
	o := attempt.Observation{Transmission: attempt.Answered, RetryAfter: &hint}
	return attempt.Judge(o, func(attempt.Observation) attempt.Reading {
		return attempt.Reading{Accepted: name == "accepted", Refusal: attempt.Category(name)}
	})
}

// dispatcher plays the policy's one caller.
type dispatcher struct {
	policy.Delivery
	now      time.Time
	attempts int
}

func newDispatcher(contacts ...string) *dispatcher {
	d := &dispatcher{now: start}
	for _, name := range contacts {
		d.Contacts = append(d.Contacts, contact[name])
	}
	return d
}

func (d *dispatcher) decide() policy.Decision { return policy.Decide(d.Delivery, d.now) }
func (d *dispatcher) add(e policy.Event)      { d.History = append(d.History, e) }
func (d *dispatcher) lastID() string          { return strconv.Itoa(d.attempts) }

func (d *dispatcher) begin(decision policy.Decision) {
	d.now = decision.At
	d.attempts++
	d.add(policy.Intent(d.lastID(), decision.Contact, d.now, d.now.Add(lease)))
}

func (d *dispatcher) play(t *testing.T, line string) {
	words := append(strings.Fields(line), "", "")
	hint, _ := time.ParseDuration(words[2])
	switch verb, object := words[0], words[1]; verb {
	case "begin", "send":
		if d.decide().Action != policy.Send {
			t.Fatalf("%q, but the policy says %s", line, d.describe())
		}
		if d.begin(d.decide()); verb == "send" {
			d.add(policy.Judged(d.lastID(), outcome(object, hint), d.now))
		}
	case "judge":
		d.add(policy.Judged(object, outcome(words[2], 0), d.now))
	case "report":
		d.add(policy.Reported(attempt.Report{AttemptID: object, Fate: attempt.Fate(words[2])}, d.now))
	case "after":
		wait, _ := time.ParseDuration(object)
		d.now = d.now.Add(wait)
	case "expires":
		life, _ := time.ParseDuration(object)
		d.ExpiresAt = start.Add(life)
	case "operator":
		d.add(policy.Event{Kind: policy.Kind(object), At: d.now})
	default:
		t.Fatalf("unknown step %q", line)
	}
}

func (d *dispatcher) describe() string {
	decision := d.decide()
	text := fmt.Sprint(decision.Action, " ", decision.Reason)
	if !decision.At.IsZero() {
		text += fmt.Sprintf(" #%d in %v", decision.Contact, decision.At.Sub(d.now).Round(time.Second))
	}
	if decision.AmbiguousAttempt {
		text += " +ambiguous"
	}
	if decision.DuplicateRisk {
		text += " +duplicate"
	}
	if decision.InvalidContacts != nil {
		text += fmt.Sprint(" invalid", decision.InvalidContacts)
	}
	return text
}

// A transcript names the contact points, then has a line for each step and the decision that follows it.
func TestTranscripts(t *testing.T) {
	for name, transcript := range transcripts {
		t.Run(name, func(t *testing.T) {
			lines := strings.Split(transcript, "\n")
			d := newDispatcher(strings.Fields(lines[0])...)
			for _, line := range lines[1:] {
				step, want, _ := strings.Cut(line, "=> ")
				d.play(t, step)
				if got := d.describe(); got != want {
					t.Fatalf("after %q: got %q, want %q", strings.TrimSpace(step), got, want)
				}
			}
		})
	}
}
