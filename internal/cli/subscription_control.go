package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

func newPauseCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "pause SUBSCRIPTION", Short: "Stop new deliveries; those in flight can still be settled"}
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		return s.done(s.client.PauseSubscription(ctx, s.args[0]), "Paused %s.", s.args[0])
	})
}

func newResumeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "resume SUBSCRIPTION", Short: "Let deliveries begin again"}
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		return s.done(s.client.ResumeSubscription(ctx, s.args[0]), "Resumed %s.", s.args[0])
	})
}

func newSeekCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "seek SUBSCRIPTION --time TIME | --sequence N",
		Short: "Deliver everything from a point again, and skip everything before it",
	}
	var at time.Time
	cmd.Flags().Var(timeFlag{&at}, "time", "go to the first message stored at or after this time")
	sequence := cmd.Flags().Uint64("sequence", 0, "go to place `N` in the topic; 1 is the oldest message kept")
	cmd.MarkFlagsOneRequired("time", "sequence")
	cmd.MarkFlagsMutuallyExclusive("time", "sequence")
	return clientCommand(cmd, func(ctx context.Context, s *session) (err error) {
		var reached uint64
		if at.IsZero() {
			reached, err = s.client.SeekToSequence(ctx, s.args[0], *sequence)
		} else {
			reached, err = s.client.SeekToTime(ctx, s.args[0], at)
		}
		if err == nil {
			s.answer(&waybillv1.SeekSubscriptionResponse{Sequence: reached},
				"%s goes on from sequence %d. Earlier receipts are now refused.", s.args[0], reached)
		}
		return err
	})
}

func newPeekCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "peek SUBSCRIPTION", Short: "Show unsettled messages without leasing them"}
	limit := cmd.Flags().Uint("max", 20, "show at most `N` messages; 0 for all")
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		return table[*waybillv1.PeekedMessage]{
			header: "SEQUENCE\tID\tSTATE\tDELIVERIES\tSTORED\tDATA", ifEmpty: "There are no unsettled messages.", limit: *limit,
			cells: func(peeked *waybillv1.PeekedMessage) []any {
				stored := peeked.GetStored()
				return []any{
					stored.GetSequence(), stored.GetMessage().GetId(), stateWords(peeked.GetState()), peeked.GetDeliveryCount(),
					stored.GetStoredAt(), glimpse(stored.GetMessage().GetData()),
				}
			},
		}.print(&s.printer, s.client.PeekSubscription(ctx, s.args[0]))
	})
}

func stateWords(state waybillv1.MessageState) string { return enumWords(state, "MESSAGE_STATE_") }
