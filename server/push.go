package server

import (
	"context"
	"encoding/hex"

	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/push/book"
	"github.com/waybill/waybill/internal/push/dispatch"
	"github.com/waybill/waybill/internal/push/provider"
	"github.com/waybill/waybill/internal/service"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/internal/subscription"
)

// mayFollowPush shows states and attempts, which hold no content and no contact point.
const mayFollowPush = auth.Inspect | auth.Subscribe | auth.Admin

type pushServer struct {
	waybillv1.UnimplementedPushServiceServer
	*Server
}

func (s pushServer) Notify(ctx context.Context, request *waybillv1.NotifyRequest) (*waybillv1.NotifyResponse, error) {
	batch := fromCaller(ctx, service.Batch{UnresolvedSince: sinceForAll(request.GetUnresolvedSince())}, 1)
	result, err := convert.PublishResultToProto(s.options.Push.Notify(ctx, notificationFromProto(request.GetNotification()), batch))
	return &waybillv1.NotifyResponse{Result: result}, err
}

// fitting converts as many of the items as one response can hold, and at least one.
func fitting[Item any, Out proto.Message](items []Item, limit int, toProto func(Item) Out) (page []Out) {
	for room := subscription.MaxResponseBytes; len(page) < min(limit, len(items)) && room > 0; {
		out := toProto(items[len(page)])
		page, room = append(page, out), room-proto.Size(out)
	}
	return page
}

func (s pushServer) ListPushDeliveries(ctx context.Context, request *waybillv1.ListPushDeliveriesRequest) (*waybillv1.ListPushDeliveriesResponse, error) {
	ctx, cancel := service.AheadOfDeadline(ctx)
	defer cancel()
	from, limit, err := pageWanted[dispatch.Cursor](request)
	if err != nil {
		return nil, err
	}
	if _, known := waybillv1.PushState_name[int32(request.GetState())]; !known {
		return nil, problem.InvalidArgument.Errorf("state is not one that this server knows")
	}
	found, err := s.options.Push.List(ctx, dispatch.Query{
		Subscription: request.GetSubscription(), Topic: request.GetTopic(), MessageID: request.GetMessageId(),
		Recipient: request.GetRecipient(), State: book.State(request.GetState()),
		Include: func(name string) bool { return auth.CallerOf(ctx).May(mayFollowPush, auth.Subscription, name) },
	}, from, limit+1)
	response := &waybillv1.ListPushDeliveriesResponse{Deliveries: fitting(found, limit, pushDeliveryToProto)}
	if rest := found[len(response.GetDeliveries()):]; len(rest) > 0 {
		response.NextPageToken = pageToken(rest[0].Cursor())
	}
	return response, err
}

func (s pushServer) WatchPushDeliveries(request *waybillv1.WatchPushDeliveriesRequest, stream waybillv1.PushService_WatchPushDeliveriesServer) error {
	caller := auth.CallerOf(stream.Context())
	ctx, cancel := caller.WhileValid(stream.Context())
	defer cancel()
	defer context.AfterFunc(s.draining, cancel)()
	report := func(changed []dispatch.Delivery, revision uint64) error {
		for {
			response := &waybillv1.WatchPushDeliveriesResponse{Deliveries: fitting(changed, len(changed), pushDeliveryToProto), Revision: revision}
			sent := len(response.GetDeliveries())
			if sent == len(changed) {
				return stream.Send(response)
			}
			response.Revision, changed = changed[sent-1].Revision, changed[sent:]
			if err := stream.Send(response); err != nil {
				return err
			}
		}
	}
	var err error
	if id := request.GetMessageId(); id != "" {
		err = s.options.Push.WatchMessage(ctx, request.GetSubscription(), id, report)
	} else {
		err = s.options.Push.Watch(ctx, request.GetSubscription(), request.AfterRevision, report)
	}
	if err != nil && s.draining.Err() != nil {
		return problem.ShuttingDown.Errorf("the server is shutting down")
	}
	if lapsed := caller.Check(); err != nil && lapsed != nil {
		return lapsed
	}
	return err
}

func (s pushServer) ResolvePushDelivery(ctx context.Context, request *waybillv1.ResolvePushDeliveryRequest) (*waybillv1.ResolvePushDeliveryResponse, error) {
	ctx, cancel := service.AheadOfDeadline(ctx)
	defer cancel()
	action, known := pushActions[request.GetAction()]
	if !known {
		return nil, problem.InvalidArgument.Errorf("action must be MARK_DELIVERED, MARK_NOT_DELIVERED or RESEND")
	}
	resolved, err := s.options.Push.Resolve(ctx, dispatch.Resolution{
		Subscription: request.GetSubscription(), MessageID: request.GetMessageId(), Recipient: request.GetRecipient(),
		Action: action, Operator: auth.CallerOf(ctx).Name(), Revision: request.GetRevision(),
	})
	if err != nil {
		return nil, err
	}
	return &waybillv1.ResolvePushDeliveryResponse{Delivery: pushDeliveryToProto(resolved)}, nil
}

func (s pushServer) ListInvalidContacts(ctx context.Context, request *waybillv1.ListInvalidContactsRequest) (*waybillv1.ListInvalidContactsResponse, error) {
	ctx, cancel := service.AheadOfDeadline(ctx)
	defer cancel()
	from, limit, err := pageWanted[uint64](request)
	if err != nil {
		return nil, err
	}
	found, err := s.options.Push.InvalidContacts(ctx, request.GetProvider(), from, limit+1)
	response := &waybillv1.ListInvalidContactsResponse{Contacts: fitting(found, limit, invalidContactToProto)}
	if rest := found[len(response.GetContacts()):]; len(rest) > 0 {
		response.NextPageToken = pageToken(rest[0].GetRevision())
	}
	return response, err
}

func (s pushServer) ClearInvalidContact(ctx context.Context, request *waybillv1.ClearInvalidContactRequest) (*waybillv1.ClearInvalidContactResponse, error) {
	ctx, cancel := service.AheadOfDeadline(ctx)
	defer cancel()
	hash, err := contactNamedIn(request)
	if err != nil {
		// The audit log gets the request after this, and any field of a bad one may hold an address.
		request.Reset()
		return nil, err
	}
	request.Address = ""
	cleared, err := s.options.Push.ClearInvalid(ctx, hash)
	return &waybillv1.ClearInvalidContactResponse{Cleared: cleared}, err
}

func contactNamedIn(request *waybillv1.ClearInvalidContactRequest) (book.ContactHash, error) {
	id, err := hex.DecodeString(request.GetId())
	switch {
	case request.GetId() == "" && provider.ValidID(request.GetProvider()):
		return book.HashContact(request.GetProvider(), request.GetAddress()), nil
	case err == nil && len(id) == len(book.ContactHash{}) && request.GetProvider()+request.GetAddress() == "":
		return book.ContactHash(id), nil
	}
	return book.ContactHash{}, problem.InvalidArgument.Errorf("give either the id of a listed contact point, or a provider's name and an address")
}

func (s pushServer) ListProviders(context.Context, *waybillv1.ListProvidersRequest) (*waybillv1.ListProvidersResponse, error) {
	response := &waybillv1.ListProvidersResponse{}
	for _, configured := range s.options.Push.Providers() {
		response.Providers = append(response.Providers, providerToProto(configured))
	}
	return response, nil
}

// checkPushTarget asks for a right of its own, since a provider sends with its owner's secret to its owner's address.
func (s *Server) checkPushTarget(ctx context.Context, wanted *waybillv1.Subscription, current string) error {
	if wanted.GetPush() == nil {
		return nil
	}
	if wanted.GetPush().GetProvider() != current {
		if err := auth.CallerOf(ctx).Require(auth.Admin, auth.Subscription, catalog.Notifications); err != nil {
			return err
		}
	}
	return s.options.Push.CheckTarget(wanted.GetPush().GetProvider())
}

// describePushed leaves unset what the provider decides.
func describePushed(out *waybillv1.Subscription, definition *stored.Subscription) {
	if name := definition.GetPushProvider(); name != "" {
		out.Push = &waybillv1.PushTarget{Provider: name}
	}
	if out.Lease = nil; definition.GetBackoff() == 0 {
		out.Backoff = nil
	}
	if definition.GetMaxBackoff() == 0 {
		out.MaxBackoff = nil
	}
}
