package client

import (
	"context"
	"errors"
	"io"
	"iter"

	"google.golang.org/grpc/codes"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

// PushDelivery is one message on its way to one receiver, with its attempts.
type PushDelivery = waybillv1.PushDelivery

// PushQuery picks push deliveries. A zero field picks any.
type PushQuery struct {
	Subscription, Topic, MessageID, Recipient string
	State                                     waybillv1.PushState
}

// ListPushDeliveries yields deliveries by subscription, sequence and recipient.
func (c *Client) ListPushDeliveries(ctx context.Context, query PushQuery) iter.Seq2[*PushDelivery, error] {
	return paged(func(token string) ([]*PushDelivery, string, error) {
		page, err := call(ctx, c, repeatable, c.push.ListPushDeliveries, &waybillv1.ListPushDeliveriesRequest{
			Subscription: query.Subscription, Topic: query.Topic, MessageId: query.MessageID, Recipient: query.Recipient, State: query.State,
			PageSize: 1000, PageToken: token,
		})
		return page.GetDeliveries(), page.GetNextPageToken(), err
	})
}

// WatchPushDeliveries yields a subscription's deliveries as they change, until ctx ends. With a message id
// it yields that message's, from how they stand now until each is accepted, failed, parked or dropped.
// When the connection breaks it goes on where it was.
func (c *Client) WatchPushDeliveries(ctx context.Context, subscription, messageID string) iter.Seq2[*PushDelivery, error] {
	return func(yield func(*PushDelivery, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		request := &waybillv1.WatchPushDeliveriesRequest{Subscription: subscription, MessageId: messageID}
		for breaks := 1; ; breaks++ {
			reached := request.AfterRevision
			err := c.watchOnce(ctx, request, yield)
			if request.AfterRevision != reached {
				breaks = 1
			}
			failed, _ := errors.AsType[*CallError](err)
			broken := failed != nil && failed.Code() == codes.Unavailable && failed.Sent()
			if !broken || c.retry.exhausted(breaks) || !sleep(ctx, c.retry.backoff(breaks)) {
				if err != nil {
					yield(nil, err)
				}
				return
			}
		}
	}
}

// watchOnce follows one stream, and notes in the request how far it got.
func (c *Client) watchOnce(ctx context.Context, request *waybillv1.WatchPushDeliveriesRequest, yield func(*PushDelivery, error) bool) error {
	stream, err := openStream(ctx, c, c.push.WatchPushDeliveries, request)
	if err != nil {
		return err
	}
	for {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return newCallError(err, 1)
		}
		for _, delivery := range response.GetDeliveries() {
			if !yield(delivery, nil) {
				return nil
			}
		}
		request.AfterRevision = new(response.GetRevision())
	}
}

// ResolvePushDelivery records an operator's decision about a delivery as it was listed, and fails if it has
// changed since. A delivery without a revision is taken as it stands.
func (c *Client) ResolvePushDelivery(ctx context.Context, delivery *PushDelivery, action waybillv1.PushAction) (*PushDelivery, error) {
	response, err := call(ctx, c, onlyOnce, c.push.ResolvePushDelivery, &waybillv1.ResolvePushDeliveryRequest{
		Subscription: delivery.GetSubscription(), MessageId: delivery.GetMessageId(), Recipient: delivery.GetRecipient(),
		Revision: delivery.GetRevision(), Action: action,
	})
	return response.GetDelivery(), err
}

// ListInvalidContacts yields the contact points that notifications skip, oldest first. An empty provider means all.
func (c *Client) ListInvalidContacts(ctx context.Context, provider string) iter.Seq2[*waybillv1.InvalidContact, error] {
	return paged(func(token string) ([]*waybillv1.InvalidContact, string, error) {
		page, err := call(ctx, c, repeatable, c.push.ListInvalidContacts, &waybillv1.ListInvalidContactsRequest{Provider: provider, PageSize: 1000, PageToken: token})
		return page.GetContacts(), page.GetNextPageToken(), err
	})
}

// ClearInvalidContact lets a contact point be used again, and reports whether it was on record. It goes by
// the contact's id if that is set, and otherwise by its provider and address.
func (c *Client) ClearInvalidContact(ctx context.Context, contact *waybillv1.InvalidContact) (bool, error) {
	request := &waybillv1.ClearInvalidContactRequest{Id: contact.GetId()}
	if contact.GetId() == "" {
		request.Provider, request.Address = contact.GetProvider(), contact.GetAddress()
	}
	response, err := call(ctx, c, repeatable, c.push.ClearInvalidContact, request)
	return response.GetCleared(), err
}

// ListProviders returns the providers of the instance that answers, with their health.
func (c *Client) ListProviders(ctx context.Context) ([]*waybillv1.Provider, error) {
	response, err := call(ctx, c, repeatable, c.push.ListProviders, &waybillv1.ListProvidersRequest{})
	return response.GetProviders(), err
}
