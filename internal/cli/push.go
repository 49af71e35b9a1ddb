package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

func newPushCommand() *cobra.Command {
	cmd := newParentCommand("push", "Follow pushed messages and notifications, and decide about parked ones",
		newPushListCommand(), newPushShowCommand(), newPushWatchCommand(),
		newDecideCommand("mark-delivered", "Record that parked deliveries arrived", waybillv1.PushAction_PUSH_ACTION_MARK_DELIVERED),
		newDecideCommand("mark-not-delivered", "Record that parked deliveries did not arrive; they fall back or fail", waybillv1.PushAction_PUSH_ACTION_MARK_NOT_DELIVERED),
		newDecideCommand("resend", "Send parked or failed deliveries again; a parked one may then arrive twice", waybillv1.PushAction_PUSH_ACTION_RESEND),
		newProvidersCommand(), newInvalidContactsCommand(), newClearContactCommand())
	cmd.Long = cmd.Short + ".\n\nThe SUBSCRIPTION of notifications is " + client.Notifications + "."
	return cmd
}

func pushStateWords(state waybillv1.PushState) string { return enumWords(state, "PUSH_STATE_") }

func pushReasonWords(d *client.PushDelivery) string {
	return strings.ReplaceAll(d.GetReason(), "_", " ")
}

func newPushListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list [SUBSCRIPTION]", Short: "List deliveries, such as all that are parked"}
	var query client.PushQuery
	cmd.Flags().Func("state", "only those in this `STATE`: waiting, sending, reconciling, parked, accepted, failed or dropped", func(text string) error {
		if query.State = waybillv1.PushState(waybillv1.PushState_value["PUSH_STATE_"+strings.ToUpper(text)]); query.State == 0 {
			return errors.New("choose waiting, sending, reconciling, parked, accepted, failed or dropped")
		}
		return nil
	})
	cmd.Flags().StringVar(&query.Topic, "topic", "", "only those of this `TOPIC`")
	cmd.Flags().StringVar(&query.MessageID, "id", "", "only those of the message with this `ID`")
	cmd.Flags().StringVar(&query.Recipient, "recipient", "", "only those to the recipient of this `NAME`")
	limit := cmd.Flags().Uint("max", 0, "show at most `N` (default all)")
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		query.Subscription = s.argument("SUBSCRIPTION")
		return table[*client.PushDelivery]{
			header: "SUBSCRIPTION\tID\tRECIPIENT\tSTATE\tREASON\tPROVIDER\tATTEMPTS\tUPDATED", ifEmpty: "There are no such deliveries.", limit: *limit,
			cells: func(d *client.PushDelivery) []any {
				return []any{
					d.GetSubscription(), d.GetMessageId(), d.GetRecipient(), pushStateWords(d.GetState()), pushReasonWords(d),
					d.GetProvider(), d.GetAttemptCount(), d.GetUpdatedAt(),
				}
			},
		}.print(&s.printer, s.client.ListPushDeliveries(ctx, query))
	})
}

// announce prints a delivery's state in a line.
func (p *printer) announce(d *client.PushDelivery) {
	name := d.GetMessageId()
	if d.GetRecipient() != "" {
		name += " to " + d.GetRecipient()
	}
	p.answer(d, "%s %s: %s", strings.ToUpper(pushStateWords(d.GetState())), name, pushReasonWords(d))
}

func newPushShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show SUBSCRIPTION ID", Short: "Show a message's deliveries with every attempt"}
	recipient := cmd.Flags().String("recipient", "", "only that to the recipient of this `NAME`")
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		found, err := s.pushDeliveries(ctx, client.PushQuery{MessageID: s.args[1], Recipient: *recipient})
		for _, d := range found {
			s.printPushDelivery(d)
		}
		return err
	})
}

// pushDeliveries lists deliveries of the command's subscription. A message that has none is an error.
func (s *session) pushDeliveries(ctx context.Context, query client.PushQuery) (found []*client.PushDelivery, err error) {
	query.Subscription = s.args[0]
	for d, err := range s.client.ListPushDeliveries(ctx, query) {
		if err != nil {
			return nil, err
		}
		found = append(found, d)
	}
	if len(found) == 0 && query.State == 0 {
		return nil, fmt.Errorf("subscription %q remembers no such delivery of %q", s.args[0], query.MessageID)
	}
	return found, nil
}

func (p *printer) printPushDelivery(d *client.PushDelivery) {
	p.announce(d)
	p.field("sequence", d.GetSequence())
	p.field("key", d.GetKey())
	p.field("due", d.GetDueAt())
	if d.GetAmbiguousAttempt() {
		p.field("ambiguous", "an attempt is or was ambiguous")
	}
	if d.GetDuplicateRisk() {
		p.field("duplicate risk", "it may have arrived more than once")
	}
	for _, attempt := range d.GetAttempts() {
		p.field("attempt", fmt.Sprintf("%s %s %s", display(attempt.GetBeganAt()), attempt.GetProvider(), outcomeWords(attempt.GetOutcome())))
		for _, report := range attempt.GetReports() {
			p.field("  report", strings.TrimSpace(display(report.GetReceivedAt())+" "+report.GetFate()+" "+report.GetCode()))
		}
	}
	for _, decision := range d.GetDecisions() {
		p.field("operator", strings.TrimSpace(display(decision.GetDecidedAt())+" "+enumWords(decision.GetAction(), "PUSH_ACTION_")+" "+decision.GetOperator()))
	}
}

func outcomeWords(outcome *waybillv1.PushOutcome) string {
	if outcome == nil {
		return "under way"
	}
	words := strings.ToUpper(enumWords(outcome.GetCompletion(), "ATTEMPT_COMPLETION_"))
	if category := outcome.GetCategory(); category != "" {
		words += " (" + category + ")"
	}
	if words += ": " + outcome.GetText(); outcome.GetReference() != "" {
		words += ", reference " + outcome.GetReference()
	}
	return words
}

func newPushWatchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "watch SUBSCRIPTION [ID]", Short: "Print deliveries as they change",
		Long: `Print deliveries as they change. With an ID it ends when that message's deliveries have come to rest:
with 0 if all are accepted, 4 if any is parked, and otherwise 3.`,
	}
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		id, ends := s.argument("ID"), map[string]exitStatus{}
		for d, err := range s.client.WatchPushDeliveries(ctx, s.args[0], id) {
			if err != nil && (id != "" || ctx.Err() == nil) {
				return err
			} else if err != nil {
				break
			}
			if s.announce(d); s.flush() != nil {
				break
			}
			if id != "" {
				ends[d.GetRecipient()] = exitOfPush(d.GetState())
			}
		}
		worst := exitOK
		for _, status := range ends {
			worst = max(worst, status)
		}
		return worst
	})
}

func exitOfPush(state waybillv1.PushState) exitStatus {
	if state == waybillv1.PushState_PUSH_STATE_ACCEPTED {
		return exitOK
	}
	if state == waybillv1.PushState_PUSH_STATE_FAILED || state == waybillv1.PushState_PUSH_STATE_DROPPED {
		return exitRefused
	}
	return exitInDoubt
}

func newDecideCommand(name, short string, action waybillv1.PushAction) *cobra.Command {
	cmd := &cobra.Command{Use: name + " SUBSCRIPTION [ID...]", Short: short}
	recipient := cmd.Flags().String("recipient", "", "the recipient's `NAME`; needed if a notification has several")
	all := cmd.Flags().Bool("all", false, "every delivery that is parked now")
	return clientCommand(cmd, func(ctx context.Context, s *session) (err error) {
		if *all == (len(s.args) > 1) {
			return usagef("give either ids or --all")
		}
		var chosen []*client.PushDelivery
		if *all {
			if chosen, err = s.pushDeliveries(ctx, client.PushQuery{Recipient: *recipient, State: waybillv1.PushState_PUSH_STATE_PARKED}); err == nil && len(chosen) == 0 {
				s.notef("Nothing is parked.")
			}
		}
		for _, id := range s.args[1:] {
			chosen = append(chosen, &client.PushDelivery{Subscription: s.args[0], MessageId: id, Recipient: *recipient})
		}
		for _, d := range chosen {
			resolved, err := s.client.ResolvePushDelivery(ctx, d, action)
			if err != nil {
				s.notef("Stopped at %s.", d.GetMessageId())
				return err
			}
			s.announce(resolved)
		}
		return err
	})
}
