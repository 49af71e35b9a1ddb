package peer

import (
	"context"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

// echo answers at once and invents its deliveries, to show what gRPC alone allows.
type echo struct {
	unimplemented
	data []byte
}

func (echo) Publish(context.Context, *waybillv1.PublishRequest) (*waybillv1.PublishResponse, error) {
	return &waybillv1.PublishResponse{Result: confirmed}, nil
}

func (echo) PublishBatch(_ context.Context, request *waybillv1.PublishBatchRequest) (*waybillv1.PublishBatchResponse, error) {
	return &waybillv1.PublishBatchResponse{Results: times(len(request.GetMessages()), confirmed)}, nil
}

func (echo) PublishStream(stream waybillv1.PublisherService_PublishStreamServer) error {
	for {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		if err := stream.Send(&waybillv1.PublishStreamResponse{Results: times(len(request.GetMessages()), confirmed)}); err != nil {
			return err
		}
	}
}

func (e echo) ReceiveStream(stream waybillv1.SubscriberService_ReceiveStreamServer) error {
	delivery := &waybillv1.Delivery{Message: &waybillv1.Message{Data: e.data}, Receipt: "1"}
	size := min(maxDeliveries, maxDeliveryBytes/len(e.data))
	for {
		request, err := stream.Recv()
		if count := len(request.GetSettlements()); count > 0 {
			err = stream.Send(&waybillv1.ReceiveStreamResponse{SettlementResults: times(count, settled)})
		}
		for credit := int(request.GetCredit().GetMessages()); credit > 0 && err == nil; credit -= size {
			err = stream.Send(&waybillv1.ReceiveStreamResponse{Deliveries: times(min(credit, size), delivery)})
		}
		if err != nil {
			return err
		}
	}
}
