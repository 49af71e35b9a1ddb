package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

func newSubscriptionCommand() *cobra.Command {
	return newParentCommand("subscription", "Create, list, show, update, delete, pause, seek and peek subscriptions",
		newSubscriptionCreateCommand(), newSubscriptionListCommand(), newSubscriptionShowCommand(), newSubscriptionUpdateCommand(),
		newSubscriptionDeleteCommand(), newPauseCommand(), newResumeCommand(), newSeekCommand(), newPeekCommand())
}

func subscriptionSettings(cmd *cobra.Command, subscription *client.Subscription) *pflag.FlagSet {
	settings := pflag.NewFlagSet("settings", pflag.ContinueOnError)
	settings.Var(newSettingFlag(&subscription.Lease), "lease", "how long a receiver holds a delivery (default 30s)")
	settings.Uint32Var(&subscription.MaxDeliveries, "max-deliveries", 0, "make a message a dead letter after `N` deliveries (default 10)")
	settings.Var(newSettingFlag(&subscription.Backoff), "backoff", "the wait before a second delivery; it doubles each time (default 1s)")
	settings.Var(newSettingFlag(&subscription.MaxBackoff), "max-backoff", "the longest such wait (default 10m)")
	settings.Func("push", "push the messages to this webhook `PROVIDER`, whose retry settings are then the defaults", func(name string) error {
		subscription.Push = &waybillv1.PushTarget{Provider: name}
		return nil
	})
	cmd.Flags().AddFlagSet(settings)
	return settings
}

func newSubscriptionCreateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "create NAME --topic TOPIC", Short: "Create a subscription that starts at the oldest message kept"}
	subscription := &client.Subscription{}
	cmd.Flags().StringVar(&subscription.Topic, "topic", "", "the `TOPIC` to receive from")
	cmd.Flags().StringVar(&subscription.Filter, "filter", "", "take only messages that meet this CEL `CONDITION`, such as 'attributes.region == \"eu\"'")
	subscriptionSettings(cmd, subscription)
	_ = cmd.MarkFlagRequired("topic")
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		subscription.Name = s.args[0]
		created, err := s.client.CreateSubscription(ctx, subscription)
		if err == nil {
			s.answer(created, "Created subscription %s on topic %s.", created.GetName(), created.GetTopic())
		}
		return err
	})
}

func newSubscriptionListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List subscriptions with their backlog"}
	topic := cmd.Flags().String("topic", "", "only those of this `TOPIC`")
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		return table[*client.Subscription]{
			header:  "SUBSCRIPTION\tTOPIC\tSTATE\tBACKLOG\tOLDEST\tIN FLIGHT\tSCHEDULED\tDEAD LETTERS",
			ifEmpty: "There are no subscriptions. Create one with: waybill subscription create NAME --topic TOPIC",
			cells: func(subscription *client.Subscription) []any {
				state := subscription.GetState()
				if state == nil {
					return []any{subscription.GetName(), subscription.GetTopic(), "loading", "", "", "", "", ""}
				}
				return []any{
					subscription.GetName(), subscription.GetTopic(), activity(state), state.GetBacklog(), oldestAge(state),
					state.GetInFlight(), state.GetScheduled(), state.GetDeadLetters(),
				}
			},
		}.print(&s.printer, s.client.ListSubscriptions(ctx, *topic))
	})
}

func activity(state *waybillv1.SubscriptionState) string {
	if state.GetDisabledAt() != nil {
		return "paused by 410 Gone"
	}
	if state.GetPaused() {
		return "paused"
	}
	return "active"
}

func oldestAge(state *waybillv1.SubscriptionState) string {
	if state.GetBacklog() == 0 {
		return ""
	}
	return display(state.GetOldestUnsettledAge().AsDuration().Round(time.Second))
}

func newSubscriptionShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show SUBSCRIPTION", Short: "Show a subscription's settings and state"}
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		return s.printSubscription(s.client.GetSubscription(ctx, s.args[0]))
	})
}

func newSubscriptionUpdateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "update SUBSCRIPTION", Short: "Change the settings that are given; 0 restores a default"}
	subscription := &client.Subscription{}
	settings := subscriptionSettings(cmd, subscription)
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		fields, err := givenSettings(settings)
		if err != nil {
			return err
		}
		subscription.Name = s.args[0]
		return s.printSubscription(s.client.UpdateSubscription(ctx, subscription, fields...))
	})
}

func newSubscriptionDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete SUBSCRIPTION", Short: "Delete a subscription with its dead letters"}
	force := cmd.Flags().Bool("force", false, "give up unsettled messages and dead letters")
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		return s.done(s.client.DeleteSubscription(ctx, s.args[0], *force), "Deleted subscription %s.", s.args[0])
	})
}

func (p *printer) printSubscription(subscription *client.Subscription, err error) error {
	if err != nil {
		return err
	}
	p.answer(subscription, "Subscription %s", subscription.GetName())
	p.field("topic", subscription.GetTopic())
	p.field("filter", subscription.GetFilter())
	p.field("lease", subscription.GetLease())
	p.field("push to", subscription.GetPush().GetProvider())
	if limit := subscription.GetMaxDeliveries(); limit > 0 {
		p.field("max deliveries", limit)
	}
	p.field("backoff", subscription.GetBackoff())
	p.field("max backoff", subscription.GetMaxBackoff())
	p.field("created", subscription.GetCreatedAt())
	if state := subscription.GetState(); state != nil {
		p.field("state", activity(state))
		p.field("backlog", state.GetBacklog())
		p.field("oldest unsettled", oldestAge(state))
		p.field("in flight", state.GetInFlight())
		p.field("scheduled", state.GetScheduled())
		p.field("dead letters", state.GetDeadLetters())
		if subscription.GetPush() != nil {
			p.field("parked", state.GetParked())
		}
	}
	return nil
}
