package peer

import (
	"context"
	"encoding/json"

	"github.com/dapr/components-contrib/pubsub"
	"github.com/dapr/components-contrib/pubsub/jetstream"
	"github.com/dapr/kit/logger"
	"golang.org/x/sync/errgroup"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

// bulkConcurrency is how many publishes Dapr's runtime runs at once for a component without bulk support, such as this.
const bulkConcurrency = 100

// dapr is the thinnest server that Dapr's JetStream component can have: no tracing, metrics or resiliency policies.
type dapr struct {
	unimplemented
	natsURL     string
	cloudEvents bool
	publisher   pubsub.PubSub
}

func newDapr(natsURL string, cloudEvents bool) (*dapr, error) {
	publisher, err := newComponent(map[string]string{"natsURL": natsURL})
	return &dapr{natsURL: natsURL, cloudEvents: cloudEvents, publisher: publisher}, err
}

func newComponent(settings map[string]string) (pubsub.PubSub, error) {
	// At the default level the component would log a warning for every raw payload.
	log := logger.NewLogger("jetstream")
	log.SetOutputLevel(logger.FatalLevel)
	var metadata pubsub.Metadata
	metadata.Properties = settings
	component := jetstream.NewJetStream(log)
	return component, component.Init(context.Background(), metadata)
}

// CloudEvent is a message in Dapr's default envelope.
func CloudEvent(topic string, message *waybillv1.Message) ([]byte, error) {
	return json.Marshal(pubsub.NewCloudEventsEnvelope(message.GetId(), "", "", "", topic, "bench", "text/plain", message.GetData(), "", ""))
}

// store returns once JetStream has acknowledged the message, and so after its fsync.
func (d *dapr) store(ctx context.Context, topic string, message *waybillv1.Message) (err error) {
	data := message.GetData()
	if d.cloudEvents {
		if data, err = CloudEvent(topic, message); err != nil {
			return err
		}
	}
	return d.publisher.Publish(ctx, &pubsub.PublishRequest{Topic: topic, Data: data})
}

func (d *dapr) Publish(ctx context.Context, request *waybillv1.PublishRequest) (*waybillv1.PublishResponse, error) {
	return &waybillv1.PublishResponse{Result: confirmed}, d.store(ctx, request.GetTopic(), request.GetMessage())
}

func (d *dapr) PublishBatch(ctx context.Context, request *waybillv1.PublishBatchRequest) (*waybillv1.PublishBatchResponse, error) {
	var group errgroup.Group
	group.SetLimit(bulkConcurrency)
	for _, message := range request.GetMessages() {
		group.Go(func() error { return d.store(ctx, request.GetTopic(), message) })
	}
	return &waybillv1.PublishBatchResponse{Results: times(len(request.GetMessages()), confirmed)}, group.Wait()
}
