package app_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"google.golang.org/grpc/metadata"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
)

const (
	callersTrace  = "00-11111111111111111111111111111111-1111111111111111-01"
	messagesTrace = "00-22222222222222222222222222222222-2222222222222222-01"
)

func TestTraceContextReachesTheConsumerWithoutAnExporter(t *testing.T) {
	t.Parallel()
	instance, c := launch(t, shop(t, ""))
	traced := metadata.AppendToOutgoingContext(rig.Context(t), "traceparent", callersTrace, "tracestate", "shop=1")
	rig.Must(instance.PublishBatch(traced, &waybillv1.PublishBatchRequest{Topic: "orders", Messages: []*waybillv1.Message{
		{Id: "own", TraceContext: &waybillv1.TraceContext{Traceparent: messagesTrace}}, {Id: "batch"},
	}}))(t)
	stream := rig.Must(instance.PublishStream(traced))(t)
	check(t, stream.Send(&waybillv1.PublishStreamRequest{Topic: "orders", Messages: []*waybillv1.Message{{Id: "stream"}}}))
	rig.Must(stream.Recv())(t)
	garbled := metadata.AppendToOutgoingContext(rig.Context(t), "traceparent", "nonsense")
	rig.Must(instance.Publish(garbled, &waybillv1.PublishRequest{Topic: "orders", Message: &waybillv1.Message{Id: "garbled"}}))(t)
	rig.Must(instance.Publish(traced, &waybillv1.PublishRequest{Topic: "orders"}))(t)

	var got []string
	for _, delivery := range rig.Must(c.Receive(rig.Context(t), "billing", 10, time.Minute))(t) {
		got = append(got, strings.TrimSpace(delivery.ID+" "+delivery.TraceParent+" "+delivery.TraceState))
	}
	if want := []string{"own " + messagesTrace, "batch " + callersTrace + " shop=1", "stream " + callersTrace + " shop=1", "garbled"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestSpansJoinTheProducersTrace(t *testing.T) {
	t.Parallel()
	ctx, config, recorder := rig.Context(t), shop(t, ""), tracetest.NewSpanRecorder()
	config.Traces = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
	instance, c := launch(t, config)
	publisher := c.NewPublisher("orders", client.PublisherConfig{})
	rig.Must(publisher.Publish(ctx, client.Message{ID: "a", TraceParent: messagesTrace}).Wait(ctx))(t)
	check(t, publisher.Close(ctx))
	_, _ = c.Publish(ctx, "orders", client.Message{ID: "a", Data: []byte("other")})
	receiving, stop := context.WithCancel(ctx)
	_ = c.NewSubscriber("billing", client.SubscriberConfig{}).Run(receiving, func(context.Context, *client.Delivery) error { stop(); return nil })
	check(t, instance.App.Close())

	var got []string
	for _, span := range recorder.Ended() {
		attributes := attribute.NewSet(span.Attributes()...)
		value := func(key attribute.Key) string { found, _ := attributes.Value(key); return found.AsString() }
		got = append(got, fmt.Sprint(span.Name(), " ", span.SpanKind(), " ", span.Parent().SpanID().String()[:1], " links:", len(span.Links()), " ",
			value("messaging.system"), " id:", value("messaging.message.id"), " ", value("waybill.completion"), "/", value("error.type")))
	}
	if want := []string{
		"send orders server 2 links:1 waybill id:a CONFIRMED/", "send orders server 0 links:0 waybill id:a REJECTED/ID_CONFLICT",
		"receive billing server 2 links:1 waybill id:a /", "settle billing server 0 links:0 waybill id: SETTLED/",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
