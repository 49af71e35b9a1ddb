package service

import (
	"context"
	"slices"
	"time"

	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/receipt"
	"github.com/waybill/waybill/internal/subscription"
	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

// Permit says why a caller may not use receipts of the named subscription, or returns the zero Failure.
type Permit func(subscription string) publish.Failure

// lot is the requests of one call that go to one subscription, or that share one refusal.
type lot[Request any] struct {
	subscription *subscription.Subscription
	refusal      publish.Failure
	places       []int
	claims       []receipt.Claim
	requests     []*Request
}

func (l *lot[Request]) name() string {
	if l.subscription == nil {
		return ""
	}
	return l.subscription.Definition().GetName()
}

// sortByReceipt checks each request and its receipt, and groups the requests by subscription.
func sortByReceipt[Request any](ctx context.Context, s *Service, requests []Request, permit Permit, examine func(*Request) (receipt string, err error)) []*lot[Request] {
	var lots []*lot[Request]
	refuse := func(place int, failure publish.Failure) {
		if last := len(lots) - 1; last < 0 || lots[last].refusal != failure {
			lots = append(lots, &lot[Request]{refusal: failure})
		}
		lots[len(lots)-1].places = append(lots[len(lots)-1].places, place)
	}
	var unloaded error
	if !s.catalog.Loaded() {
		unloaded = s.catalog.Sync(ctx)
	}
	signer, byUID := s.signer(), map[uint64]*lot[Request]{}
	for place := range requests {
		text, err := examine(&requests[place])
		if err != nil {
			refuse(place, publish.CodeInvalidArgument.Failure(err.Error()))
			continue
		}
		if unloaded != nil {
			refuse(place, failureOf(unloaded))
			continue
		}
		claim, err := signer.Verify(text)
		if err != nil {
			refuse(place, publish.CodeReceiptInvalid.Failure(err.Error()))
			continue
		}
		to := byUID[claim.Subscription]
		if to == nil {
			room := len(requests) - place
			if len(byUID) > 0 {
				room = 1
			}
			to = &lot[Request]{places: make([]int, 0, room), claims: make([]receipt.Claim, 0, room), requests: make([]*Request, 0, room)}
			to.subscription, to.refusal = s.receiptsSubscription(ctx, claim.Subscription, permit)
			byUID[claim.Subscription], lots = to, append(lots, to)
		}
		to.places, to.claims, to.requests = append(to.places, place), append(to.claims, claim), append(to.requests, &requests[place])
	}
	return lots
}

func (s *Service) receiptsSubscription(ctx context.Context, uid uint64, permit Permit) (*subscription.Subscription, publish.Failure) {
	found, err := find(ctx, s, func(r *running) *subscription.Subscription { return r.byUID[uid] },
		func() error { return problem.SubscriptionNotFound.Errorf("the receipt's subscription was deleted") })
	if err != nil {
		return nil, failureOf(err)
	}
	return found, permit(found.Definition().GetName())
}

// Settle queues settlements behind those that were queued before. The function that it returns waits for
// the results, and must be called.
func (s *Service) Settle(ctx context.Context, requests []settlement.Request, permit Permit) func() []settlement.Result {
	began := time.Now()
	ctx, cancel := AheadOfDeadline(ctx)
	lots := sortByReceipt(ctx, s, requests, permit, func(request *settlement.Request) (string, error) { return request.Receipt, request.Validate() })
	waits := make([]func() []settlement.Observation, len(lots))
	for i, lot := range lots {
		if !lot.refusal.Valid() {
			waits[i] = lot.subscription.Settle(ctx, lot.claims, lot.requests)
		}
	}
	return func() []settlement.Result {
		defer cancel()
		results := make([]settlement.Result, len(requests))
		for i, lot := range lots {
			var seen []settlement.Observation
			if waits[i] != nil {
				seen = waits[i]()
			}
			for n, place := range lot.places {
				observation := settlement.Observation{Failure: lot.refusal}
				if seen != nil {
					observation = seen[n]
				}
				results[place] = settlement.Decide(requests[place].Action, observation)
			}
			s.observeSettled(lot, results, began)
		}
		return results
	}
}

func (s *Service) observeSettled(lot *lot[settlement.Request], results []settlement.Result, began time.Time) {
	if s.options.Observer == nil {
		return
	}
	own := results
	if len(lot.places) < len(results) {
		own = make([]settlement.Result, len(lot.places))
		for n, place := range lot.places {
			own[n] = results[place]
		}
	}
	s.options.Observer.Settled(lot.name(), own, time.Since(began))
}

// Extend is like Settle, for leases.
func (s *Service) Extend(ctx context.Context, extensions []settlement.Extension, permit Permit) func() []settlement.Extended {
	ctx, cancel := AheadOfDeadline(ctx)
	lots := sortByReceipt(ctx, s, extensions, permit, func(extension *settlement.Extension) (string, error) { return extension.Receipt, extension.Validate() })
	waits := make([]func() []settlement.Extended, len(lots))
	for i, lot := range lots {
		waits[i] = func() []settlement.Extended {
			return slices.Repeat([]settlement.Extended{{Failure: lot.refusal}}, len(lot.places))
		}
		if !lot.refusal.Valid() {
			waits[i] = lot.subscription.Extend(ctx, lot.claims, lot.requests)
		}
	}
	return func() []settlement.Extended {
		defer cancel()
		outcomes := make([]settlement.Extended, len(extensions))
		for i, lot := range lots {
			for n, outcome := range waits[i]() {
				outcomes[lot.places[n]] = outcome
			}
		}
		return outcomes
	}
}
