// Package tracing carries trace context from a producer's call into its messages, and records the server's spans.
package tracing

import (
	"context"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

// ServerOptions returns the interceptors. With a nil provider they only pass trace context on.
func ServerOptions(provider trace.TracerProvider) []grpc.ServerOption {
	var t tracer
	if provider != nil {
		t.spans = provider.Tracer("github.com/waybill/waybill")
	}
	return []grpc.ServerOption{grpc.ChainUnaryInterceptor(t.unary), grpc.ChainStreamInterceptor(t.stream)}
}

// tracer makes no spans if spans is nil.
type tracer struct{ spans trace.Tracer }

func (t tracer) unary(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	caller := callerOf(ctx)
	if t.spans == nil && !caller.IsValid() {
		return handler(ctx, request)
	}
	call := &call{tracer: t, caller: caller}
	span := call.begin(request)
	response, err := handler(ctx, request)
	finish(span, response, err)
	call.delivered(response)
	return response, err
}

func (t tracer) stream(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	caller := callerOf(stream.Context())
	if t.spans == nil && !caller.IsValid() {
		return handler(server, stream)
	}
	traced := &tracedStream{ServerStream: stream, call: call{tracer: t, caller: caller}}
	err := handler(server, traced)
	traced.mu.Lock()
	defer traced.mu.Unlock()
	for _, span := range traced.unanswered {
		finish(span, nil, err)
	}
	traced.unanswered = nil
	return err
}

// tracedStream relies on the API's rule that a stream's requests are answered in order.
type tracedStream struct {
	grpc.ServerStream

	mu         sync.Mutex
	call       call
	unanswered []trace.Span
}

func (s *tracedStream) RecvMsg(request any) error {
	if err := s.ServerStream.RecvMsg(request); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if span := s.call.begin(request); span != nil {
		s.unanswered = append(s.unanswered, span)
	}
	return nil
}

func (s *tracedStream) SendMsg(response any) error {
	s.mu.Lock()
	if received, ok := response.(*waybillv1.ReceiveStreamResponse); len(s.unanswered) > 0 && (!ok || len(received.GetSettlementResults()) > 0) {
		finish(s.unanswered[0], response, nil)
		s.unanswered = s.unanswered[1:]
	}
	s.call.delivered(response)
	s.mu.Unlock()
	return s.ServerStream.SendMsg(response)
}

// callerOf returns the span that the call's metadata names. One that does not parse counts as none.
func callerOf(ctx context.Context) trace.SpanContext {
	parents := metadata.ValueFromIncomingContext(ctx, "traceparent")
	if len(parents) == 0 {
		return trace.SpanContext{}
	}
	return parse(&waybillv1.TraceContext{Traceparent: parents[0], Tracestate: strings.Join(metadata.ValueFromIncomingContext(ctx, "tracestate"), ",")})
}

func parse(headers *waybillv1.TraceContext) trace.SpanContext {
	if headers.GetTraceparent() == "" {
		return trace.SpanContext{}
	}
	carrier := propagation.MapCarrier{"traceparent": headers.GetTraceparent(), "tracestate": headers.GetTracestate()}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}

// stamp gives the span's context to the messages that have none.
func stamp(messages []*waybillv1.Message, span trace.SpanContext) {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(context.Background(), span), carrier)
	headers := &waybillv1.TraceContext{Traceparent: carrier["traceparent"], Tracestate: carrier["tracestate"]}
	for _, message := range messages {
		if message != nil && message.GetTraceContext().GetTraceparent() == "" {
			message.TraceContext = headers
		}
	}
}
