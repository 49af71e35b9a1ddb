package server

import (
	"context"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/internal/evidence"
	"github.com/waybill/waybill/internal/service"
)

type evidenceServer struct {
	waybillv1.UnimplementedEvidenceServiceServer
	*Server
}

func (s evidenceServer) Lookup(ctx context.Context, request *waybillv1.LookupRequest) (*waybillv1.LookupResponse, error) {
	ctx, cancel := service.AheadOfDeadline(ctx)
	defer cancel()
	finding, attempts, err := s.service.Lookup(ctx, request.GetTopic(), request.GetMessageId(), convert.TimeFromProto(request.GetUnresolvedSince()))
	if err != nil {
		return nil, err
	}
	return convert.LookupToProto(finding, attempts)
}

func (s evidenceServer) Resolve(ctx context.Context, request *waybillv1.ResolveRequest) (*waybillv1.ResolveResponse, error) {
	ctx, cancel := service.AheadOfDeadline(ctx)
	defer cancel()
	finding, err := s.service.Resolve(ctx, request.GetTopic(), request.GetMessageId(), convert.TimeFromProto(request.GetUnresolvedSince()))
	if err != nil {
		return nil, err
	}
	return convert.ResolveToProto(finding)
}

func (s evidenceServer) ListUnresolved(ctx context.Context, request *waybillv1.ListUnresolvedRequest) (*waybillv1.ListUnresolvedResponse, error) {
	ctx, cancel := service.AheadOfDeadline(ctx)
	defer cancel()
	from, limit, err := pageWanted[evidence.Cursor](request)
	if err != nil {
		return nil, err
	}
	caller := auth.CallerOf(ctx)
	include := func(topic string) bool {
		return (request.GetTopic() == "" || topic == request.GetTopic()) && caller.May(auth.Inspect, auth.Topic, topic)
	}
	page, next := s.service.Unresolved(ctx, include, from, limit)
	attempts, err := convert.Each(page, convert.PastAttemptToProto)
	return &waybillv1.ListUnresolvedResponse{Attempts: attempts, NextPageToken: pageToken(next)}, err
}
