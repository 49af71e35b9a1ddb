package client

import (
	"context"
	"errors"
	"iter"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/publish"
)

// Lookup reports what is known of an id, with the attempts on record, and changes nothing. unresolvedSince is when
// the first attempt was made, or zero to leave that to the record.
//
// The error is nil for HELD, WITHDRAWN and NOT_STORED_YET. UNKNOWN, which includes a server that did not answer,
// comes with an *UnknownError. A *CallError, such as for a topic that does not exist, comes without a finding.
func (c *Client) Lookup(ctx context.Context, topic, messageID string, unresolvedSince time.Time) (publish.Finding, []publish.PastAttempt, error) {
	if err := validateQuestion(topic, messageID, unresolvedSince); err != nil {
		return publish.Finding{}, nil, err
	}
	response, err := call(ctx, c, repeatable, c.evidence.Lookup,
		&waybillv1.LookupRequest{Topic: topic, MessageId: messageID, UnresolvedSince: convert.TimeToProto(unresolvedSince)})
	failed, _ := errors.AsType[*CallError](err)
	attempts, err := convert.Each(response.GetAttempts(), convert.PastAttemptFromProto)
	if err != nil {
		failed = unusable(err.Error())
	}
	finding, err := readFinding(topic, messageID, response.GetFinding(), failed)
	return finding, attempts, err
}

// Resolve decides for good whether an id is stored: if it is not, it is withdrawn and any attempt that arrives later is
// refused. It is safe to repeat. unresolvedSince is that of the AMBIGUOUS result, or zero to leave it to the record.
//
// The error is nil for HELD and for WITHDRAWN, so read the finding. Other errors are those of Lookup.
func (c *Client) Resolve(ctx context.Context, topic, messageID string, unresolvedSince time.Time) (finding publish.Finding, err error) {
	if err := validateQuestion(topic, messageID, unresolvedSince); err != nil {
		return publish.Finding{}, err
	}
	ctx, cancel := c.bound(ctx, 0)
	defer cancel()
	c.persist(ctx, func(plan *retryPlan) {
		response, failed := attempt(ctx, c.evidence.Resolve,
			&waybillv1.ResolveRequest{Topic: topic, MessageId: messageID, UnresolvedSince: convert.TimeToProto(unresolvedSince)})
		if finding, err = readFinding(topic, messageID, response.GetFinding(), failed); finding.Holding() == publish.NotStoredYet {
			finding, err = unknown(topic, messageID, unusable("a resolve cannot end in NOT_STORED_YET"))
		}
		failure, _ := finding.Failure()
		plan.consider(failure)
	})
	return finding, err
}

// ListUnresolved yields the first ambiguous attempt of each id that is neither held nor withdrawn, oldest first.
// An empty topic means every topic.
func (c *Client) ListUnresolved(ctx context.Context, topic string) iter.Seq2[publish.PastAttempt, error] {
	return paged(func(token string) ([]publish.PastAttempt, string, error) {
		page, err := call(ctx, c, repeatable, c.evidence.ListUnresolved, &waybillv1.ListUnresolvedRequest{Topic: topic, PageToken: token})
		if err != nil {
			return nil, "", err
		}
		attempts, err := convert.Each(page.GetAttempts(), convert.PastAttemptFromProto)
		if err != nil {
			return nil, "", unusable(err.Error())
		}
		return attempts, page.GetNextPageToken(), nil
	})
}

func validateQuestion(topic, messageID string, since time.Time) error {
	if err := errors.Join(validateName("topic", topic), publish.ValidateID(messageID), publish.ValidateTime("unresolved_since", since)); err != nil {
		return newCallError(status.Error(codes.InvalidArgument, err.Error()), 0)
	}
	return nil
}

func readFinding(topic, messageID string, wire convert.WireFinding, failed *CallError) (publish.Finding, error) {
	if failed != nil {
		if _, refused := refusals[failed.Code()]; refused || failed.Code() == codes.NotFound {
			return publish.Finding{}, failed
		}
		return unknown(topic, messageID, failed)
	}
	finding, err := convert.FindingFromProto(wire)
	switch {
	case err != nil:
		return unknown(topic, messageID, unusable(err.Error()))
	case finding.MessageID() != messageID:
		return unknown(topic, messageID, unusable("the finding is about another id"))
	case finding.Holding() == publish.Unknown:
		return finding, &UnknownError{Finding: finding}
	}
	return finding, nil
}

func unknown(topic, messageID string, failed *CallError) (publish.Finding, error) {
	failure, _ := failed.failure()
	finding := publish.Conclude(topic, messageID, publish.Cell{Unread: failure}, time.Time{})
	return finding, &UnknownError{Finding: finding, cause: failed}
}
