package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/convert"
)

func newDeadLetterCommand() *cobra.Command {
	return newParentCommand("dead-letter", "List, show, redrive and discard dead letters",
		newDeadLetterListCommand(), newDeadLetterShowCommand(), newRedriveCommand(), newDiscardCommand())
}

func newDeadLetterListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list SUBSCRIPTION", Short: "List dead letters in topic order"}
	limit := cmd.Flags().Uint("max", 0, "show at most `N` (default all)")
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		return table[*waybillv1.DeadLetter]{
			header: "ID\tSINCE\tDELIVERIES\tCAUSE\tREASON", ifEmpty: "There are no dead letters.", limit: *limit,
			cells: func(letter *waybillv1.DeadLetter) []any {
				return []any{
					letter.GetStored().GetMessage().GetId(), letter.GetDeadLetteredAt(), letter.GetDeliveryCount(), causeWords(letter), letter.GetReason(),
				}
			},
		}.print(&s.printer, s.client.ListDeadLetters(ctx, s.args[0]))
	})
}

func causeWords(letter *waybillv1.DeadLetter) string {
	return enumWords(letter.GetCause(), "DEAD_LETTER_CAUSE_")
}

func newDeadLetterShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show SUBSCRIPTION ID", Short: "Show a dead letter with its history and data"}
	var output destination
	output.addFileFlag(cmd)
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		if err := output.prepare(s); err != nil {
			return err
		}
		letter, err := s.client.GetDeadLetter(ctx, s.args[0], s.args[1])
		if err != nil {
			return err
		}
		message := convert.MessageFromProto(letter.GetStored().GetMessage())
		path, err := output.save(s, &message, letter.GetStored().GetSequence())
		if err != nil || output.raw() {
			return err
		}
		s.answer(letter, "Dead letter %s", message.ID)
		s.field("cause", causeWords(letter))
		s.field("reason", letter.GetReason())
		s.field("since", letter.GetDeadLetteredAt())
		s.field("sequence", letter.GetStored().GetSequence())
		s.field("stored", letter.GetStored().GetStoredAt())
		s.field("producer", letter.GetStored().GetProducer())
		s.field("deliveries", letter.GetDeliveryCount())
		for _, past := range letter.GetHistory() {
			s.field("", display(past.GetEndedAt())+" "+enumWords(past.GetEnd(), "DELIVERY_END_"))
		}
		s.printContent(&message, output.view(viewShort))
		s.field("data saved in", path)
		return nil
	})
}

func newRedriveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "redrive SUBSCRIPTION [ID...]", Short: "Queue the named dead letters again, or all of them; safe to repeat"}
	all := cmd.Flags().Bool("all", false, "every dead letter, as when no id is given")
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		return s.clearDeadLetters(ctx, "Redrove", *all || len(s.args) == 1, s.client.RedriveDeadLetters)
	})
}

func newDiscardCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "discard SUBSCRIPTION [ID...]", Short: "Delete the named dead letters for good; safe to repeat"}
	all := cmd.Flags().Bool("all", false, "every dead letter")
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		return s.clearDeadLetters(ctx, "Discarded", *all, s.client.DiscardDeadLetters)
	})
}

type clearing func(context.Context, string, client.Selection, func(client.Progress)) (client.Progress, error)

func (s *session) clearDeadLetters(ctx context.Context, verb string, all bool, run clearing) error {
	ids := s.args[1:]
	if all == (len(ids) > 0) {
		return usagef("give either ids or --all")
	}
	meter := newProgress(s.remark)
	reached, err := run(ctx, s.args[0], client.Selection{IDs: ids, All: all}, func(now client.Progress) {
		meter.show(func() string { return fmt.Sprintf("%s %d of %d", verb, now.Done, now.Total) })
	})
	meter.clear()
	if err == nil || reached.Done > 0 {
		s.answer(&waybillv1.Progress{Done: reached.Done, Total: reached.Total}, "%s %s.", verb, plural(reached.Done, "dead letter"))
	}
	if err == nil && reached.Done < uint64(len(ids)) {
		s.notef("Passed over %s: an id that is not a dead letter now changes nothing.", plural(uint64(len(ids))-reached.Done, "id"))
	}
	return err
}
