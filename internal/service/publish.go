package service

import (
	"context"
	"fmt"
	"time"

	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/topic"
	"github.com/waybill/waybill/publish"
)

const (
	// MaxPendingBytes bounds the publishes that an instance has taken and not answered, counting
	// pendingOverhead for each message. Past it they are refused at once.
	MaxPendingBytes = 128 << 20
	pendingOverhead = 1 << 10
	// transparentRetryAge is how long ago the first attempt is taken to be when only gRPC says that there was one.
	transparentRetryAge = 30 * time.Second
)

// Batch is one request to publish.
type Batch struct {
	Topic    string
	Producer string
	Messages []publish.Message
	// UnresolvedSince gives the caller's time for a message's id, or zero. It may be nil.
	UnresolvedSince func(id string) time.Time
	// Retried says that the transport has made an earlier attempt, whose result the caller never saw.
	Retried bool
	Atomic  bool
	// Notifications says that the messages are checked notifications, which are all that their topic takes.
	Notifications bool
	// Refusal turns the batch away, with evidence like any other, for a cause that the transport found.
	Refusal publish.Failure
}

// Publishing is a batch that has been queued or refused, and not yet answered.
type Publishing struct {
	service         *Service
	attempts        []publish.Attempt
	atomic          bool
	began           time.Time
	journalDeadline time.Time
	cancel          context.CancelFunc
	bytes           int
	topic           *topic.Topic
	publication     *topic.Publication
}

// Publish queues a batch behind those that were queued before. Results must be called.
func (s *Service) Publish(ctx context.Context, batch Batch) *Publishing {
	p := &Publishing{service: s, attempts: make([]publish.Attempt, len(batch.Messages)), atomic: batch.Atomic, began: time.Now()}
	var brokerDeadline time.Time
	brokerDeadline, p.journalDeadline = deadlines(ctx, p.began)
	ctx, p.cancel = context.WithDeadline(ctx, brokerDeadline)

	refusal := batch.Refusal
	if !refusal.Valid() && batch.Topic == catalog.Notifications && !batch.Notifications {
		refusal = publish.CodeInvalidArgument.Failure("topic " + catalog.Notifications + " takes only notifications; send one with Notify")
	}
	if refusal.Valid() {
		p.topic = s.running.Load().topics[batch.Topic]
	} else if found, err := s.Topic(ctx, batch.Topic); err != nil {
		refusal = failureOf(err)
	} else {
		p.topic = found
	}
	submissions, bytes := p.validate(&batch)
	switch {
	case refusal.Valid() || len(submissions) == 0:
	case s.draining.Load():
		refusal = publish.CodeShuttingDown.Failure(shuttingDown)
	case s.pendingBytes.Add(int64(bytes)) > MaxPendingBytes:
		s.pendingBytes.Add(-int64(bytes))
		refusal = publish.CodeOverloaded.Failure("the server has too many publishes under way")
	default:
		p.bytes, p.publication = bytes, p.topic.Publish(ctx, submissions, batch.Atomic)
		return p
	}
	for _, submission := range submissions {
		submission.Attempt.Observation = publish.NotQueued(refusal)
	}
	return p
}

// validate fills in the attempts, refuses the bad messages and returns the others.
func (p *Publishing) validate(batch *Batch) (submissions []topic.Submission, bytes int) {
	submissions = make([]topic.Submission, 0, len(batch.Messages))
	var firstFault publish.Failure
	for i := range batch.Messages {
		message, attempt := &batch.Messages[i], &p.attempts[i]
		attempt.Topic, attempt.MessageID, attempt.Producer, attempt.At = batch.Topic, message.ID, batch.Producer, p.began
		attempt.UnresolvedSince = p.unresolvedSince(batch, message.ID)
		err := message.Validate(p.began)
		if err == nil {
			submissions = append(submissions, topic.Submission{Message: message, Attempt: attempt})
			bytes += message.Size() + pendingOverhead
			continue
		}
		failure := publish.CodeInvalidArgument.Failure(err.Error())
		attempt.Observation = publish.NotQueued(failure)
		if !firstFault.Valid() {
			firstFault = failure.BatchRefusal(fmt.Sprintf("messages[%d] of the atomic batch is invalid: %v", i, err))
		}
	}
	if batch.Atomic && firstFault.Valid() {
		for _, submission := range submissions {
			submission.Attempt.Observation = publish.NotQueued(firstFault)
		}
		return nil, 0
	}
	return submissions, bytes
}

func (p *Publishing) unresolvedSince(batch *Batch, id string) (since time.Time) {
	if batch.UnresolvedSince != nil {
		since = clampSince(batch.UnresolvedSince(id), p.began)
	}
	if since.IsZero() && batch.Retried {
		age := transparentRetryAge
		if p.topic != nil {
			age = min(age, time.Duration(p.topic.Definition().GetRetryWindow())/2)
		}
		return p.began.Add(-age)
	}
	return since
}

// clampSince keeps the doubt that a time states, even if the time itself cannot be right.
func clampSince(since, now time.Time) time.Time {
	switch {
	case since.IsZero():
		return since
	case since.Unix() < 1:
		return time.Unix(1, 0)
	}
	return publish.Earliest(since, now)
}

// Bytes is about how much memory the batch holds until it is answered.
func (p *Publishing) Bytes() int {
	// A refused message still holds its id and its topic's name, which can be of any size.
	held := 0
	for i := range p.attempts {
		held += pendingOverhead + len(p.attempts[i].MessageID)
	}
	if held > 0 {
		held += len(p.attempts[0].Topic)
	}
	return max(p.bytes, held)
}

// Results waits for what is observed, records it, and only then chooses each message's completion.
func (p *Publishing) Results() []publish.Result {
	s := p.service
	if p.publication != nil {
		p.publication.Wait()
	}
	p.cancel()
	p.addRecordedDoubt()
	results := make([]publish.Result, len(p.attempts))
	for i, recorded := range publish.Record(s.evidence.Journal(p.journalDeadline), p.attempts) {
		results[i] = publish.Decide(recorded)
	}
	s.pendingBytes.Add(-int64(p.bytes))
	if observer := s.options.Observer; observer != nil && len(results) > 0 {
		name := ""
		if p.topic != nil {
			name = p.attempts[0].Topic
		}
		observer.Published(name, results, time.Since(p.began))
	}
	return results
}

// addRecordedDoubt keeps a refusal from erasing an earlier ambiguous attempt that the caller did not mention.
func (p *Publishing) addRecordedDoubt() {
	var earliest time.Time
	// A neighbour's conflict rules out earlier attempts with this batch, but a doubt on record may be another request's.
	var doubtedBatch publish.Failure
	for i := range p.attempts {
		if attempt := &p.attempts[i]; !attempt.Observation.Accepted() {
			recorded := p.service.evidence.UnresolvedSince(attempt.Topic, attempt.MessageID)
			failure := attempt.Observation.Failure()
			byNeighbour := failure.Code() == publish.CodeBatchRefused && failure.Origin() == publish.OriginBrokerRefusal
			if byNeighbour && !recorded.IsZero() && !p.topic.Filled(attempt.MessageID) {
				doubtedBatch = failure.BatchRefusal(fmt.Sprintf("%s; messages[%d] has an earlier attempt that is unresolved", failure.Text(), i))
			}
			attempt.UnresolvedSince = publish.Earliest(attempt.UnresolvedSince, recorded)
			earliest = publish.Earliest(earliest, attempt.UnresolvedSince)
			attempt.MessageID = publish.Clip(attempt.MessageID, publish.MaxIDBytes)
		}
	}
	for i := range p.attempts {
		attempt := &p.attempts[i]
		if p.atomic {
			attempt.UnresolvedSince = earliest
		}
		if doubtedBatch.Valid() {
			attempt.Observation = publish.Failed(publish.MayHaveBeenTransmitted, doubtedBatch)
		}
		if p.topic != nil && attempt.RememberedUntil.IsZero() {
			attempt.RememberedUntil = p.topic.RememberedUntil(publish.Earliest(attempt.At, attempt.UnresolvedSince))
		}
	}
}
