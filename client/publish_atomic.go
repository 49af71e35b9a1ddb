package client

import (
	"context"
	"fmt"
	"time"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/publish"
)

// maxBatchBytes leaves room in a request for the topic and for every member's unresolved_since.
const maxBatchBytes = publish.MaxRequestBytes - publish.MaxBatchMessages*(publish.MaxIDBytes+64)

// PublishAtomic stores up to 1,000 messages, all or none. There is one result for each message, and all have the same
// completion. The error is nil if that is CONFIRMED, and otherwise a *BatchError.
func (c *Client) PublishAtomic(ctx context.Context, topic string, messages []Message, options ...PublishOption) ([]publish.Result, error) {
	members := prepareBatch(ctx, topic, messages, options)
	members.shareDoubt()
	if len(members) == 0 || members.refuseIfUnsendable() {
		return members.outcome()
	}
	ctx, cancel := c.bound(ctx, 0)
	defer cancel()
	c.persist(ctx, func(plan *retryPlan) {
		c.attemptAtomic(ctx, topic, members)
		*plan = members.planTogether()
	})
	members.keepOwnDoubts(options)
	return members.outcome()
}

func (c *Client) attemptAtomic(ctx context.Context, topic string, members batch) {
	at := time.Now()
	response, failed := attempt(ctx, c.publisher.PublishAtomic,
		&waybillv1.PublishAtomicRequest{Topic: topic, Messages: members.wire(), UnresolvedSince: convert.TimeToProto(members.earliestDoubt())})
	if failed == nil {
		if err := convert.CheckAtomic(response, members.wire()); err != nil {
			failed = unusable(err.Error())
		}
	}
	members.note(response.GetResults(), failed, at)
}

// keepOwnDoubts is for members that were in doubt apart from the batch. A neighbour's conflict rules out only
// earlier attempts with the whole batch, so the one outcome stays AMBIGUOUS.
func (b batch) keepOwnDoubts(options []PublishOption) {
	var since time.Time
	var failure publish.Failure
	for _, member := range b {
		for _, option := range options {
			own := option.byID[member.id]
			if !own.IsZero() && member.result.Completion() == publish.Rejected && member.failure().Code() == publish.CodeBatchRefused {
				since, failure = publish.Earliest(since, own), member.failure()
			}
		}
	}
	for i := 0; i < len(b) && failure.Valid(); i++ {
		b[i].note(localResult(b[i].id, publish.Failed(publish.MayHaveBeenTransmitted, failure), since), since)
	}
}

// planTogether wants a retry if some member's own failure may pass, and no member's will last.
func (b batch) planTogether() (plan retryPlan) {
	for _, member := range b {
		if failure := member.failure(); failure.Code() != publish.CodeBatchRefused && !plan.consider(failure) {
			return retryPlan{}
		}
	}
	return plan
}

func (b batch) earliestDoubt() (since time.Time) {
	for _, member := range b {
		since = publish.Earliest(since, member.since)
	}
	return since
}

// shareDoubt puts all members in doubt if one is, since they have one outcome.
func (b batch) shareDoubt() {
	since := b.earliestDoubt()
	for _, member := range b {
		if member.since = since; member.result.Valid() {
			member.result = member.result.AfterDoubt(since)
		}
	}
}

// refuseIfUnsendable refuses all members if one is bad or they do not fit in a request.
func (b batch) refuseIfUnsendable() bool {
	var failure publish.Failure
	size := 0
	for i, member := range b {
		if size += member.size; member.wire == nil && !failure.Valid() {
			failure = member.failure().BatchRefusal(fmt.Sprintf("message %d of the batch is invalid: %s", i+1, member.failure().Text()))
		}
	}
	if !failure.Valid() && (len(b) > publish.MaxBatchMessages || size > maxBatchBytes) {
		failure = publish.CodeInvalidArgument.Failure(fmt.Sprintf("the batch has %d messages and %d bytes; the limits are %d and %d",
			len(b), size, publish.MaxBatchMessages, maxBatchBytes))
	}
	for _, member := range b {
		if failure.Valid() && member.wire != nil {
			member.refuse(failure)
		}
	}
	return failure.Valid()
}
