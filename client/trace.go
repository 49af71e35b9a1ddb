package client

import (
	"context"
	"unicode/utf8"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/waybill/waybill/publish"
)

// injectTrace gives a message without trace context that of ctx. A header that could not be sent is dropped,
// because tracing must not change a result.
func injectTrace(ctx context.Context, message *Message) {
	if message.TraceParent == "" {
		if !trace.SpanContextFromContext(ctx).IsValid() {
			return
		}
		headers := propagation.MapCarrier{}
		propagation.TraceContext{}.Inject(ctx, headers)
		message.TraceParent, message.TraceState = headers["traceparent"], headers["tracestate"]
	}
	for _, header := range []*string{&message.TraceParent, &message.TraceState} {
		if len(*header) > publish.MaxTraceHeaderBytes || !utf8.ValidString(*header) {
			*header = ""
		}
	}
}

// ExtractTrace returns ctx with the producer's span as the remote parent, if the message names one.
// A Subscriber does this for its handler.
func ExtractTrace(ctx context.Context, message *Message) context.Context {
	if message.TraceParent == "" {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": message.TraceParent, "tracestate": message.TraceState})
}
