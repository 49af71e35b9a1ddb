package client

import (
	"context"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

// maxReceiptBytes is far above any real receipt, and keeps a full request within the server's limit.
const maxReceiptBytes = 4096

// Ack says that a message was handled. The error is nil for SETTLED, and otherwise a *SettleError.
func (c *Client) Ack(ctx context.Context, receipt string) (settlement.Result, error) {
	return c.settleOne(ctx, settlement.Request{Receipt: receipt, Action: settlement.Ack})
}

// Release gives a message back, to come again after the subscription's backoff. The error is nil for RELEASED, and
// otherwise a *SettleError.
func (c *Client) Release(ctx context.Context, receipt string) (settlement.Result, error) {
	return c.settleOne(ctx, settlement.Request{Receipt: receipt, Action: settlement.Release})
}

// ReleaseAfter is Release with a delay, of at most 7 days, in place of the backoff.
func (c *Client) ReleaseAfter(ctx context.Context, receipt string, delay time.Duration) (settlement.Result, error) {
	return c.settleOne(ctx, settlement.Request{Receipt: receipt, Action: settlement.Release, Delay: &delay})
}

// DeadLetter sets a message aside for an operator. The error is nil for SETTLED, and otherwise a *SettleError.
func (c *Client) DeadLetter(ctx context.Context, receipt, reason string) (settlement.Result, error) {
	return c.settleOne(ctx, settlement.Request{Receipt: receipt, Action: settlement.DeadLetter, Reason: reason})
}

// Settle settles any number of deliveries, and retries those that it can help. There is one result for each request.
// The error is nil if all are SETTLED or RELEASED, and otherwise a *BatchError.
func (c *Client) Settle(ctx context.Context, requests ...settlement.Request) ([]settlement.Result, error) {
	results := make([]settlement.Result, len(requests))
	var tally BatchError
	for i, item := range c.settle(ctx, requests) {
		results[i] = item.result
		tally.count(item.err())
	}
	return results, tally.orNil()
}

func (c *Client) settleOne(ctx context.Context, request settlement.Request) (settlement.Result, error) {
	item := &c.settle(ctx, []settlement.Request{request})[0]
	return item.result, item.err()
}

func (c *Client) settle(ctx context.Context, requests []settlement.Request) []settling {
	items := make([]settling, len(requests))
	sendable := make(settlements, 0, len(requests))
	for i, request := range requests {
		items[i].request = request
		if failure := checkReceipt(request.Receipt, request.Validate()); failure.Valid() {
			items[i].result = settlement.Decide(request.Action, settlement.Observation{Failure: failure})
		} else {
			sendable = append(sendable, &items[i])
		}
	}
	ctx, cancel := c.bound(ctx, 0)
	defer cancel()
	for group := range slices.Chunk(sendable, settlement.MaxBatch) {
		c.persist(ctx, func(plan *retryPlan) {
			response, failed := attempt(ctx, c.subscriber.Settle, &waybillv1.SettleRequest{Settlements: group.wire()})
			group.note(response.GetResults(), failed)
			group = slices.DeleteFunc(group, func(item *settling) bool { return !plan.consider(item.failure()) })
		})
	}
	return items
}

// checkReceipt gives the failure of a request that would spoil its neighbours' call, or whose other fields are invalid.
func checkReceipt(receipt string, invalid error) publish.Failure {
	switch {
	case invalid != nil:
		return publish.CodeInvalidArgument.Failure(invalid.Error())
	case len(receipt) > maxReceiptBytes || !utf8.ValidString(receipt):
		return publish.CodeReceiptInvalid.Failure("this is not a receipt")
	}
	return publish.Failure{}
}

// settling is one settlement, and what its attempts have shown so far.
type settling struct {
	request settlement.Request
	// result covers all attempts. It is invalid until there has been one.
	result settlement.Result
	cause  *CallError
}

func (s *settling) noteUnanswered(failed *CallError) {
	failure, inDoubt := failed.failure()
	s.note(settlement.Decide(s.request.Action, settlement.Observation{Failure: failure, MayHaveBeenWritten: inDoubt}))
	s.cause = failed
}

// note folds in an attempt's result. A refusal ends earlier doubt only if it shows that another action ended the
// delivery. A stale receipt does not: the earlier attempt may have taken effect before it went stale.
func (s *settling) note(result settlement.Result) {
	if s.result.Completion() == settlement.Ambiguous && result.Completion() == settlement.Rejected {
		if failure, _ := result.Failure(); failure.Code() != publish.CodeAlreadySettled {
			result = settlement.Decide(s.request.Action, settlement.Observation{Failure: failure, MayHaveBeenWritten: true})
		}
	}
	s.result, s.cause = result, nil
}

func (s *settling) failure() publish.Failure {
	failure, _ := s.result.Failure()
	return failure
}

func (s *settling) err() error {
	if _, failed := s.result.Failure(); !failed {
		return nil
	}
	return &SettleError{Result: s.result, cause: s.cause.orNil()}
}

// settlements is the settlements of one request.
type settlements []*settling

func (g settlements) wire() []*waybillv1.Settlement {
	wire := make([]*waybillv1.Settlement, len(g))
	for i, item := range g {
		wire[i] = convert.SettlementToProto(item.request)
	}
	return wire
}

// note folds in how a request ended. Only a legal result that fits the action is believed.
func (g settlements) note(results convert.SettlementResults, failed *CallError) {
	if failed == nil && len(results) != len(g) {
		failed = unusable(fmt.Sprintf("%d results for %d settlements", len(results), len(g)))
	}
	for i, item := range g {
		if failed != nil {
			item.noteUnanswered(failed)
			continue
		}
		result, err := convert.SettlementResultFromProto(results[i])
		switch _, unsuccessful := result.Failure(); {
		case err != nil:
			item.noteUnanswered(unusable(err.Error()))
		case !unsuccessful && (result.Completion() == settlement.Released) != (item.request.Action == settlement.Release):
			item.noteUnanswered(unusable("the result does not fit the action"))
		default:
			item.note(result)
		}
	}
}
