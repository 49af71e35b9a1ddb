package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/publish"
)

const maxNameBytes = 128

// NewID returns a random message id. Keep it before publishing, or derive the id from your own data, if a retry
// must be possible after this process has crashed.
func NewID() string { return rand.Text() }

// PublishOption adds to a publish what the caller knows of earlier ones.
type PublishOption struct {
	since time.Time
	byID  map[string]time.Time
}

// UnresolvedSince says that an earlier publish of these messages, first attempted then, is AMBIGUOUS. Pass that
// result's UnresolvedSince. Leaving it out gives up the doubt: REJECTED then speaks for the new publish only.
func UnresolvedSince(since time.Time) PublishOption { return PublishOption{since: since} }

// UnresolvedByID is UnresolvedSince for some members of a batch.
func UnresolvedByID(since map[string]time.Time) PublishOption { return PublishOption{byID: since} }

// outgoing is one message, and what its attempts have shown so far.
type outgoing struct {
	wire *waybillv1.Message
	id   string
	size int
	// since is when the first attempt that is still unresolved was made.
	since time.Time
	// result covers all attempts. It is invalid until there has been one.
	result publish.Result
	cause  *CallError
}

// prepare readies a message for sending. One that could not be sent gets its result at once, and no wire form.
func (o *outgoing) prepare(ctx context.Context, topic string, message *Message, options []PublishOption) {
	if message.ID == "" {
		message.ID = NewID()
	}
	injectTrace(ctx, message)
	o.id, o.size = message.ID, message.Size()
	for _, option := range options {
		o.since = publish.Earliest(o.since, publish.Earliest(option.since, option.byID[o.id]))
	}
	var now time.Time
	if !message.DeliverAt.IsZero() {
		now = time.Now()
	}
	if err := errors.Join(validateName("topic", topic), message.Validate(now), publish.ValidateTime("unresolved_since", o.since)); err != nil {
		o.id = publish.Clip(o.id, publish.MaxIDBytes)
		o.refuse(publish.CodeInvalidArgument.Failure(strings.ReplaceAll(err.Error(), "\n", "; ")))
		return
	}
	o.wire = convert.MessageToProto(message)
}

// validateName refuses what could not be encoded, and leaves the rest to the server.
func validateName(field, name string) error {
	if name == "" || len(name) > maxNameBytes || !utf8.ValidString(name) {
		return fmt.Errorf("%s must have 1 to %d bytes of valid UTF-8", field, maxNameBytes)
	}
	return nil
}

// localResult is the verdict on an attempt that the server has not judged.
func localResult(id string, seen publish.Observation, at time.Time) publish.Result {
	return publish.Decide(publish.Record(nil, []publish.Attempt{{MessageID: id, At: at, Observation: seen}})[0])
}

// refuse notes that the SDK itself turned the message away.
func (o *outgoing) refuse(failure publish.Failure) {
	o.note(localResult(o.id, publish.NotQueued(failure), time.Time{}), time.Time{})
}

// noteUnanswered notes an attempt, begun at that time, that got no result.
func (o *outgoing) noteUnanswered(failed *CallError, at time.Time) {
	failure, inDoubt := failed.failure()
	seen := publish.NotQueued(failure)
	if inDoubt {
		seen = publish.Failed(publish.MayHaveBeenTransmitted, failure)
	}
	o.note(localResult(o.id, seen, at), at)
	o.cause = failed
}

// note folds in the result of an attempt that was begun at that time.
func (o *outgoing) note(result publish.Result, at time.Time) {
	o.result, o.cause = result, nil
	if result.Completion() == publish.Confirmed {
		return
	}
	if result.Completion() == publish.Ambiguous && result.UnresolvedSince().IsZero() {
		o.since = publish.Earliest(o.since, at)
	}
	o.result = result.AfterDoubt(o.since)
	o.since = o.result.UnresolvedSince()
}

func (o *outgoing) confirmed() bool { return o.result.Completion() == publish.Confirmed }

func (o *outgoing) failure() publish.Failure {
	failure, _ := o.result.Failure()
	return failure
}

func (o *outgoing) err() error {
	if o.confirmed() {
		return nil
	}
	return &PublishError{Result: o.result, cause: o.cause.orNil()}
}

// batch is the messages of one request.
type batch []*outgoing

func (b batch) wire() []*waybillv1.Message {
	messages := make([]*waybillv1.Message, len(b))
	for i, member := range b {
		messages[i] = member.wire
	}
	return messages
}

func (b batch) doubts() map[string]*timestamppb.Timestamp {
	var doubts map[string]*timestamppb.Timestamp
	for _, member := range b {
		if member.since.IsZero() {
			continue
		}
		if doubts == nil {
			doubts = map[string]*timestamppb.Timestamp{}
		}
		doubts[member.id] = convert.TimeToProto(publish.Earliest(member.since, convert.TimeFromProto(doubts[member.id])))
	}
	return doubts
}

// note folds in how a request that was begun at that time ended. Only a legal result about the right id is believed.
func (b batch) note(results convert.PublishResults, failed *CallError, at time.Time) {
	if failed == nil && len(results) != len(b) {
		failed = unusable(fmt.Sprintf("%d results for %d messages", len(results), len(b)))
	}
	for i, member := range b {
		if failed != nil {
			member.noteUnanswered(failed, at)
			continue
		}
		switch result, err := convert.PublishResultFromProto(results[i]); {
		case err != nil:
			member.noteUnanswered(unusable(err.Error()), at)
		case result.MessageID() != member.id:
			member.noteUnanswered(unusable("the result is about another id"), at)
		default:
			member.note(result, at)
		}
	}
}

func (b batch) outcome() ([]publish.Result, error) {
	results := make([]publish.Result, len(b))
	var tally BatchError
	for i, member := range b {
		results[i] = member.result
		tally.count(member.err())
	}
	return results, tally.orNil()
}

func prepareBatch(ctx context.Context, topic string, messages []Message, options []PublishOption) batch {
	members, prepared := make([]outgoing, len(messages)), make(batch, len(messages))
	for i, message := range messages {
		members[i].prepare(ctx, topic, &message, options)
		prepared[i] = &members[i]
	}
	return prepared
}
