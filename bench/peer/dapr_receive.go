package peer

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"sync"

	"github.com/dapr/components-contrib/pubsub"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

// SubscriptionName is a name from which a peer, having no catalog, can tell the topic.
func SubscriptionName(topic string, number int) string { return topic + "_" + strconv.Itoa(number) }

// relay joins the component's handlers to one stream.
type relay struct {
	stream      waybillv1.SubscriberService_ReceiveStreamServer
	cloudEvents bool
	arrived     chan *waybillv1.Delivery
	sendMu      sync.Mutex

	mu          sync.Mutex
	lastReceipt int
	handlers    map[string]chan struct{}
}

// ReceiveStream runs a component of its own, because the consumer's name is a setting of the component.
// The first credit becomes the consumer's limit of unacknowledged messages.
func (d *dapr) ReceiveStream(stream waybillv1.SubscriberService_ReceiveStreamServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	topic, _, _ := strings.Cut(first.GetSubscription(), "_")
	window := int(first.GetCredit().GetMessages())
	component, err := newComponent(map[string]string{
		"natsURL": d.natsURL, "streamName": topic, "durableName": first.GetSubscription(),
		"concurrency": "parallel", "ackPolicy": "explicit", "maxAckPending": strconv.Itoa(window),
	})
	if err != nil {
		return err
	}
	defer component.Close()
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	r := &relay{stream: stream, cloudEvents: d.cloudEvents, arrived: make(chan *waybillv1.Delivery, window), handlers: map[string]chan struct{}{}}
	if err := component.Subscribe(ctx, pubsub.SubscribeRequest{Topic: topic}, r.handle); err != nil {
		return err
	}
	go r.deliver(ctx)
	return r.settle()
}

// handle returns when the caller has settled the message. The component then sends an ack, and awaits no reply.
func (r *relay) handle(ctx context.Context, received *pubsub.NewMessage) error {
	message := &waybillv1.Message{Data: received.Data}
	if r.cloudEvents {
		var event struct{ ID, Data string }
		if err := json.Unmarshal(received.Data, &event); err != nil {
			return err
		}
		message.Id, message.Data = event.ID, []byte(event.Data)
	}
	done := make(chan struct{})
	r.mu.Lock()
	r.lastReceipt++
	receipt := strconv.Itoa(r.lastReceipt)
	r.handlers[receipt] = done
	r.mu.Unlock()
	select {
	case r.arrived <- &waybillv1.Delivery{Message: message, Receipt: receipt}:
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-ctx.Done():
		// The consumer is about to be deleted. An error would make it deliver again meanwhile.
	}
	return nil
}

// deliver sends whatever has arrived as one response, so that the peer pays no more for gRPC than Waybill does.
func (r *relay) deliver(ctx context.Context) {
	for {
		var deliveries []*waybillv1.Delivery
		for bytes := 0; len(deliveries) == 0 || len(r.arrived) > 0 && len(deliveries) < maxDeliveries && bytes < maxDeliveryBytes; {
			select {
			case delivery := <-r.arrived:
				deliveries, bytes = append(deliveries, delivery), bytes+len(delivery.GetMessage().GetData())
			case <-ctx.Done():
				return
			}
		}
		if r.send(&waybillv1.ReceiveStreamResponse{Deliveries: deliveries}) != nil {
			return
		}
	}
}

func (r *relay) settle() error {
	for {
		request, err := r.stream.Recv()
		if err != nil {
			return err
		}
		r.mu.Lock()
		for _, settlement := range request.GetSettlements() {
			if done, waiting := r.handlers[settlement.GetReceipt()]; waiting {
				close(done)
				delete(r.handlers, settlement.GetReceipt())
			}
		}
		r.mu.Unlock()
		if err := r.send(&waybillv1.ReceiveStreamResponse{SettlementResults: times(len(request.GetSettlements()), settled)}); err != nil {
			return err
		}
	}
}

func (r *relay) send(response *waybillv1.ReceiveStreamResponse) error {
	r.sendMu.Lock()
	defer r.sendMu.Unlock()
	return r.stream.Send(response)
}
