package server

import (
	"encoding/hex"

	"google.golang.org/protobuf/types/known/durationpb"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/internal/push/adapters"
	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/book"
	"github.com/waybill/waybill/internal/push/dispatch"
	"github.com/waybill/waybill/internal/push/policy"
	"github.com/waybill/waybill/internal/push/provider"
	"github.com/waybill/waybill/internal/stored"
)

// maxShownHistory bounds the attempts, and the decisions, that a delivery is sent with.
const maxShownHistory = 100

var pushActions = map[waybillv1.PushAction]policy.Kind{
	waybillv1.PushAction_PUSH_ACTION_MARK_DELIVERED:     policy.KindMarkDelivered,
	waybillv1.PushAction_PUSH_ACTION_MARK_NOT_DELIVERED: policy.KindMarkNotDelivered,
	waybillv1.PushAction_PUSH_ACTION_RESEND:             policy.KindResend,
}

var attemptCompletions = map[attempt.Completion]waybillv1.AttemptCompletion{
	attempt.Accepted:  waybillv1.AttemptCompletion_ATTEMPT_COMPLETION_ACCEPTED,
	attempt.Rejected:  waybillv1.AttemptCompletion_ATTEMPT_COMPLETION_REJECTED,
	attempt.Ambiguous: waybillv1.AttemptCompletion_ATTEMPT_COMPLETION_AMBIGUOUS,
}

func notificationFromProto(in *waybillv1.Notification) *dispatch.Notification {
	content := in.GetContent()
	n := &dispatch.Notification{
		ID: in.GetId(), ExpireAt: convert.TimeFromProto(in.GetExpireAt()),
		Content:     provider.Content{Title: content.GetTitle(), Body: content.GetBody(), HTML: content.GetHtml(), Data: content.GetData()},
		TraceParent: in.GetTraceContext().GetTraceparent(), TraceState: in.GetTraceContext().GetTracestate(),
	}
	for _, recipient := range in.GetRecipients() {
		converted := dispatch.Recipient{ID: recipient.GetId()}
		for _, point := range recipient.GetContactPoints() {
			converted.Contacts = append(converted.Contacts,
				dispatch.ContactPoint{Provider: point.GetProvider(), Address: point.GetAddress(), RegisteredAt: convert.TimeFromProto(point.GetRegisteredAt())})
		}
		n.Recipients = append(n.Recipients, converted)
	}
	return n
}

func pushDeliveryToProto(d dispatch.Delivery) *waybillv1.PushDelivery {
	out := &waybillv1.PushDelivery{
		Subscription: d.Subscription, Topic: d.Topic, MessageId: d.MessageID, Sequence: d.Sequence, Recipient: d.Recipient,
		State: waybillv1.PushState(d.State), Reason: string(d.Reason), Provider: d.Target, Key: d.ReceiverKey, Revision: d.Revision,
		DueAt: convert.TimeToProto(stored.Time(d.Due)), UpdatedAt: convert.TimeToProto(stored.Time(d.UpdatedAt)),
		AmbiguousAttempt: d.AmbiguousAttempt, DuplicateRisk: d.DuplicateRisk, AttemptCount: d.Attempts,
	}
	attempts := map[uint64]*waybillv1.PushAttempt{}
	for _, event := range d.Events() {
		at, made := convert.TimeToProto(event.At), attempts[event.Nonce]
		switch {
		case event.Kind == policy.KindIntent:
			made = &waybillv1.PushAttempt{Id: dispatch.AttemptID(d.Key, event.Nonce), Provider: event.Provider, ContactPoint: uint32(event.Contact), BeganAt: at}
			attempts[event.Nonce], out.Attempts = made, append(out.Attempts, made)
		case made == nil:
			out.Decisions = append(out.Decisions, &waybillv1.PushDecision{Action: pushActionOf(&event), Operator: event.Operator, DecidedAt: at})
		case event.Kind == policy.KindOutcome:
			made.Outcome = pushOutcomeToProto(event.Outcome)
		default:
			report := event.Report
			made.Reports = append(made.Reports, &waybillv1.PushReport{Fate: string(report.Fate), Code: report.Code, Reference: report.Reference, ReceivedAt: at})
		}
	}
	out.Attempts, out.Decisions = out.Attempts[max(0, len(out.Attempts)-maxShownHistory):], out.Decisions[max(0, len(out.Decisions)-maxShownHistory):]
	return out
}

func pushActionOf(event *book.Event) waybillv1.PushAction {
	for action, kind := range pushActions {
		if kind == event.Kind {
			return action
		}
	}
	return waybillv1.PushAction_PUSH_ACTION_UNSPECIFIED
}

func pushOutcomeToProto(outcome attempt.Outcome) *waybillv1.PushOutcome {
	if outcome.IsZero() {
		return nil
	}
	seen := outcome.Observation()
	out := &waybillv1.PushOutcome{
		Completion: attemptCompletions[outcome.Completion()], Category: string(outcome.Category()),
		Transmission: string(seen.Transmission), Cause: string(seen.Cause), Status: uint32(seen.Status), Code: seen.Code, Reference: seen.Reference,
		ObservedAt: convert.TimeToProto(seen.At), Text: seen.String(),
	}
	if seen.RetryAfter != nil {
		out.RetryAfter = durationpb.New(*seen.RetryAfter)
	}
	return out
}

func invalidContactToProto(entry *stored.InvalidContact) *waybillv1.InvalidContact {
	return &waybillv1.InvalidContact{
		Id: hex.EncodeToString(entry.GetHash()), Provider: entry.GetProvider(), Address: entry.GetAddress(), NotificationId: entry.GetNotificationId(),
		Recipient: entry.GetRecipient(), InvalidSince: convert.TimeToProto(stored.Time(entry.GetSince())), Code: entry.GetCode(),
	}
}

func providerToProto(p *adapters.Provider) *waybillv1.Provider {
	status, capabilities := p.Gate.Status(), p.Capabilities()
	return &waybillv1.Provider{
		Name: p.Name, Type: p.Type, ReceiverDeduplicates: capabilities.ReceiverDeduplicates, Reconcilable: capabilities.Reconcilable,
		Concurrency: uint32(p.Limits.Concurrency), InFlight: uint32(status.InFlight),
		OpenCircuits: uint32(status.OpenCircuits), ConsecutiveFailures: uint32(status.Failures),
		Accepted: status.Accepted, Rejected: status.Rejected, Ambiguous: status.Ambiguous,
		LastAcceptedAt: convert.TimeToProto(status.LastAccepted), LastFailure: pushOutcomeToProto(status.LastFailure),
	}
}
