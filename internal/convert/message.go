// Package convert translates between the protobuf API and the domain types.
//
// It is the only place that builds or reads a generated result message, and it reads them through
// the domain's constructors, so that an illegal result cannot cross the wire in either direction.
package convert

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/publish"
)

// TimeToProto gives nil for the zero time.
func TimeToProto(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

// TimeFromProto gives the zero time for nil.
func TimeFromProto(t *timestamppb.Timestamp) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.AsTime()
}

// MessageToProto shares the message's data and attributes.
func MessageToProto(m *publish.Message) *waybillv1.Message {
	out := &waybillv1.Message{
		Id:          m.ID,
		Data:        m.Data,
		Attributes:  m.Attributes,
		ContentType: m.ContentType,
		OrderingKey: m.OrderingKey,
		DeliverAt:   TimeToProto(m.DeliverAt),
		ExpireAt:    TimeToProto(m.ExpireAt),
	}
	if m.TraceParent != "" {
		out.TraceContext = &waybillv1.TraceContext{Traceparent: m.TraceParent, Tracestate: m.TraceState}
	}
	return out
}

// MessageFromProto shares the message's data and attributes. Nil gives a message without an id.
func MessageFromProto(m *waybillv1.Message) publish.Message {
	return publish.Message{
		ID:          m.GetId(),
		Data:        m.GetData(),
		Attributes:  m.GetAttributes(),
		ContentType: m.GetContentType(),
		OrderingKey: m.GetOrderingKey(),
		DeliverAt:   TimeFromProto(m.GetDeliverAt()),
		ExpireAt:    TimeFromProto(m.GetExpireAt()),
		TraceParent: m.GetTraceContext().GetTraceparent(),
		TraceState:  m.GetTraceContext().GetTracestate(),
	}
}

// enumFromProto maps numbers that do not fit to 0, which every constructor refuses.
func enumFromProto[Domain ~uint8, Wire ~int32](value Wire) Domain {
	if value < 0 || value > 255 {
		return 0
	}
	return Domain(value)
}
