package publishing

import (
	"context"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/internal/faultkit/proxy"
	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

const (
	topic        = "orders"
	subscription = "billing"
)

// caller makes calls on one topic, and reads every result through the constructors.
type caller struct {
	rig.Stubs
	t   *testing.T
	ctx context.Context
}

func call(t *testing.T, stubs rig.Stubs) caller { return caller{stubs, t, rig.Context(t)} }

func (c caller) create(settings *waybillv1.Topic) caller {
	c.t.Helper()
	settings.Name = topic
	rig.Must(c.CreateTopic(c.ctx, &waybillv1.CreateTopicRequest{Topic: settings}))(c.t)
	rig.Must(c.CreateSubscription(c.ctx, &waybillv1.CreateSubscriptionRequest{Subscription: &waybillv1.Subscription{Name: subscription, Topic: topic}}))(c.t)
	return c
}

func embedded(t *testing.T) caller { return call(t, rig.Start(t, "").Stubs).create(&waybillv1.Topic{}) }

// behindProxy starts an instance whose way to NATS can be broken, and another with a clear way.
func behindProxy(t *testing.T) (faulty *rig.Instance, link *proxy.Proxy, healthy caller) {
	nats := rig.NATS(t)
	link = rig.Must(proxy.Start(nats.Addr().String(), proxy.NATS))(t)
	t.Cleanup(link.Close)
	healthy = call(t, rig.Start(t, nats.ClientURL()).Stubs).create(&waybillv1.Topic{})
	return rig.Start(t, "nats://"+link.Addr()), link, healthy
}

func order(id, data string) *waybillv1.Message { return &waybillv1.Message{Id: id, Data: []byte(data)} }

func (c caller) publishSince(message *waybillv1.Message, since time.Time) publish.Result {
	c.t.Helper()
	response := rig.Must(c.Publish(c.ctx, &waybillv1.PublishRequest{Topic: topic, Message: message, UnresolvedSince: convert.TimeToProto(since)}))(c.t)
	return rig.Must(convert.PublishResultFromProto(response.GetResult()))(c.t)
}

func (c caller) publish(message *waybillv1.Message) publish.Result {
	c.t.Helper()
	return c.publishSince(message, time.Time{})
}

func (c caller) batch(messages ...*waybillv1.Message) []publish.Result {
	c.t.Helper()
	response := rig.Must(c.PublishBatch(c.ctx, &waybillv1.PublishBatchRequest{Topic: topic, Messages: messages}))(c.t)
	if len(response.GetResults()) != len(messages) {
		c.t.Fatalf("%d results for %d messages", len(response.GetResults()), len(messages))
	}
	return rig.Must(convert.Each(response.GetResults(), convert.PublishResultFromProto))(c.t)
}

func (c caller) lookup(id string, since time.Time) (publish.Finding, []publish.PastAttempt) {
	c.t.Helper()
	response := rig.Must(c.Lookup(c.ctx, &waybillv1.LookupRequest{Topic: topic, MessageId: id, UnresolvedSince: convert.TimeToProto(since)}))(c.t)
	return rig.Must(convert.FindingFromProto(response.GetFinding()))(c.t), rig.Must(convert.Each(response.GetAttempts(), convert.PastAttemptFromProto))(c.t)
}

func (c caller) resolve(id string, since time.Time) publish.Finding {
	c.t.Helper()
	response := rig.Must(c.Resolve(c.ctx, &waybillv1.ResolveRequest{Topic: topic, MessageId: id, UnresolvedSince: convert.TimeToProto(since)}))(c.t)
	return rig.Must(convert.FindingFromProto(response.GetFinding()))(c.t)
}

func (c caller) unresolved(pageSize uint32) (ids []string) {
	c.t.Helper()
	for token := ""; ; {
		page := rig.Must(c.ListUnresolved(c.ctx, &waybillv1.ListUnresolvedRequest{PageSize: pageSize, PageToken: token}))(c.t)
		for _, attempt := range page.GetAttempts() {
			ids = append(ids, attempt.GetResult().GetMessageId())
		}
		if token = page.GetNextPageToken(); token == "" {
			return ids
		}
	}
}

func (c caller) receive(wait time.Duration) []*waybillv1.Delivery {
	c.t.Helper()
	return rig.Must(c.Receive(c.ctx, &waybillv1.ReceiveRequest{Subscription: subscription, MaxMessages: 1000, Wait: durationpb.New(wait)}))(c.t).GetDeliveries()
}

func (c caller) ack(deliveries []*waybillv1.Delivery) {
	c.t.Helper()
	request := &waybillv1.SettleRequest{}
	for _, delivery := range deliveries {
		request.Settlements = append(request.Settlements, convert.SettlementToProto(settlement.Request{Receipt: delivery.GetReceipt(), Action: settlement.Ack}))
	}
	for _, result := range rig.Must(c.Settle(c.ctx, request))(c.t).GetResults() {
		if rig.Must(convert.SettlementResultFromProto(result))(c.t).Completion() != settlement.Settled {
			c.t.Fatalf("ack: %v", result)
		}
	}
}

// drain receives and acks all that is there.
func (c caller) drain() (messages []*waybillv1.Message) {
	c.t.Helper()
	for deliveries := c.receive(0); len(deliveries) > 0; deliveries = c.receive(0) {
		c.ack(deliveries)
		for _, delivery := range deliveries {
			messages = append(messages, delivery.GetMessage())
		}
	}
	return messages
}

func (c caller) state() *waybillv1.TopicState {
	c.t.Helper()
	return rig.Must(c.GetTopic(c.ctx, &waybillv1.GetTopicRequest{Name: topic}))(c.t).GetTopic().GetState()
}

func confirmed(t *testing.T, result publish.Result, duplicate bool) publish.Position {
	t.Helper()
	position, _ := result.Position()
	if failure, _ := result.Failure(); result.Completion() != publish.Confirmed || position.Duplicate != duplicate || !result.EvidenceRecorded() {
		t.Fatalf("got %v (%v) at %+v, want CONFIRMED with duplicate %v", result.Completion(), failure, position, duplicate)
	}
	return position
}

func failed(t *testing.T, result publish.Result, completion publish.Completion, code publish.Code) publish.Failure {
	t.Helper()
	failure, _ := result.Failure()
	if result.Completion() != completion || failure.Code() != code {
		t.Fatalf("got %v (%v), want %v (%s)", result.Completion(), failure, completion, code)
	}
	return failure
}

func holds(t *testing.T, finding publish.Finding, want publish.Holding) {
	t.Helper()
	if failure, _ := finding.Failure(); finding.Holding() != want {
		t.Fatalf("got %v (%v), want %v", finding.Holding(), failure, want)
	}
}
