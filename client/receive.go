package client

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/settlement"
)

// Delivery is one lease of one message.
type Delivery struct {
	Message
	// Receipt settles or extends this delivery only.
	Receipt string
	// DeliveryCount is 1 for the first delivery.
	DeliveryCount int
	// Sequence is the message's place in its topic.
	Sequence uint64
	StoredAt time.Time
	// Lease is how long the delivery lasts unless it is extended.
	Lease time.Duration
	// LeaseExpiresAt is the end of the first lease, by the server's clock.
	LeaseExpiresAt time.Time
	// Producer is the authenticated caller that published the message. It is empty without authentication.
	Producer string
}

func deliveryFromProto(in *waybillv1.Delivery) Delivery {
	return Delivery{
		Message:        convert.MessageFromProto(in.GetMessage()),
		Receipt:        in.GetReceipt(),
		DeliveryCount:  int(in.GetDeliveryCount()),
		Sequence:       in.GetSequence(),
		StoredAt:       convert.TimeFromProto(in.GetStoredAt()),
		Lease:          in.GetLease().AsDuration(),
		LeaseExpiresAt: convert.TimeFromProto(in.GetLeaseExpiresAt()),
		Producer:       in.GetProducer(),
	}
}

// Proto is the delivery as the API carries it, for printing or passing on.
func (d *Delivery) Proto() *waybillv1.Delivery {
	return &waybillv1.Delivery{
		Message:        convert.MessageToProto(&d.Message),
		Receipt:        d.Receipt,
		DeliveryCount:  uint32(d.DeliveryCount),
		Sequence:       d.Sequence,
		StoredAt:       convert.TimeToProto(d.StoredAt),
		Lease:          durationpb.New(d.Lease),
		LeaseExpiresAt: convert.TimeToProto(d.LeaseExpiresAt),
		Producer:       d.Producer,
	}
}

// Receive leases from 1 to maxMessages messages, but at most 1,000, as soon as any is available. It returns none once
// wait, which is at most 60 s, is over. The caller settles them and extends their leases; a Subscriber does both.
func (c *Client) Receive(ctx context.Context, subscription string, maxMessages int, wait time.Duration) ([]Delivery, error) {
	ctx, cancel := c.bound(ctx, max(wait, 0))
	defer cancel()
	response, err := call(ctx, c, repeatable, c.subscriber.Receive, &waybillv1.ReceiveRequest{
		Subscription: subscription, MaxMessages: uint32(min(max(maxMessages, 1), settlement.MaxBatch)), Wait: durationpb.New(wait),
	})
	if err != nil {
		return nil, err
	}
	deliveries := make([]Delivery, len(response.GetDeliveries()))
	for i, delivery := range response.GetDeliveries() {
		deliveries[i] = deliveryFromProto(delivery)
	}
	return deliveries, nil
}
