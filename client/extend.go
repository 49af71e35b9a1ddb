package client

import (
	"context"
	"fmt"
	"slices"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/settlement"
)

// ExtendLease renews any number of leases. There is one outcome for each. The error is nil if all were renewed, and
// otherwise the *LeaseError of the first that was not.
func (c *Client) ExtendLease(ctx context.Context, extensions ...settlement.Extension) ([]settlement.Extended, error) {
	outcomes := make([]settlement.Extended, len(extensions))
	var sendable []int
	for i, extension := range extensions {
		if outcomes[i].Failure = checkReceipt(extension.Receipt, extension.Validate()); !outcomes[i].Failure.Valid() {
			sendable = append(sendable, i)
		}
	}
	ctx, cancel := c.bound(ctx, 0)
	defer cancel()
	for places := range slices.Chunk(sendable, settlement.MaxBatch) {
		c.persist(ctx, func(plan *retryPlan) {
			request := &waybillv1.ExtendLeaseRequest{}
			for _, place := range places {
				request.Extensions = append(request.Extensions, convert.ExtensionToProto(extensions[place]))
			}
			response, failed := attempt(ctx, c.subscriber.ExtendLease, request)
			for i, outcome := range readExtended(response.GetResults(), failed, len(places)) {
				outcomes[places[i]] = outcome
			}
			places = slices.DeleteFunc(places, func(place int) bool { return !plan.consider(outcomes[place].Failure) })
		})
	}
	for _, outcome := range outcomes {
		if outcome.Failure.Valid() {
			return outcomes, &LeaseError{Failure: outcome.Failure}
		}
	}
	return outcomes, nil
}

// readExtended gives one outcome for each extension that a request held, however the request ended.
func readExtended(results []*waybillv1.LeaseExtensionResult, failed *CallError, count int) []settlement.Extended {
	if failed == nil {
		outcomes, err := convert.Each(results, convert.ExtendedFromProto)
		if err == nil && len(outcomes) == count {
			return outcomes
		}
		failed = unusable(fmt.Sprintf("it does not hold %d legal results", count))
	}
	failure, _ := failed.failure()
	return slices.Repeat([]settlement.Extended{{Failure: failure}}, count)
}
