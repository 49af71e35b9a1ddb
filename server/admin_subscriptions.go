package server

import (
	"context"

	"google.golang.org/protobuf/types/known/durationpb"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/service"
	"github.com/waybill/waybill/internal/stored"
)

// maxSubscriptionPageBytes keeps a page of long filters within what default stubs accept.
const maxSubscriptionPageBytes = 3 << 20

var subscriptionSetters = setters[catalog.SubscriptionSettings, *waybillv1.Subscription]{
	"lease": func(s *catalog.SubscriptionSettings, in *waybillv1.Subscription) {
		s.Lease = in.GetLease().AsDuration()
	},
	"max_deliveries": func(s *catalog.SubscriptionSettings, in *waybillv1.Subscription) {
		s.MaxDeliveries = in.GetMaxDeliveries()
	},
	"max_backoff": func(s *catalog.SubscriptionSettings, in *waybillv1.Subscription) {
		s.MaxBackoff = in.GetMaxBackoff().AsDuration()
	},
	"push": func(s *catalog.SubscriptionSettings, in *waybillv1.Subscription) {
		s.PushProvider = in.GetPush().GetProvider()
	},
	"backoff": func(s *catalog.SubscriptionSettings, in *waybillv1.Subscription) {
		if s.Backoff = nil; in.GetBackoff() != nil {
			s.Backoff = new(in.GetBackoff().AsDuration())
		}
	},
}

func subscriptionToProto(info service.SubscriptionInfo) *waybillv1.Subscription {
	definition := info.Definition
	out := &waybillv1.Subscription{
		Name: definition.GetName(), Topic: definition.GetTopic(), Filter: definition.GetFilter(),
		Lease: durationToProto(definition.GetLease()), MaxDeliveries: definition.GetMaxDeliveries(),
		Backoff: durationToProto(definition.GetBackoff()), MaxBackoff: durationToProto(definition.GetMaxBackoff()),
		CreatedAt: convert.TimeToProto(stored.Time(definition.GetCreatedAt())),
	}
	if catalog.Pushed(definition) {
		describePushed(out, definition)
	}
	if state := info.State; state != nil {
		out.State = &waybillv1.SubscriptionState{
			Backlog: state.Backlog, OldestUnsettledAge: durationpb.New(state.OldestUnsettledAge), InFlight: state.InFlight,
			Scheduled: state.Scheduled, DeadLetters: state.DeadLetters, Paused: state.Paused,
			Parked: state.Parked, DisabledAt: convert.TimeToProto(state.DisabledAt),
		}
	}
	return out
}

// subscriptionAfter makes a change, if there is one, and describes the subscription.
func (s adminServer) subscriptionAfter(ctx context.Context, name string, change func(context.Context) error) (*waybillv1.Subscription, error) {
	info, err := describeAfter(ctx, name, change, s.service.DescribeSubscription, func(info service.SubscriptionInfo) bool { return info.Definition != nil })
	return subscriptionToProto(info), err
}

func (s adminServer) CreateSubscription(ctx context.Context, request *waybillv1.CreateSubscriptionRequest) (*waybillv1.CreateSubscriptionResponse, error) {
	wanted := request.GetSubscription()
	created, err := s.subscriptionAfter(ctx, wanted.GetName(), func(ctx context.Context) error {
		if err := s.checkPushTarget(ctx, wanted, ""); err != nil {
			return err
		}
		return s.service.CreateSubscription(ctx, wanted.GetName(), wanted.GetTopic(), wanted.GetFilter(), subscriptionSetters.all(wanted))
	})
	return &waybillv1.CreateSubscriptionResponse{Subscription: created}, err
}

func (s adminServer) GetSubscription(ctx context.Context, request *waybillv1.GetSubscriptionRequest) (*waybillv1.GetSubscriptionResponse, error) {
	found, err := s.subscriptionAfter(ctx, request.GetName(), nil)
	return &waybillv1.GetSubscriptionResponse{Subscription: found}, err
}

func (s adminServer) UpdateSubscription(ctx context.Context, request *waybillv1.UpdateSubscriptionRequest) (*waybillv1.UpdateSubscriptionResponse, error) {
	wanted := request.GetSubscription()
	edit, err := subscriptionSetters.masked(wanted, request.GetUpdateMask())
	if err != nil {
		return nil, err
	}
	updated, err := s.subscriptionAfter(ctx, wanted.GetName(), func(ctx context.Context) error {
		found, err := s.service.Subscription(ctx, wanted.GetName())
		if err != nil {
			return err
		}
		differs := func(given, current string) bool { return given != "" && given != current }
		if current := found.Definition(); len(request.GetUpdateMask().GetPaths()) == 0 && (differs(wanted.GetTopic(), current.GetTopic()) || differs(wanted.GetFilter(), current.GetFilter())) {
			return problem.InvalidArgument.Errorf("topic and filter cannot be changed; create another subscription")
		}
		if err := s.checkPushTarget(ctx, wanted, found.Definition().GetPushProvider()); err != nil {
			return err
		}
		return s.service.UpdateSubscription(ctx, wanted.GetName(), edit)
	})
	return &waybillv1.UpdateSubscriptionResponse{Subscription: updated}, err
}

func (s adminServer) ListSubscriptions(ctx context.Context, request *waybillv1.ListSubscriptionsRequest) (*waybillv1.ListSubscriptionsResponse, error) {
	ctx, cancel := service.AheadOfDeadline(ctx)
	defer cancel()
	from, limit, err := pageWanted[string](request)
	caller := auth.CallerOf(ctx)
	// Only a caller with a right on the topic learns that it does not exist.
	if err == nil && request.GetTopic() != "" && caller.May(auth.AnyRight, auth.Topic, request.GetTopic()) {
		_, err = s.service.Topic(ctx, request.GetTopic())
	}
	if err != nil {
		return nil, err
	}
	include := func(definition *stored.Subscription) bool {
		return (request.GetTopic() == "" || definition.GetTopic() == request.GetTopic()) && caller.May(auth.AnyRight, auth.Subscription, definition.GetName())
	}
	infos, next, err := s.service.ListSubscriptions(ctx, include, from, limit)
	response, room := &waybillv1.ListSubscriptionsResponse{}, maxSubscriptionPageBytes
	for _, info := range infos {
		if room -= len(info.Definition.GetFilter()); room < 0 {
			next = info.Definition.GetName()
			break
		}
		response.Subscriptions = append(response.Subscriptions, subscriptionToProto(info))
	}
	response.NextPageToken = pageToken(next)
	return response, err
}

func (s adminServer) DeleteSubscription(ctx context.Context, request *waybillv1.DeleteSubscriptionRequest) (*waybillv1.DeleteSubscriptionResponse, error) {
	ctx, cancel := service.AheadOfDeadline(ctx)
	defer cancel()
	return &waybillv1.DeleteSubscriptionResponse{}, s.service.DeleteSubscription(ctx, request.GetName(), request.GetForce())
}
