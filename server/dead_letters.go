package server

import (
	"context"
	"time"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/internal/ledger"
	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/service"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/internal/subscription"
	"github.com/waybill/waybill/internal/topic"
)

const maxSelectedIDs = 1000

type deadLetterServer struct {
	waybillv1.UnimplementedDeadLetterServiceServer
	*Server
}

// onSubscription runs a call on the named subscription, ahead of the caller's deadline.
func onSubscription[Response any](ctx context.Context, s *Server, name string, call func(context.Context, *subscription.Subscription) (*Response, error)) (*Response, error) {
	ctx, cancel := service.AheadOfDeadline(ctx)
	defer cancel()
	found, err := s.service.Subscription(ctx, name)
	if err != nil {
		return nil, err
	}
	return call(ctx, found)
}

func (s deadLetterServer) ListDeadLetters(ctx context.Context, request *waybillv1.ListDeadLettersRequest) (*waybillv1.ListDeadLettersResponse, error) {
	from, limit, err := pageWanted[uint64](request)
	if err != nil {
		return nil, err
	}
	return onSubscription(ctx, s.Server, request.GetSubscription(), func(ctx context.Context, found *subscription.Subscription) (*waybillv1.ListDeadLettersResponse, error) {
		page, err := found.DeadLetters(ctx, from, limit)
		response := &waybillv1.ListDeadLettersResponse{NextPageToken: pageToken(page.Next), TotalSize: page.Total}
		for _, listed := range page.Messages {
			response.DeadLetters = append(response.DeadLetters, deadLetterToProto(listed))
		}
		return response, err
	})
}

func (s deadLetterServer) GetDeadLetter(ctx context.Context, request *waybillv1.GetDeadLetterRequest) (*waybillv1.GetDeadLetterResponse, error) {
	return onSubscription(ctx, s.Server, request.GetSubscription(), func(ctx context.Context, found *subscription.Subscription) (*waybillv1.GetDeadLetterResponse, error) {
		listed, err := found.DeadLetter(ctx, request.GetMessageId())
		if err != nil {
			return nil, err
		}
		return &waybillv1.GetDeadLetterResponse{DeadLetter: deadLetterToProto(listed)}, nil
	})
}

func (s deadLetterServer) RedriveDeadLetters(request *waybillv1.RedriveDeadLettersRequest, stream waybillv1.DeadLetterService_RedriveDeadLettersServer) error {
	return s.clear(stream.Context(), request, (*subscription.Subscription).Redrive, func(progress *waybillv1.Progress) error {
		return stream.Send(&waybillv1.RedriveDeadLettersResponse{Progress: progress})
	})
}

func (s deadLetterServer) DiscardDeadLetters(request *waybillv1.DiscardDeadLettersRequest, stream waybillv1.DeadLetterService_DiscardDeadLettersServer) error {
	return s.clear(stream.Context(), request, (*subscription.Subscription).Discard, func(progress *waybillv1.Progress) error {
		return stream.Send(&waybillv1.DiscardDeadLettersResponse{Progress: progress})
	})
}

type clearRequest interface {
	GetSubscription() string
	GetSelection() *waybillv1.DeadLetterSelection
}

type clearAction func(*subscription.Subscription, context.Context, subscription.Selection, func(done, total int) error) error

func (s deadLetterServer) clear(ctx context.Context, request clearRequest, act clearAction, report func(*waybillv1.Progress) error) error {
	selection := subscription.Selection{All: request.GetSelection().GetAll(), IDs: request.GetSelection().GetMessageIds()}
	if selection.All == (len(selection.IDs) > 0) {
		return problem.InvalidArgument.Errorf("selection must have either message_ids or all")
	}
	if err := checkCount("selection.message_ids", len(selection.IDs), maxSelectedIDs); err != nil {
		return err
	}
	found, err := s.subscription(ctx, request.GetSubscription())
	if err != nil {
		return err
	}
	return act(found, ctx, selection, func(done, total int) error {
		return report(&waybillv1.Progress{Done: uint64(done), Total: uint64(total)})
	})
}

func storedToProto(message *topic.Stored) *waybillv1.StoredMessage {
	return &waybillv1.StoredMessage{
		Message: convert.MessageToProto(&message.Message), Sequence: message.Sequence,
		StoredAt: convert.TimeToProto(message.StoredAt), Producer: message.Producer,
	}
}

func deadLetterToProto(listed subscription.Listed) *waybillv1.DeadLetter {
	item := listed.Item
	out := &waybillv1.DeadLetter{
		Stored: storedToProto(&listed.Stored), Cause: waybillv1.DeadLetterCause(item.Cause), Reason: reasonText(item),
		DeadLetteredAt: convert.TimeToProto(stored.Time(item.Due)), DeliveryCount: item.Deliveries,
	}
	for _, past := range item.History() {
		out.History = append(out.History, &waybillv1.PastDelivery{EndedAt: convert.TimeToProto(time.UnixMilli(past.UnixMilli())), End: waybillv1.DeliveryEnd(past.End())})
	}
	return out
}

func reasonText(item *ledger.Item) string {
	switch item.Cause {
	case ledger.Exhausted:
		return "it reached the delivery limit"
	case ledger.Expired:
		return "it expired before it was handled"
	case ledger.FilterFailed:
		return "the filter exceeded its cost limit on it"
	case ledger.ByReceiver:
	}
	return item.Reason
}
