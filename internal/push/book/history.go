package book

import (
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/policy"
	"github.com/waybill/waybill/internal/stored"
)

// MaxHistoryBytes is the size, of some ten thousand attempts, at which a history takes no more resends.
const MaxHistoryBytes = 2 << 20

// kinds gives each kind its stored number.
var kinds = []policy.Kind{"", policy.KindIntent, policy.KindOutcome, policy.KindReport, policy.KindMarkDelivered, policy.KindMarkNotDelivered, policy.KindResend}

// Event is an entry of a history. Its AttemptID is filled in from Nonce when it is read.
type Event struct {
	policy.Event
	// Nonce identifies the attempt, or the operator's request.
	Nonce uint64
	// Provider is set for an intent.
	Provider string
	// Deduplicates and ReconcileWindow say how an intent's provider ends a doubt. The window is 0 if it makes no reports.
	Deduplicates    bool
	ReconcileWindow time.Duration
	// Uncounted makes the policy pass over the attempt that has this outcome.
	Uncounted bool
}

// Add appends to the history of a delivery that is not in a book yet.
func (d *Delivery) Add(event *Event) {
	d.history = stored.Append(slices.Clip(d.history), &stored.PushHistory{Events: []*stored.PushEvent{event.encode()}})
}

// BeginAfresh makes the policy pass over the history so far.
func (d *Delivery) BeginAfresh() { d.historyStart = uint32(len(d.history)) }

// HistoryFull reports whether the history has reached MaxHistoryBytes.
func (d *Delivery) HistoryFull() bool { return len(d.history) >= MaxHistoryBytes }

// Events returns the whole history.
func (d *Delivery) Events() []Event {
	// A history was encoded by Add, or decoded once by Apply.
	events, _ := decodeEvents(d.history)
	return events
}

// PolicyEvents returns the history that the policy goes by.
func (d *Delivery) PolicyEvents() []policy.Event {
	events, _ := decodeEvents(d.history[d.historyStart:])
	var uncounted map[uint64]bool
	for i := range events {
		if events[i].Uncounted {
			if uncounted == nil {
				uncounted = map[uint64]bool{}
			}
			uncounted[events[i].Nonce] = true
		}
	}
	counted := make([]policy.Event, 0, len(events))
	for i := range events {
		if !uncounted[events[i].Nonce] {
			counted = append(counted, events[i].Event)
		}
	}
	return counted
}

func (e *Event) encode() *stored.PushEvent {
	out := &stored.PushEvent{
		Kind: uint32(slices.Index(kinds, e.Kind)), At: stored.Nanos(e.At), Nonce: e.Nonce, Operator: e.Operator,
		Contact: uint32(e.Contact), Provider: e.Provider, LeaseEnd: stored.Nanos(e.LeaseEnd),
		Deduplicates: e.Deduplicates, ReconcileWindow: int64(e.ReconcileWindow),
		Fate: string(e.Report.Fate), Code: e.Report.Code, Reference: e.Report.Reference,
	}
	if e.Kind == policy.KindOutcome {
		seen := e.Outcome.Observation()
		out.ObservedAt, out.Transmission, out.Cause, out.Stage = stored.Nanos(seen.At), string(seen.Transmission), string(seen.Cause), string(seen.Stage)
		out.Status, out.Code, out.Reference = uint32(seen.Status), seen.Code, seen.Reference
		out.RetryAfter, out.InvalidSince = (*int64)(seen.RetryAfter), stored.Nanos(seen.InvalidSince)
		out.Completion, out.Category, out.Wait = string(e.Outcome.Completion()), string(e.Outcome.Category()), int64(e.Outcome.Wait())
		out.Uncounted = e.Uncounted
	}
	return out
}

func decodeEvents(encoded []byte) ([]Event, error) {
	if len(encoded) == 0 {
		return nil, nil
	}
	var history stored.PushHistory
	if err := proto.Unmarshal(encoded, &history); err != nil {
		return nil, err
	}
	events := make([]Event, len(history.GetEvents()))
	for i, in := range history.GetEvents() {
		if err := events[i].decode(in); err != nil {
			return nil, err
		}
	}
	return events, nil
}

func (e *Event) decode(in *stored.PushEvent) (err error) {
	if in.GetKind() == 0 || int(in.GetKind()) >= len(kinds) {
		return errMalformed
	}
	e.Kind, e.At, e.Nonce, e.Operator = kinds[in.GetKind()], stored.Time(in.GetAt()), in.GetNonce(), in.GetOperator()
	e.Contact, e.Provider, e.LeaseEnd = int(in.GetContact()), in.GetProvider(), stored.Time(in.GetLeaseEnd())
	e.Deduplicates, e.ReconcileWindow = in.GetDeduplicates(), time.Duration(in.GetReconcileWindow())
	e.AttemptID, e.Uncounted = strconv.FormatUint(e.Nonce, 36), in.GetUncounted()
	if e.Kind == policy.KindReport {
		e.Report = attempt.Report{AttemptID: e.AttemptID, Fate: attempt.Fate(in.GetFate()), Code: in.GetCode(), Reference: in.GetReference()}
	}
	if e.Kind == policy.KindOutcome {
		e.Outcome, err = attempt.NewOutcome(
			attempt.Verdict{Completion: attempt.Completion(in.GetCompletion()), Category: attempt.Category(in.GetCategory()), Wait: time.Duration(in.GetWait())},
			attempt.Observation{
				At: stored.Time(in.GetObservedAt()), Transmission: attempt.Transmission(in.GetTransmission()), Cause: attempt.Cause(in.GetCause()),
				Stage: attempt.Stage(in.GetStage()), Status: int(in.GetStatus()), Code: in.GetCode(), Reference: in.GetReference(),
				RetryAfter: (*time.Duration)(in.RetryAfter), InvalidSince: stored.Time(in.GetInvalidSince()),
			})
	}
	return err
}
