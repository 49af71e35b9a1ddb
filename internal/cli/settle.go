package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

func newSettleCommand() *cobra.Command {
	return newParentCommand("settle", "Ack, release or dead-letter deliveries", newAckCommand(), newReleaseCommand(), newSetAsideCommand())
}

func newAckCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "ack RECEIPT...", Short: "Say that messages were handled"}
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		return s.settle(ctx, settlement.Request{Action: settlement.Ack})
	})
}

func newReleaseCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "release RECEIPT...", Short: "Give messages back, to be delivered again"}
	request := settlement.Request{Action: settlement.Release}
	var delay time.Duration
	cmd.Flags().Var(durationFlag{&delay}, "delay", "hold the messages back this long (default the subscription's backoff)")
	cmd.Flags().BoolVar(&request.Unprocessed, "unprocessed", false, "work on them never began, so the delivery does not count")
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		if cmd.Flags().Changed("delay") {
			request.Delay = &delay
		}
		return s.settle(ctx, request)
	})
}

func newSetAsideCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "dead-letter RECEIPT...", Short: "Set messages aside for an operator"}
	request := settlement.Request{Action: settlement.DeadLetter}
	cmd.Flags().StringVar(&request.Reason, "reason", "", "why, as `TEXT` for the operator")
	return clientCommand(cmd, func(ctx context.Context, s *session) error { return s.settle(ctx, request) })
}

func (s *session) settle(ctx context.Context, request settlement.Request) error {
	requests := make([]settlement.Request, len(s.args))
	for i, receipt := range s.args {
		request.Receipt = receipt
		requests[i] = request
	}
	results, _ := s.client.Settle(ctx, requests...)
	converted, err := convert.SettlementResultsToProto(results)
	if err != nil {
		return err
	}
	outcome := exitOK
	var lastFailure publish.Failure
	for i, result := range results {
		outcome = max(outcome, exitOfSettlement(result.Completion()))
		if failure, failed := result.Failure(); failed {
			s.answer(converted[i], "%s: %s", result.Completion(), failure)
			lastFailure = failure
		} else {
			s.answer(converted[i], "%s (%s)", result.Completion(), result.Level())
		}
	}
	if s.advise(lastFailure); outcome == exitInDoubt {
		s.notef("The settlement may take effect, now or later. Running the same command again is safe.")
	}
	return outcome
}

func newExtendCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "extend RECEIPT...", Short: "Renew the leases of deliveries"}
	var lease time.Duration
	cmd.Flags().Var(durationFlag{&lease}, "lease", "hold the messages this long from now (default the subscription's lease)")
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		extensions := make([]settlement.Extension, len(s.args))
		for i, receipt := range s.args {
			extensions[i] = settlement.Extension{Receipt: receipt, Lease: lease}
		}
		results, _ := s.client.ExtendLease(ctx, extensions...)
		outcome := exitOK
		var lastFailure publish.Failure
		for i, converted := range convert.ExtendedToProto(results) {
			switch failure := results[i].Failure; {
			case !failure.Valid():
				s.answer(converted, "Leased until %s.", results[i].Until)
			case failure.Advice() == publish.RetrySameID:
				s.answer(converted, "Not known to be extended: %s", failure)
				outcome, lastFailure = exitInDoubt, failure
			default:
				s.answer(converted, "Not extended: %s", failure)
				outcome, lastFailure = max(outcome, exitRefused), failure
			}
		}
		s.advise(lastFailure)
		return outcome
	})
}
