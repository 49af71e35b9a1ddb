package client

import (
	"context"
	"iter"
	"time"

	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

// Topic is a topic's settings and state. Settings that are unset have their defaults.
type Topic = waybillv1.Topic

// Subscription is a subscription's settings and state. Settings that are unset have their defaults.
type Subscription = waybillv1.Subscription

// ServerInfo describes the instance and the durability in force.
func (c *Client) ServerInfo(ctx context.Context) (*waybillv1.GetServerInfoResponse, error) {
	return call(ctx, c, repeatable, c.admin.GetServerInfo, &waybillv1.GetServerInfoRequest{})
}

// CreateTopic creates a topic, or fails with ErrAlreadyExists.
func (c *Client) CreateTopic(ctx context.Context, topic *Topic) (*Topic, error) {
	response, err := call(ctx, c, onlyOnce, c.admin.CreateTopic, &waybillv1.CreateTopicRequest{Topic: topic})
	return response.GetTopic(), err
}

// GetTopic returns a topic with its state.
func (c *Client) GetTopic(ctx context.Context, name string) (*Topic, error) {
	response, err := call(ctx, c, repeatable, c.admin.GetTopic, &waybillv1.GetTopicRequest{Name: name})
	return response.GetTopic(), err
}

// ListTopics yields the topics by name.
func (c *Client) ListTopics(ctx context.Context) iter.Seq2[*Topic, error] {
	return paged(func(token string) ([]*Topic, string, error) {
		page, err := call(ctx, c, repeatable, c.admin.ListTopics, &waybillv1.ListTopicsRequest{PageToken: token})
		return page.GetTopics(), page.GetNextPageToken(), err
	})
}

// UpdateTopic changes the named settings, such as "retention", or without names those that are set.
func (c *Client) UpdateTopic(ctx context.Context, topic *Topic, fields ...string) (*Topic, error) {
	response, err := call(ctx, c, repeatable, c.admin.UpdateTopic, &waybillv1.UpdateTopicRequest{Topic: topic, UpdateMask: maskOf(fields)})
	return response.GetTopic(), err
}

// DeleteTopic deletes a topic with its subscriptions. force gives up its unsettled messages and dead letters.
func (c *Client) DeleteTopic(ctx context.Context, name string, force bool) error {
	_, err := call(ctx, c, onlyOnce, c.admin.DeleteTopic, &waybillv1.DeleteTopicRequest{Name: name, Force: force})
	return err
}

// CreateSubscription creates a subscription that starts at the oldest message kept, or fails with ErrAlreadyExists.
func (c *Client) CreateSubscription(ctx context.Context, subscription *Subscription) (*Subscription, error) {
	response, err := call(ctx, c, onlyOnce, c.admin.CreateSubscription, &waybillv1.CreateSubscriptionRequest{Subscription: subscription})
	return response.GetSubscription(), err
}

// GetSubscription returns a subscription with its state.
func (c *Client) GetSubscription(ctx context.Context, name string) (*Subscription, error) {
	response, err := call(ctx, c, repeatable, c.admin.GetSubscription, &waybillv1.GetSubscriptionRequest{Name: name})
	return response.GetSubscription(), err
}

// ListSubscriptions yields a topic's subscriptions by name. An empty topic means every topic.
func (c *Client) ListSubscriptions(ctx context.Context, topic string) iter.Seq2[*Subscription, error] {
	return paged(func(token string) ([]*Subscription, string, error) {
		page, err := call(ctx, c, repeatable, c.admin.ListSubscriptions, &waybillv1.ListSubscriptionsRequest{Topic: topic, PageToken: token})
		return page.GetSubscriptions(), page.GetNextPageToken(), err
	})
}

// UpdateSubscription changes the named settings, such as "lease", or without names those that are set.
func (c *Client) UpdateSubscription(ctx context.Context, subscription *Subscription, fields ...string) (*Subscription, error) {
	response, err := call(ctx, c, repeatable, c.admin.UpdateSubscription,
		&waybillv1.UpdateSubscriptionRequest{Subscription: subscription, UpdateMask: maskOf(fields)})
	return response.GetSubscription(), err
}

// DeleteSubscription deletes a subscription. force gives up its unsettled messages and dead letters.
func (c *Client) DeleteSubscription(ctx context.Context, name string, force bool) error {
	_, err := call(ctx, c, onlyOnce, c.admin.DeleteSubscription, &waybillv1.DeleteSubscriptionRequest{Name: name, Force: force})
	return err
}

// PauseSubscription stops new deliveries. Those in flight can still be settled.
func (c *Client) PauseSubscription(ctx context.Context, name string) error {
	_, err := call(ctx, c, repeatable, c.admin.PauseSubscription, &waybillv1.PauseSubscriptionRequest{Name: name})
	return err
}

// ResumeSubscription lets deliveries begin again.
func (c *Client) ResumeSubscription(ctx context.Context, name string) error {
	_, err := call(ctx, c, repeatable, c.admin.ResumeSubscription, &waybillv1.ResumeSubscriptionRequest{Name: name})
	return err
}

// SeekToTime delivers everything stored at or after a time again, and skips everything before it. It returns the
// sequence that delivery goes on from. Earlier receipts are refused.
func (c *Client) SeekToTime(ctx context.Context, subscription string, to time.Time) (uint64, error) {
	response, err := call(ctx, c, onlyOnce, c.admin.SeekSubscription,
		&waybillv1.SeekSubscriptionRequest{Name: subscription, Target: &waybillv1.SeekSubscriptionRequest_Time{Time: timestamppb.New(to)}})
	return response.GetSequence(), err
}

// SeekToSequence is SeekToTime for a place in the topic.
func (c *Client) SeekToSequence(ctx context.Context, subscription string, to uint64) (uint64, error) {
	response, err := call(ctx, c, onlyOnce, c.admin.SeekSubscription,
		&waybillv1.SeekSubscriptionRequest{Name: subscription, Target: &waybillv1.SeekSubscriptionRequest_Sequence{Sequence: to}})
	return response.GetSequence(), err
}

// PeekSubscription yields unsettled messages in topic order, without leasing them.
func (c *Client) PeekSubscription(ctx context.Context, name string) iter.Seq2[*waybillv1.PeekedMessage, error] {
	return paged(func(token string) ([]*waybillv1.PeekedMessage, string, error) {
		page, err := call(ctx, c, repeatable, c.admin.PeekSubscription, &waybillv1.PeekSubscriptionRequest{Name: name, PageToken: token})
		return page.GetMessages(), page.GetNextPageToken(), err
	})
}

// TraceMessage shows where one message stands on each subscription of its topic.
func (c *Client) TraceMessage(ctx context.Context, topic, messageID string) ([]*waybillv1.MessageStanding, error) {
	response, err := call(ctx, c, repeatable, c.admin.TraceMessage, &waybillv1.TraceMessageRequest{Topic: topic, MessageId: messageID})
	return response.GetStandings(), err
}

func maskOf(fields []string) *fieldmaskpb.FieldMask {
	if len(fields) == 0 {
		return nil
	}
	return &fieldmaskpb.FieldMask{Paths: fields}
}
