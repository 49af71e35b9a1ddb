package client

import (
	"context"
	"time"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/publish"
)

// Publish stores one message, under a new id if it has none, and retries with that id while that can help.
// The result is always valid and covers every attempt. The error is nil for CONFIRMED, and otherwise a *PublishError.
func (c *Client) Publish(ctx context.Context, topic string, message Message, options ...PublishOption) (publish.Result, error) {
	var out outgoing
	if out.prepare(ctx, topic, &message, options); out.wire == nil {
		return out.result, out.err()
	}
	ctx, cancel := c.bound(ctx, 0)
	defer cancel()
	c.persist(ctx, func(plan *retryPlan) {
		at := time.Now()
		response, failed := attempt(ctx, c.publisher.Publish,
			&waybillv1.PublishRequest{Topic: topic, Message: out.wire, UnresolvedSince: convert.TimeToProto(out.since)})
		batch{&out}.note(convert.PublishResults{response.GetResult()}, failed, at)
		plan.consider(out.failure())
	})
	return out.result, out.err()
}

// CancelScheduled cancels a scheduled message before its time, on every subscription. It is safe to repeat.
func (c *Client) CancelScheduled(ctx context.Context, topic, messageID string) error {
	_, err := call(ctx, c, repeatable, c.publisher.CancelScheduled, &waybillv1.CancelScheduledRequest{Topic: topic, MessageId: messageID})
	return err
}
