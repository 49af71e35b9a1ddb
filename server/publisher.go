package server

import (
	"context"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/service"
	"github.com/waybill/waybill/publish"
)

type publisherServer struct {
	waybillv1.UnimplementedPublisherServiceServer
	*Server
}

func (s publisherServer) Publish(ctx context.Context, request *waybillv1.PublishRequest) (*waybillv1.PublishResponse, error) {
	publishing, err := s.begin(ctx, service.Batch{Topic: request.GetTopic(), UnresolvedSince: sinceForAll(request.GetUnresolvedSince())},
		[]*waybillv1.Message{request.GetMessage()})
	if err != nil {
		return nil, err
	}
	result, err := convert.PublishResultToProto(publishing.Results()[0])
	return &waybillv1.PublishResponse{Result: result}, err
}

func (s publisherServer) PublishBatch(ctx context.Context, request *waybillv1.PublishBatchRequest) (*waybillv1.PublishBatchResponse, error) {
	publishing, err := s.begin(ctx, service.Batch{Topic: request.GetTopic(), UnresolvedSince: sinceByID(request.GetUnresolvedSince())}, request.GetMessages())
	if err != nil {
		return nil, err
	}
	results, err := convert.PublishResultsToProto(publishing.Results())
	return &waybillv1.PublishBatchResponse{Results: results}, err
}

func (s publisherServer) PublishAtomic(ctx context.Context, request *waybillv1.PublishAtomicRequest) (*waybillv1.PublishAtomicResponse, error) {
	if len(request.GetMessages()) == 0 {
		return nil, problem.InvalidArgument.Errorf("messages is empty")
	}
	publishing, err := s.begin(ctx, service.Batch{Topic: request.GetTopic(), UnresolvedSince: sinceForAll(request.GetUnresolvedSince()), Atomic: true},
		request.GetMessages())
	if err != nil {
		return nil, err
	}
	return convert.PublishAtomicToProto(publishing.Results())
}

func (s publisherServer) PublishStream(stream waybillv1.PublisherService_PublishStreamServer) error {
	ctx := stream.Context()
	return pipeline[waybillv1.PublishStreamRequest, waybillv1.PublishStreamResponse]{
		receive: stream.Recv, send: stream.Send, draining: s.draining,
		begin: func(request *waybillv1.PublishStreamRequest) (answer[waybillv1.PublishStreamResponse], int, error) {
			publishing, err := s.begin(ctx, service.Batch{Topic: request.GetTopic(), UnresolvedSince: sinceByID(request.GetUnresolvedSince())}, request.GetMessages())
			if err != nil {
				return nil, 0, err
			}
			return func() (*waybillv1.PublishStreamResponse, error) {
				results, err := convert.PublishResultsToProto(publishing.Results())
				return &waybillv1.PublishStreamResponse{Results: results}, err
			}, publishing.Bytes(), nil
		},
	}.run(ctx)
}

// begin queues a batch. An error comes before anything is queued.
func (s publisherServer) begin(ctx context.Context, batch service.Batch, messages []*waybillv1.Message) (*service.Publishing, error) {
	if err := checkCount("messages", len(messages), publish.MaxBatchMessages); err != nil {
		return nil, err
	}
	batch.Messages = make([]publish.Message, len(messages))
	for i, message := range messages {
		batch.Messages[i] = convert.MessageFromProto(message)
	}
	return s.service.Publish(ctx, fromCaller(ctx, batch, len(messages))), nil
}

// fromCaller adds to a batch what the transport knows, and counts its messages against the caller's rate.
func fromCaller(ctx context.Context, batch service.Batch, messages int) service.Batch {
	caller := auth.CallerOf(ctx)
	batch.Producer, batch.Refusal = caller.Name(), caller.Admit(messages)
	batch.Retried = len(metadata.ValueFromIncomingContext(ctx, "grpc-previous-rpc-attempts")) > 0
	return batch
}

func sinceForAll(since *timestamppb.Timestamp) func(string) time.Time {
	if since == nil {
		return nil
	}
	return func(string) time.Time { return since.AsTime() }
}

func sinceByID(since map[string]*timestamppb.Timestamp) func(string) time.Time {
	if len(since) == 0 {
		return nil
	}
	return func(id string) time.Time { return convert.TimeFromProto(since[id]) }
}

func (s publisherServer) CancelScheduled(ctx context.Context, request *waybillv1.CancelScheduledRequest) (*waybillv1.CancelScheduledResponse, error) {
	ctx, cancel := service.AheadOfDeadline(ctx)
	defer cancel()
	return &waybillv1.CancelScheduledResponse{}, s.service.Cancel(ctx, request.GetTopic(), request.GetMessageId())
}
