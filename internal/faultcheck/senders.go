package faultcheck

import (
	"context"
	"slices"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/publish"
)

// call is one publish call.
type call struct {
	*run
	to       *instance
	topic    string
	messages []publish.Message
	// since, if set, is sent as unresolved_since for every message.
	since   time.Time
	timeout time.Duration
	lane    uint64
	atomic  bool
	began   time.Time
	// peer gets an address if a raw call finds a connection.
	peer peer.Peer
}

func (w *worker) newCall(messages ...publish.Message) *call {
	return w.run.newCall(w.anyInstance(), w.topic, w.timeout(), messages...)
}

// newCall marks copies of the messages with a new call number.
func (r *run) newCall(to *instance, topic string, timeout time.Duration, messages ...publish.Message) *call {
	number := r.calls.Add(1)
	c := &call{run: r, to: to, topic: topic, messages: slices.Clone(messages), timeout: timeout, lane: number, began: time.Now()}
	for i := range c.messages {
		c.messages[i].TraceParent, c.messages[i].TraceState = traceParent, callPrefix+strconv.FormatUint(number, 10)
	}
	return c
}

// sender makes a call, and returns one result for each message.
type sender func(context.Context, *call) []publish.Result

func (c *call) send(ctx context.Context, send sender) []publish.Result {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	results := send(ctx, c)
	c.published(c, results)
	return results
}

// The raw senders use the generated stubs, so that nothing stands between the server's answer and the history.

func (c *call) stub() waybillv1.PublisherServiceClient {
	return waybillv1.NewPublisherServiceClient(c.to.once.Conn())
}

func rawUnary(ctx context.Context, c *call) []publish.Result {
	response, err := c.stub().Publish(ctx, &waybillv1.PublishRequest{Topic: c.topic, Message: c.wire()[0], UnresolvedSince: convert.TimeToProto(c.since)}, grpc.Peer(&c.peer))
	return c.read(convert.PublishResults{response.GetResult()}, err)
}

func rawBatch(ctx context.Context, c *call) []publish.Result {
	request := &waybillv1.PublishBatchRequest{Topic: c.topic, Messages: c.wire()}
	if !c.since.IsZero() {
		request.UnresolvedSince = map[string]*timestamppb.Timestamp{}
		for _, message := range c.messages {
			request.UnresolvedSince[message.ID] = timestamppb.New(c.since)
		}
	}
	response, err := c.stub().PublishBatch(ctx, request, grpc.Peer(&c.peer))
	return c.read(response.GetResults(), err)
}

func rawAtomic(ctx context.Context, c *call) []publish.Result {
	c.atomic = true
	response, err := c.stub().PublishAtomic(ctx, &waybillv1.PublishAtomicRequest{Topic: c.topic, Messages: c.wire(), UnresolvedSince: convert.TimeToProto(c.since)}, grpc.Peer(&c.peer))
	return c.read(response.GetResults(), err)
}

func (c *call) wire() []*waybillv1.Message {
	wire := make([]*waybillv1.Message, len(c.messages))
	for i := range wire {
		wire[i] = convert.MessageToProto(&c.messages[i])
	}
	return wire
}

// read turns a response into results. Without a usable one, every message that may have been sent is AMBIGUOUS.
func (c *call) read(wire convert.PublishResults, failed error) []publish.Result {
	if failed == nil {
		results, err := convert.Each(wire, convert.PublishResultFromProto)
		if err == nil && slices.EqualFunc(results, c.messages, func(r publish.Result, m publish.Message) bool { return r.MessageID() == m.ID }) {
			for _, result := range results {
				if !result.EvidenceRecorded() {
					c.unjournaled.Add(1)
				}
			}
			return results
		}
		c.trouble("the results for %s and on are illegal or for other messages: %v", c.messages[0].ID, err)
	}
	lost := publish.Failed(publish.MayHaveBeenTransmitted, publish.CodeResponseLost.Failure("no answer"))
	if c.peer.Addr == nil {
		lost = publish.NotQueued(publish.CodeServerUnreachable.Failure("no connection"))
	}
	results := make([]publish.Result, len(c.messages))
	for i, message := range c.messages {
		attempt := publish.Attempt{MessageID: message.ID, At: c.began, UnresolvedSince: c.since, Observation: lost}
		results[i] = publish.Decide(publish.Record(nil, []publish.Attempt{attempt})[0])
	}
	return results
}

// The SDK's errors say nothing that its results do not.

func sdkUnary(ctx context.Context, c *call) []publish.Result {
	result, _ := c.to.sdk.Publish(ctx, c.topic, c.messages[0], client.UnresolvedSince(c.since))
	return []publish.Result{result}
}

func sdkBatch(ctx context.Context, c *call) []publish.Result {
	c.leaveOrderToSDK()
	results, _ := c.to.sdk.PublishBatch(ctx, c.topic, c.messages, client.UnresolvedSince(c.since))
	return results
}

func sdkAtomic(ctx context.Context, c *call) []publish.Result {
	c.atomic = true
	results, _ := c.to.sdk.PublishAtomic(ctx, c.topic, c.messages, client.UnresolvedSince(c.since))
	return results
}

// sdkPublisher sends the messages through a Publisher that is too small to take them at once.
func sdkPublisher(ctx context.Context, c *call) []publish.Result {
	c.leaveOrderToSDK()
	publisher := c.to.sdk.NewPublisher(c.topic, client.PublisherConfig{MaxPendingMessages: 50})
	pending := make([]*client.Pending, len(c.messages))
	for i, message := range c.messages {
		pending[i] = publisher.Publish(ctx, message, client.UnresolvedSince(c.since))
	}
	_ = publisher.Close(ctx)
	results := make([]publish.Result, len(pending))
	for i := range pending {
		results[i], _ = pending[i].Wait(context.WithoutCancel(ctx))
	}
	return results
}

// leaveOrderToSDK allows for retries, which keep the order only within an ordering key.
func (c *call) leaveOrderToSDK() {
	if c.messages[0].OrderingKey == "" {
		c.lane = 0
	}
}
