package client

import (
	"context"
	"fmt"
	"slices"
	"time"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/publish"
)

// PublishBatch stores any number of messages, each with its own outcome, and retries those that it can help.
// A message never overtakes an earlier one of the batch with its ordering key: if that is not confirmed, it fails with
// KEY_HELD. There is one result for each message. The error is nil if all are CONFIRMED, and otherwise a *BatchError.
func (c *Client) PublishBatch(ctx context.Context, topic string, messages []Message, options ...PublishOption) ([]publish.Result, error) {
	members := prepareBatch(ctx, topic, messages, options)
	ctx, cancel := c.bound(ctx, 0)
	defer cancel()
	run := batchRun{messages: messages, members: members}
	if !c.retry.exhausted(1) {
		run.next = c.publishRuns(ctx, topic, messages, members)
	}
	for run.next < len(members) {
		c.publishEach(ctx, topic, run.take())
	}
	return members.outcome()
}

// publishRuns is the quick way for a batch in which ordering keys repeat: it sends atomic parts for as long as they are
// confirmed, and returns how many members that took care of. The rest then get verdicts of their own.
func (c *Client) publishRuns(ctx context.Context, topic string, messages []Message, members batch) (confirmed int) {
	if !keysRepeat(messages) {
		return 0
	}
	for {
		part := members[confirmed:].atomicPart()
		if len(part) == 0 {
			return confirmed
		}
		if c.attemptAtomic(ctx, topic, part); !part[0].confirmed() {
			return confirmed
		}
		confirmed += len(part)
	}
}

func keysRepeat(messages []Message) bool {
	seen := map[string]bool{}
	for i := range messages {
		if key := messages[i].OrderingKey; key != "" {
			if seen[key] {
				return true
			}
			seen[key] = true
		}
	}
	return false
}

// atomicPart is the first members that fit in a request, up to one that is invalid or has a doubt of its own.
func (b batch) atomicPart() batch {
	size := 0
	for i, member := range b {
		if size += member.size; i == publish.MaxBatchMessages || size > maxBatchBytes || member.wire == nil || !member.since.IsZero() {
			return b[:i]
		}
	}
	return b
}

// publishEach sends one request, and again with the members that a retry can help.
func (c *Client) publishEach(ctx context.Context, topic string, members batch) {
	if len(members) == 0 {
		return
	}
	c.persist(ctx, func(plan *retryPlan) {
		at := time.Now()
		response, failed := attempt(ctx, c.publisher.PublishBatch,
			&waybillv1.PublishBatchRequest{Topic: topic, Messages: members.wire(), UnresolvedSince: members.doubts()})
		members.note(response.GetResults(), failed, at)
		members = slices.DeleteFunc(members, func(member *outgoing) bool { return !plan.consider(member.failure()) })
	})
}

// batchRun cuts a batch into requests. The server judges each message of a request by itself, so a request ends
// before an ordering key would appear in it twice.
type batchRun struct {
	messages []Message
	members  batch
	next     int
	// latest has, for each key, the last message that was taken or, once one has failed, that one.
	latest map[string]int
}

func (r *batchRun) take() (request batch) {
	for first, size := r.next, 0; r.next < len(r.members) && len(request) < publish.MaxBatchMessages; r.next++ {
		member, key := r.members[r.next], r.messages[r.next].OrderingKey
		before, follows := r.latest[key]
		if len(request) > 0 && (size+member.size > maxBatchBytes || follows && before >= first) {
			break
		}
		if follows && !r.members[before].confirmed() {
			if member.wire != nil {
				member.refuse(keyHeldBy(r.members[before].id))
			}
			continue
		}
		if key != "" {
			if r.latest == nil {
				r.latest = map[string]int{}
			}
			r.latest[key] = r.next
		}
		if member.wire != nil {
			request, size = append(request, member), size+member.size
		}
	}
	return request
}

func keyHeldBy(id string) publish.Failure {
	return publish.CodeKeyHeld.Failure(fmt.Sprintf("the earlier message %q with this ordering key is not confirmed", id))
}
