package server

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/internal/service"
	"github.com/waybill/waybill/internal/stored"
)

type adminServer struct {
	waybillv1.UnimplementedAdminServiceServer
	*Server
}

func (s adminServer) GetServerInfo(context.Context, *waybillv1.GetServerInfoRequest) (*waybillv1.GetServerInfoResponse, error) {
	info := s.service.Info()
	return &waybillv1.GetServerInfoResponse{
		Version: s.options.Version, Instance: info.Instance, ConfirmationLevel: convert.LevelToProto(info.Level),
		EmbeddedBroker: info.Embedded, Ready: info.Ready,
	}, nil
}

var topicSetters = setters[catalog.TopicSettings, *waybillv1.Topic]{
	"retention":    func(s *catalog.TopicSettings, t *waybillv1.Topic) { s.Retention = t.GetRetention().AsDuration() },
	"retry_window": func(s *catalog.TopicSettings, t *waybillv1.Topic) { s.RetryWindow = t.GetRetryWindow().AsDuration() },
	"max_messages": func(s *catalog.TopicSettings, t *waybillv1.Topic) { s.MaxMessages = t.GetMaxMessages() },
	"max_bytes":    func(s *catalog.TopicSettings, t *waybillv1.Topic) { s.MaxBytes = t.GetMaxBytes() },
}

func durationToProto(nanos int64) *durationpb.Duration { return durationpb.New(time.Duration(nanos)) }

func topicToProto(info service.TopicInfo) *waybillv1.Topic {
	definition := info.Definition
	out := &waybillv1.Topic{
		Name: definition.GetName(), Retention: durationToProto(definition.GetRetention()), RetryWindow: durationToProto(definition.GetRetryWindow()),
		MaxMessages: definition.GetMaxMessages(), MaxBytes: definition.GetMaxBytes(), CreatedAt: convert.TimeToProto(stored.Time(definition.GetCreatedAt())),
	}
	if state := info.State; state != nil {
		out.State = &waybillv1.TopicState{
			Messages: state.Messages, Bytes: state.Bytes, FirstSequence: state.FirstSequence, LastSequence: state.LastSequence,
			Horizon: convert.TimeToProto(state.Horizon),
		}
	}
	return out
}

// topicAfter makes a change, if there is one, and describes the topic.
func (s adminServer) topicAfter(ctx context.Context, name string, change func(context.Context) error) (*waybillv1.Topic, error) {
	info, err := describeAfter(ctx, name, change, s.service.DescribeTopic, func(info service.TopicInfo) bool { return info.Definition != nil })
	return topicToProto(info), err
}

// describeAfter reports a change that was made as made, even if the state cannot be read afterwards.
func describeAfter[Info any](ctx context.Context, name string, change func(context.Context) error,
	describe func(context.Context, string) (Info, error), defined func(Info) bool,
) (info Info, err error) {
	ctx, cancel := service.AheadOfDeadline(ctx)
	defer cancel()
	if change == nil {
		return describe(ctx, name)
	}
	if err := change(ctx); err != nil {
		return info, err
	}
	if info, err = describe(ctx, name); defined(info) {
		return info, nil
	}
	return info, err
}

func (s adminServer) CreateTopic(ctx context.Context, request *waybillv1.CreateTopicRequest) (*waybillv1.CreateTopicResponse, error) {
	wanted := request.GetTopic()
	topic, err := s.topicAfter(ctx, wanted.GetName(), func(ctx context.Context) error {
		return s.service.CreateTopic(ctx, wanted.GetName(), topicSetters.all(wanted))
	})
	return &waybillv1.CreateTopicResponse{Topic: topic}, err
}

func (s adminServer) GetTopic(ctx context.Context, request *waybillv1.GetTopicRequest) (*waybillv1.GetTopicResponse, error) {
	topic, err := s.topicAfter(ctx, request.GetName(), nil)
	return &waybillv1.GetTopicResponse{Topic: topic}, err
}

func (s adminServer) UpdateTopic(ctx context.Context, request *waybillv1.UpdateTopicRequest) (*waybillv1.UpdateTopicResponse, error) {
	wanted := request.GetTopic()
	edit, err := topicSetters.masked(wanted, request.GetUpdateMask())
	if err != nil {
		return nil, err
	}
	topic, err := s.topicAfter(ctx, wanted.GetName(), func(ctx context.Context) error { return s.service.UpdateTopic(ctx, wanted.GetName(), edit) })
	return &waybillv1.UpdateTopicResponse{Topic: topic}, err
}

func (s adminServer) ListTopics(ctx context.Context, request *waybillv1.ListTopicsRequest) (*waybillv1.ListTopicsResponse, error) {
	ctx, cancel := service.AheadOfDeadline(ctx)
	defer cancel()
	from, limit, err := pageWanted[string](request)
	if err != nil {
		return nil, err
	}
	caller := auth.CallerOf(ctx)
	include := func(definition *stored.Topic) bool {
		return caller.May(auth.AnyRight, auth.Topic, definition.GetName())
	}
	infos, next, err := s.service.ListTopics(ctx, include, from, limit)
	response := &waybillv1.ListTopicsResponse{NextPageToken: pageToken(next)}
	for _, info := range infos {
		response.Topics = append(response.Topics, topicToProto(info))
	}
	return response, err
}

func (s adminServer) DeleteTopic(ctx context.Context, request *waybillv1.DeleteTopicRequest) (*waybillv1.DeleteTopicResponse, error) {
	ctx, cancel := service.AheadOfDeadline(ctx)
	defer cancel()
	return &waybillv1.DeleteTopicResponse{}, s.service.DeleteTopic(ctx, request.GetName(), request.GetForce())
}
