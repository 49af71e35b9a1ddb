package client

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/publish"
)

// Notifications names the topic that keeps notifications and the subscription that sends them. Give it to
// Lookup and Resolve, and to the calls about push deliveries.
const Notifications = "waybill.notifications"

type (
	// Notification is content for some recipients.
	Notification = waybillv1.Notification
	// NotificationContent is what a notification says. Each provider uses the parts that it can show.
	NotificationContent = waybillv1.NotificationContent
	// Recipient has contact points in fallback order.
	Recipient = waybillv1.Recipient
	// ContactPoint is an address at one of the server's providers.
	ContactPoint = waybillv1.ContactPoint
)

// Notify stores a notification, as Publish stores a message and with the same result. CONFIRMED says that
// Waybill holds it; WatchPushDeliveries tells what becomes of each recipient.
func (c *Client) Notify(ctx context.Context, notification *Notification, options ...PublishOption) (publish.Result, error) {
	trace := notification.GetTraceContext()
	stand := Message{ID: notification.GetId(), TraceParent: trace.GetTraceparent(), TraceState: trace.GetTracestate()}
	var out outgoing
	if out.prepare(ctx, Notifications, &stand, options); out.wire == nil {
		return out.result, out.err()
	}
	wire := &Notification{
		Id: out.id, TraceContext: out.wire.GetTraceContext(),
		Content: notification.GetContent(), Recipients: notification.GetRecipients(), ExpireAt: notification.GetExpireAt(),
	}
	// What gRPC itself refused to send would look like a lost response.
	switch encoded, err := proto.Marshal(wire); {
	case err != nil:
		out.refuse(publish.CodeInvalidArgument.Failure("the notification has text that is not valid UTF-8"))
		return out.result, out.err()
	case len(encoded) > 2*publish.MaxDataBytes:
		out.refuse(publish.CodeInvalidArgument.Failure(fmt.Sprintf("the notification has %d bytes; the limit is %d", len(encoded), publish.MaxDataBytes)))
		return out.result, out.err()
	}
	ctx, cancel := c.bound(ctx, 0)
	defer cancel()
	c.persist(ctx, func(plan *retryPlan) {
		at := time.Now()
		response, failed := attempt(ctx, c.push.Notify, &waybillv1.NotifyRequest{Notification: wire, UnresolvedSince: convert.TimeToProto(out.since)})
		batch{&out}.note(convert.PublishResults{response.GetResult()}, failed, at)
		plan.consider(out.failure())
	})
	return out.result, out.err()
}
