package server

import (
	"context"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/ledger"
	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/service"
	"github.com/waybill/waybill/internal/subscription"
)

func (s adminServer) PauseSubscription(ctx context.Context, request *waybillv1.PauseSubscriptionRequest) (*waybillv1.PauseSubscriptionResponse, error) {
	return onSubscription(ctx, s.Server, request.GetName(), func(ctx context.Context, found *subscription.Subscription) (*waybillv1.PauseSubscriptionResponse, error) {
		return &waybillv1.PauseSubscriptionResponse{}, found.SetPaused(ctx, true)
	})
}

func (s adminServer) ResumeSubscription(ctx context.Context, request *waybillv1.ResumeSubscriptionRequest) (*waybillv1.ResumeSubscriptionResponse, error) {
	return onSubscription(ctx, s.Server, request.GetName(), func(ctx context.Context, found *subscription.Subscription) (*waybillv1.ResumeSubscriptionResponse, error) {
		return &waybillv1.ResumeSubscriptionResponse{}, found.SetPaused(ctx, false)
	})
}

func (s adminServer) SeekSubscription(ctx context.Context, request *waybillv1.SeekSubscriptionRequest) (*waybillv1.SeekSubscriptionResponse, error) {
	return onSubscription(ctx, s.Server, request.GetName(), func(ctx context.Context, found *subscription.Subscription) (response *waybillv1.SeekSubscriptionResponse, err error) {
		response = &waybillv1.SeekSubscriptionResponse{}
		switch target := request.GetTarget().(type) {
		case *waybillv1.SeekSubscriptionRequest_Time:
			response.Sequence, err = s.service.SeekToTime(ctx, found, target.Time.AsTime())
		case *waybillv1.SeekSubscriptionRequest_Sequence:
			response.Sequence, err = found.Seek(ctx, target.Sequence)
		default:
			err = problem.InvalidArgument.Errorf("time or sequence is required")
		}
		return response, err
	})
}

func (s adminServer) PeekSubscription(ctx context.Context, request *waybillv1.PeekSubscriptionRequest) (*waybillv1.PeekSubscriptionResponse, error) {
	from, limit, err := pageWanted[uint64](request)
	if err != nil {
		return nil, err
	}
	return onSubscription(ctx, s.Server, request.GetName(), func(ctx context.Context, found *subscription.Subscription) (*waybillv1.PeekSubscriptionResponse, error) {
		page, err := found.Peek(ctx, from, limit)
		response := &waybillv1.PeekSubscriptionResponse{NextPageToken: pageToken(page.Next)}
		for _, listed := range page.Messages {
			state, count := standingOf(listed.Item)
			response.Messages = append(response.Messages, &waybillv1.PeekedMessage{Stored: storedToProto(&listed.Stored), State: state, DeliveryCount: count})
		}
		return response, err
	})
}

func (s adminServer) TraceMessage(ctx context.Context, request *waybillv1.TraceMessageRequest) (*waybillv1.TraceMessageResponse, error) {
	ctx, cancel := service.AheadOfDeadline(ctx)
	defer cancel()
	standings, err := s.service.Trace(ctx, request.GetTopic(), request.GetMessageId())
	response := &waybillv1.TraceMessageResponse{}
	for _, standing := range standings {
		if !auth.CallerOf(ctx).May(auth.AnyRight, auth.Subscription, standing.Subscription) {
			continue
		}
		state, count := standingOf(standing.Item)
		response.Standings = append(response.Standings, &waybillv1.MessageStanding{Subscription: standing.Subscription, State: state, DeliveryCount: count})
	}
	return response, err
}

var messageStates = map[ledger.State]waybillv1.MessageState{
	ledger.Queued:    waybillv1.MessageState_MESSAGE_STATE_QUEUED,
	ledger.Scheduled: waybillv1.MessageState_MESSAGE_STATE_SCHEDULED,
	ledger.Leased:    waybillv1.MessageState_MESSAGE_STATE_IN_FLIGHT,
	ledger.Retrying:  waybillv1.MessageState_MESSAGE_STATE_RETRYING,
	ledger.Suspended: waybillv1.MessageState_MESSAGE_STATE_PARKED,
	ledger.Dead:      waybillv1.MessageState_MESSAGE_STATE_DEAD_LETTER,
}

func standingOf(item *ledger.Item) (state waybillv1.MessageState, deliveries uint32) {
	if item == nil {
		return waybillv1.MessageState_MESSAGE_STATE_DONE, 0
	}
	return messageStates[item.State], item.Deliveries
}
