package convert

import (
	"google.golang.org/protobuf/types/known/durationpb"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/settlement"
)

// SettlementToProto converts a request to settle.
func SettlementToProto(request settlement.Request) *waybillv1.Settlement {
	out := &waybillv1.Settlement{
		Receipt: request.Receipt, Action: waybillv1.SettlementAction(request.Action), Reason: request.Reason, Unprocessed: request.Unprocessed,
	}
	if request.Delay != nil {
		out.Delay = durationpb.New(*request.Delay)
	}
	return out
}

// SettlementsFromProto converts requests to settle. It leaves judging them to Validate.
func SettlementsFromProto(in []*waybillv1.Settlement) []settlement.Request {
	requests := make([]settlement.Request, len(in))
	for i, item := range in {
		requests[i] = settlement.Request{
			Receipt: item.GetReceipt(), Action: enumFromProto[settlement.Action](item.GetAction()),
			Reason: item.GetReason(), Unprocessed: item.GetUnprocessed(),
		}
		if item.GetDelay() != nil {
			requests[i].Delay = new(item.GetDelay().AsDuration())
		}
	}
	return requests
}

// SettlementResultsToProto converts a batch. Equal neighbours share a message, so treat them as read-only.
func SettlementResultsToProto(results []settlement.Result) ([]*waybillv1.SettlementResult, error) {
	converted := make([]*waybillv1.SettlementResult, len(results))
	for i, result := range results {
		if !result.Valid() {
			return nil, ErrZeroResult
		}
		if i > 0 && result == results[i-1] {
			converted[i] = converted[i-1]
			continue
		}
		failure, _ := result.Failure()
		converted[i] = &waybillv1.SettlementResult{
			Completion:         waybillv1.SettlementCompletion(result.Completion()),
			BrokerConfirmed:    result.BrokerConfirmed(),
			RedeliveryPossible: result.RedeliveryPossible(),
			ConfirmationLevel:  LevelToProto(result.Level()),
			Failure:            failureToProto(failure),
		}
	}
	return converted, nil
}

// SettlementResultFromProto returns the constructor's error for a result that breaks a rule.
func SettlementResultFromProto(in *waybillv1.SettlementResult) (settlement.Result, error) {
	failure, err := failureFromProto(in.GetFailure())
	if err != nil {
		return settlement.Result{}, err
	}
	return settlement.NewResult(settlement.ResultFields{
		Completion:         enumFromProto[settlement.Completion](in.GetCompletion()),
		BrokerConfirmed:    in.GetBrokerConfirmed(),
		RedeliveryPossible: in.GetRedeliveryPossible(),
		Level:              LevelFromProto(in.GetConfirmationLevel()),
		Failure:            failure,
	})
}

// ExtensionToProto converts a request to renew a lease.
func ExtensionToProto(extension settlement.Extension) *waybillv1.LeaseExtension {
	out := &waybillv1.LeaseExtension{Receipt: extension.Receipt}
	if extension.Lease != 0 {
		out.Lease = durationpb.New(extension.Lease)
	}
	return out
}

// ExtensionsFromProto converts requests to renew leases.
func ExtensionsFromProto(in []*waybillv1.LeaseExtension) []settlement.Extension {
	extensions := make([]settlement.Extension, len(in))
	for i, item := range in {
		extensions[i] = settlement.Extension{Receipt: item.GetReceipt(), Lease: item.GetLease().AsDuration()}
	}
	return extensions
}

// ExtendedToProto converts the outcomes of renewals.
func ExtendedToProto(outcomes []settlement.Extended) []*waybillv1.LeaseExtensionResult {
	converted := make([]*waybillv1.LeaseExtensionResult, len(outcomes))
	for i, outcome := range outcomes {
		converted[i] = &waybillv1.LeaseExtensionResult{LeaseExpiresAt: TimeToProto(outcome.Until), Failure: failureToProto(outcome.Failure)}
	}
	return converted
}

// ExtendedFromProto converts the outcome of a renewal.
func ExtendedFromProto(in *waybillv1.LeaseExtensionResult) (settlement.Extended, error) {
	failure, err := failureFromProto(in.GetFailure())
	if err != nil {
		return settlement.Extended{}, err
	}
	if failure.Valid() == (in.GetLeaseExpiresAt() != nil) {
		return settlement.Extended{}, ErrZeroResult
	}
	return settlement.Extended{Until: TimeFromProto(in.GetLeaseExpiresAt()), Failure: failure}, nil
}
