package client

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

const maxSelectedIDs = 1000

// Selection picks dead letters: any number of ids, or all. The zero value picks none.
type Selection struct {
	IDs []string
	// All is every message that is a dead letter when the call begins.
	All bool
}

// Progress says how many of the selected dead letters have been dealt with.
type Progress struct{ Done, Total uint64 }

// ListDeadLetters yields a subscription's dead letters in topic order.
func (c *Client) ListDeadLetters(ctx context.Context, subscription string) iter.Seq2[*waybillv1.DeadLetter, error] {
	return paged(func(token string) ([]*waybillv1.DeadLetter, string, error) {
		page, err := call(ctx, c, repeatable, c.deadLetters.ListDeadLetters, &waybillv1.ListDeadLettersRequest{Subscription: subscription, PageToken: token})
		return page.GetDeadLetters(), page.GetNextPageToken(), err
	})
}

// GetDeadLetter returns one dead letter, with its data.
func (c *Client) GetDeadLetter(ctx context.Context, subscription, messageID string) (*waybillv1.DeadLetter, error) {
	response, err := call(ctx, c, repeatable, c.deadLetters.GetDeadLetter, &waybillv1.GetDeadLetterRequest{Subscription: subscription, MessageId: messageID})
	return response.GetDeadLetter(), err
}

// RedriveDeadLetters queues dead letters again, on this subscription only, and is safe to repeat. It calls onProgress,
// which may be nil, as it goes, and returns how far it got. Once it has begun, only ctx limits how long it takes.
func (c *Client) RedriveDeadLetters(ctx context.Context, subscription string, selection Selection, onProgress func(Progress)) (Progress, error) {
	return sweep(ctx, c, selection, onProgress, c.deadLetters.RedriveDeadLetters, func(part *waybillv1.DeadLetterSelection) *waybillv1.RedriveDeadLettersRequest {
		return &waybillv1.RedriveDeadLettersRequest{Subscription: subscription, Selection: part}
	})
}

// DiscardDeadLetters deletes dead letters for good. Otherwise it is like RedriveDeadLetters.
func (c *Client) DiscardDeadLetters(ctx context.Context, subscription string, selection Selection, onProgress func(Progress)) (Progress, error) {
	return sweep(ctx, c, selection, onProgress, c.deadLetters.DiscardDeadLetters, func(part *waybillv1.DeadLetterSelection) *waybillv1.DiscardDeadLettersRequest {
		return &waybillv1.DiscardDeadLettersRequest{Subscription: subscription, Selection: part}
	})
}

type progressReport[Response any] interface {
	*Response
	GetProgress() *waybillv1.Progress
}

// sweep runs one streaming call for each part of a selection, and adds up their progress.
func sweep[Request, Response any, Report progressReport[Response]](ctx context.Context, c *Client, selection Selection, onProgress func(Progress),
	method rpc[Request, grpc.ServerStreamingClient[Response]], request func(*waybillv1.DeadLetterSelection) Request,
) (Progress, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var reached Progress
	for _, part := range selection.parts() {
		stream, err := openStream(ctx, c, method, request(part))
		if err != nil {
			return reached, err
		}
		for before := reached; ; {
			response, err := stream.Recv()
			if errors.Is(err, io.EOF) {
				break
			}
			if err != nil {
				return reached, newCallError(err, 1)
			}
			progress := Report(response).GetProgress()
			if reached = (Progress{before.Done + progress.GetDone(), before.Total + progress.GetTotal()}); onProgress != nil {
				onProgress(reached)
			}
		}
	}
	return reached, nil
}

// openStream retries, within the client's timeout, a streaming call that could not leave this process.
func openStream[Request, Stream any](ctx context.Context, c *Client, method rpc[Request, Stream], request Request) (stream Stream, err error) {
	retries, cancel := c.bound(ctx, 0)
	defer cancel()
	c.persist(retries, func(plan *retryPlan) {
		var failed *CallError
		stream, failed = attempt(ctx, method, request)
		plan.wanted, err = failed != nil && failed.Code() == codes.Unavailable && !failed.Sent(), failed.orNil()
	})
	return stream, err
}

func (s Selection) parts() (parts []*waybillv1.DeadLetterSelection) {
	if s.All {
		return []*waybillv1.DeadLetterSelection{{All: true, MessageIds: s.IDs}}
	}
	for ids := range slices.Chunk(s.IDs, maxSelectedIDs) {
		parts = append(parts, &waybillv1.DeadLetterSelection{MessageIds: ids})
	}
	return parts
}
