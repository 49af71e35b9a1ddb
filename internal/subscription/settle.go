package subscription

import (
	"context"
	"slices"

	"github.com/waybill/waybill/internal/ledger"
	"github.com/waybill/waybill/internal/receipt"
	"github.com/waybill/waybill/internal/replica"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/settlement"
)

// settlementBytes is about what one settlement weighs in a queue and in a record.
const settlementBytes = 128

// Settle queues valid requests, one for each claim. The function that it returns waits for what was observed.
func (s *Subscription) Settle(ctx context.Context, claims []receipt.Claim, requests []*settlement.Request) func() []settlement.Observation {
	refusals := make([]ledger.Refusal, len(claims))
	reasonBytes := 0
	for _, request := range requests {
		reasonBytes += len(request.Reason)
	}
	ticket := s.enqueueFor(ctx, claims, reasonBytes, func(m *machine) {
		for i, claim := range claims {
			refusals[i] = m.ledger.Settle(claim, requests[i])
		}
	})
	return func() []settlement.Observation {
		outcome, seen := ticket.Wait(), make([]settlement.Observation, len(claims))
		for i := range seen {
			switch {
			case !outcome.Decided:
				seen[i] = settlement.Observation{Failure: outcome.Failure, MayHaveBeenWritten: outcome.InDoubt()}
			case refusals[i].Failure.Valid():
				seen[i] = settlement.Observation{Failure: refusals[i].Failure, MessageSettled: refusals[i].MessageSettled}
				seen[i].MayHaveBeenWritten = outcome.Repeated && refusals[i].HidesPast()
			default:
				seen[i].Level = s.options.Log.Conn().Level()
			}
		}
		return seen
	}
}

// Extend queues valid extensions, one for each claim. The function that it returns waits for the outcomes.
func (s *Subscription) Extend(ctx context.Context, claims []receipt.Claim, extensions []*settlement.Extension) func() []settlement.Extended {
	extended := make([]settlement.Extended, len(claims))
	ticket := s.enqueueFor(ctx, claims, 0, func(m *machine) {
		for i, claim := range claims {
			until, failure := m.ledger.Extend(claim, extensions[i].Lease)
			extended[i] = settlement.Extended{Until: stored.Time(until), Failure: failure}
		}
	})
	return func() []settlement.Extended {
		if outcome := ticket.Wait(); !outcome.Decided {
			return slices.Repeat([]settlement.Extended{{Failure: outcome.Failure}}, len(claims))
		}
		return extended
	}
}

// enqueueFor asks for a fresh state only if a receipt comes from a record that this instance has not seen.
// Otherwise a stale state is harmless: a change is checked by the broker, and a refusal never turns into consent.
func (s *Subscription) enqueueFor(ctx context.Context, claims []receipt.Claim, extraBytes int, request func(*machine)) *replica.Ticket[func(*machine)] {
	next := s.nextRecord.Load()
	unseen := slices.ContainsFunc(claims, func(claim receipt.Claim) bool { return claim.Record >= next })
	return s.replica.Enqueue(ctx, request, len(claims)*settlementBytes+extraBytes, unseen)
}
