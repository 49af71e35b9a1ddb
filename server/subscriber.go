package server

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/service"
	"github.com/waybill/waybill/internal/subscription"
	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

const (
	maxReceive = 1000
	maxWait    = time.Minute
)

type subscriberServer struct {
	waybillv1.UnimplementedSubscriberServiceServer
	*Server
}

func (s subscriberServer) Receive(ctx context.Context, request *waybillv1.ReceiveRequest) (*waybillv1.ReceiveResponse, error) {
	wait := request.GetWait().AsDuration()
	switch {
	case request.GetMaxMessages() > maxReceive:
		return nil, problem.InvalidArgument.Errorf("max_messages is %d; the limit is %d", request.GetMaxMessages(), maxReceive)
	case wait < 0 || wait > maxWait:
		return nil, problem.InvalidArgument.Errorf("wait must be between 0 and 60 s")
	}
	from, err := s.subscription(ctx, request.GetSubscription())
	if err != nil {
		return nil, err
	}
	deliveries, err := s.receive(ctx, from, subscription.Want{Messages: max(1, int(request.GetMaxMessages())), EncodedBytes: subscription.MaxResponseBytes}, wait)
	return &waybillv1.ReceiveResponse{Deliveries: deliveriesToProto(deliveries)}, err
}

// receive hands nothing to a caller whose credential ran out during the wait.
func (s subscriberServer) receive(ctx context.Context, from *subscription.Subscription, want subscription.Want, wait time.Duration) ([]subscription.Delivery, error) {
	deliveries, err := s.service.Receive(ctx, from, want, wait)
	if lapse := auth.CallerOf(ctx).Check(); lapse != nil {
		from.GiveBack(deliveries)
		return nil, lapse
	}
	return deliveries, err
}

func (s *Server) subscription(ctx context.Context, name string) (*subscription.Subscription, error) {
	ctx, cancel := service.AheadOfDeadline(ctx)
	defer cancel()
	return s.service.Subscription(ctx, name)
}

func deliveriesToProto(deliveries []subscription.Delivery) []*waybillv1.Delivery {
	if len(deliveries) == 0 {
		return nil
	}
	messages, converted := make([]waybillv1.Delivery, len(deliveries)), make([]*waybillv1.Delivery, len(deliveries))
	var storedAt, leaseUntil convert.SharedTime
	lease := durationpb.New(deliveries[0].Lease)
	for i := range deliveries {
		delivery, out := &deliveries[i], &messages[i]
		out.Message, out.Receipt, out.DeliveryCount = convert.MessageToProto(&delivery.Message), delivery.Receipt, delivery.Count
		out.Sequence, out.StoredAt, out.Producer = delivery.Sequence, storedAt.ToProto(delivery.StoredAt), delivery.Producer
		out.LeaseExpiresAt, out.Lease = leaseUntil.ToProto(delivery.LeaseUntil), lease
		converted[i] = out
	}
	return converted
}

// permit accepts the receipts of one subscription, or if none is named, of any that the caller may receive from.
func permit(ctx context.Context, only string) service.Permit {
	return func(subscription string) publish.Failure {
		if !auth.CallerOf(ctx).May(auth.Subscribe, auth.Subscription, subscription) {
			return publish.CodePermissionDenied.Failure("the caller needs the right subscribe on the receipt's subscription")
		}
		if only != "" && subscription != only {
			return publish.CodeReceiptInvalid.Failure("the receipt is of another subscription")
		}
		return publish.Failure{}
	}
}

func (s subscriberServer) Settle(ctx context.Context, request *waybillv1.SettleRequest) (*waybillv1.SettleResponse, error) {
	if err := checkCount("settlements", len(request.GetSettlements()), settlement.MaxBatch); err != nil {
		return nil, err
	}
	wait := s.service.Settle(ctx, convert.SettlementsFromProto(request.GetSettlements()), permit(ctx, request.GetSubscription()))
	results, err := convert.SettlementResultsToProto(wait())
	return &waybillv1.SettleResponse{Results: results}, err
}

func (s subscriberServer) ExtendLease(ctx context.Context, request *waybillv1.ExtendLeaseRequest) (*waybillv1.ExtendLeaseResponse, error) {
	if err := checkCount("extensions", len(request.GetExtensions()), settlement.MaxBatch); err != nil {
		return nil, err
	}
	wait := s.service.Extend(ctx, convert.ExtensionsFromProto(request.GetExtensions()), permit(ctx, ""))
	return &waybillv1.ExtendLeaseResponse{Results: convert.ExtendedToProto(wait())}, nil
}
