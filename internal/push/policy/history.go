// Package policy decides what to do next for one recipient. It is pure: the
// decision depends on the history, the adapters' declared capabilities and the
// time given, so every instance reaches the same one.
package policy

import (
	"time"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/provider"
)

// Delivery is one message on its way to one recipient.
type Delivery struct {
	// Contacts are the recipient's contact points, in fallback order.
	Contacts []Contact
	// ExpiresAt is the time from which only an operator starts an attempt. Zero means never.
	ExpiresAt time.Time
	// History only ever grows.
	History []Event
}

// Contact is what the policy needs to know about a contact point.
type Contact struct {
	// Capabilities must come from the adapter that would send.
	Capabilities provider.Capabilities
	Retry        Retry
	// Unusable says that the contact point is on record as invalid, or that its provider is gone.
	Unusable bool
}

// Kind tells events apart.
type Kind string

// The values of Kind. The last three are an operator's; see Check.
const (
	KindIntent           Kind = "intent"
	KindOutcome          Kind = "outcome"
	KindReport           Kind = "report"
	KindMarkDelivered    Kind = "mark_delivered"
	KindMarkNotDelivered Kind = "mark_not_delivered"
	KindResend           Kind = "resend"
)

// Event is one entry of a history. The record that stores events carries their format version.
type Event struct {
	Kind Kind
	// At is when the event was added to the history.
	At        time.Time
	AttemptID string
	// Contact is the index of an intent's contact point.
	Contact int
	// LeaseEnd is when an intent without an outcome becomes ambiguous.
	LeaseEnd time.Time
	Outcome  attempt.Outcome
	Report   attempt.Report
	// Operator names who acted, for the record.
	Operator string
}

// Intent is the event that must be durable before an attempt is sent.
func Intent(attemptID string, contact int, at, leaseEnd time.Time) Event {
	return Event{Kind: KindIntent, At: at, AttemptID: attemptID, Contact: contact, LeaseEnd: leaseEnd}
}

// Judged is the event for an attempt's outcome. A definite outcome that comes
// late replaces an ambiguous one; nothing replaces a definite one.
func Judged(attemptID string, outcome attempt.Outcome, at time.Time) Event {
	return Event{Kind: KindOutcome, At: at, AttemptID: attemptID, Outcome: outcome}
}

// Reported is the event for a provider's callback.
func Reported(report attempt.Report, at time.Time) Event {
	return Event{Kind: KindReport, At: at, AttemptID: report.AttemptID, Report: report}
}
