package tracing

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/publish"
)

// maxLinks is the number of links that the SDK keeps by default.
const maxLinks = 128

// call is one RPC.
type call struct {
	tracer
	caller       trace.SpanContext
	subscription string
}

// begin returns the span of a request that publishes or settles, and otherwise nil.
func (c *call) begin(request any) trace.Span {
	if named, ok := request.(interface{ GetSubscription() string }); ok && c.subscription == "" {
		c.subscription = named.GetSubscription()
	}
	switch request := request.(type) {
	case *waybillv1.PublishRequest:
		return c.send(request.GetTopic(), []*waybillv1.Message{request.GetMessage()})
	case *waybillv1.NotifyRequest:
		return c.notify(request.GetNotification())
	case interface {
		GetTopic() string
		GetMessages() []*waybillv1.Message
	}:
		return c.send(request.GetTopic(), request.GetMessages())
	case interface {
		GetSettlements() []*waybillv1.Settlement
	}:
		if count := len(request.GetSettlements()); count > 0 && c.spans != nil {
			return c.start("settle", c.subscription, count, nil)
		}
	}
	return nil
}

func (c *call) send(topic string, messages []*waybillv1.Message) (span trace.Span) {
	if c.spans != nil {
		span = c.start("send", topic, len(messages), messages)
	}
	if c.caller.IsValid() {
		stamp(messages, c.caller)
	} else if span != nil && span.IsRecording() {
		stamp(messages, span.SpanContext())
	}
	return span
}

// notify traces a notification as the message that it becomes.
func (c *call) notify(notification *waybillv1.Notification) trace.Span {
	message := &waybillv1.Message{Id: notification.GetId(), TraceContext: notification.GetTraceContext()}
	span := c.send(catalog.Notifications, []*waybillv1.Message{message})
	if notification != nil {
		notification.TraceContext = message.GetTraceContext()
	}
	return span
}

// delivered records a response's deliveries. A receive that found nothing leaves no span.
func (c *call) delivered(response any) {
	received, ok := response.(interface{ GetDeliveries() []*waybillv1.Delivery })
	if !ok || c.spans == nil || len(received.GetDeliveries()) == 0 {
		return
	}
	deliveries := received.GetDeliveries()
	messages := make([]*waybillv1.Message, min(len(deliveries), maxLinks))
	for i := range messages {
		messages[i] = deliveries[i].GetMessage()
	}
	c.start("receive", c.subscription, len(deliveries), messages).End()
}

// start links a span to each message's producer. Its parent is the caller, or else the producer of its only message.
func (c *call) start(operation, destination string, count int, messages []*waybillv1.Message) trace.Span {
	parent := c.caller
	if !parent.IsValid() && len(messages) == 1 {
		parent = parse(messages[0].GetTraceContext())
	}
	name, destination := operation, publish.Clip(destination, catalog.MaxNameBytes)
	if destination != "" {
		name += " " + destination
	}
	_, span := c.spans.Start(trace.ContextWithRemoteSpanContext(context.Background(), parent), name, trace.WithSpanKind(trace.SpanKindServer))
	if span.IsRecording() {
		describe(span, operation, destination, count, messages)
	}
	return span
}

func describe(span trace.Span, operation, destination string, count int, messages []*waybillv1.Message) {
	span.SetAttributes(semconv.MessagingSystemKey.String("waybill"), semconv.MessagingOperationName(operation), semconv.MessagingOperationTypeKey.String(operation))
	if operation == "send" {
		span.SetAttributes(semconv.MessagingDestinationName(destination))
	} else if destination != "" {
		span.SetAttributes(semconv.MessagingDestinationSubscriptionName(destination))
	}
	if count > 1 {
		span.SetAttributes(semconv.MessagingBatchMessageCount(count))
	}
	for _, message := range messages[:min(len(messages), maxLinks)] {
		id := semconv.MessagingMessageID(publish.Clip(message.GetId(), publish.MaxIDBytes))
		if count == 1 {
			span.SetAttributes(id)
		}
		if producer := parse(message.GetTraceContext()); producer.IsValid() {
			span.AddLink(trace.Link{SpanContext: producer, Attributes: []attribute.KeyValue{id}})
		}
	}
}

// finish ends a span, which may be nil, with the worst outcome of its response.
func finish(span trace.Span, response any, err error) {
	if span == nil {
		return
	}
	defer span.End()
	if !span.IsRecording() {
		return
	}
	worst := worstOutcome(response)
	if worst.completion != "" {
		span.SetAttributes(attribute.String("waybill.completion", worst.completion))
	}
	if err != nil {
		span.SetAttributes(semconv.ErrorTypeOther)
		span.SetStatus(codes.Error, err.Error())
	} else if worst.failure.Valid() {
		span.SetAttributes(semconv.ErrorTypeKey.String(string(worst.failure.Code())))
		span.SetStatus(codes.Error, worst.failure.Text())
	}
}

type outcome struct {
	completion string
	failure    publish.Failure
}

// worstOutcome takes the completions in the order of their numbers, which ends with rejected and ambiguous.
func worstOutcome(response any) outcome {
	switch response := response.(type) {
	case *waybillv1.PublishResponse:
		return worstOf(convert.PublishResultFromProto, response.GetResult())
	case *waybillv1.NotifyResponse:
		return worstOf(convert.PublishResultFromProto, response.GetResult())
	case *waybillv1.PublishBatchResponse:
		return worstOf(convert.PublishResultFromProto, response.GetResults()...)
	case *waybillv1.PublishAtomicResponse:
		return worstOf(convert.PublishResultFromProto, response.GetResults()...)
	case *waybillv1.PublishStreamResponse:
		return worstOf(convert.PublishResultFromProto, response.GetResults()...)
	case *waybillv1.SettleResponse:
		return worstOf(convert.SettlementResultFromProto, response.GetResults()...)
	case *waybillv1.ReceiveStreamResponse:
		return worstOf(convert.SettlementResultFromProto, response.GetSettlementResults()...)
	}
	return outcome{}
}

type completion interface {
	~uint8
	String() string
}

type result[Completion completion] interface {
	Completion() Completion
	Failure() (publish.Failure, bool)
}

func worstOf[Generated any, Completion completion, Result result[Completion]](read func(Generated) (Result, error), results ...Generated) (worst outcome) {
	var highest Completion
	for _, generated := range results {
		if one, err := read(generated); err == nil && one.Completion() > highest {
			highest, worst.completion = one.Completion(), one.Completion().String()
			worst.failure, _ = one.Failure()
		}
	}
	return worst
}
