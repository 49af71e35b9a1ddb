package cli

import (
	"cmp"
	"context"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/waybill/waybill/client"
)

func newTopicCommand() *cobra.Command {
	return newParentCommand("topic", "Create, list, show, update and delete topics",
		newTopicCreateCommand(), newTopicListCommand(), newTopicShowCommand(), newTopicUpdateCommand(), newTopicDeleteCommand())
}

func topicSettings(cmd *cobra.Command, topic *client.Topic) *pflag.FlagSet {
	settings := pflag.NewFlagSet("settings", pflag.ContinueOnError)
	settings.Var(newSettingFlag(&topic.Retention), "retention", "how long settled messages are kept while there is room (default 24h)")
	settings.Var(newSettingFlag(&topic.RetryWindow), "retry-window", "how long an id is remembered at the least (default 10m)")
	settings.Uint64Var(&topic.MaxMessages, "max-messages", 0, "refuse to hold more than `N` messages (default 10000000)")
	settings.Var(sizeFlag{&topic.MaxBytes}, "max-bytes", "refuse to hold more than this (default 10GiB)")
	cmd.Flags().AddFlagSet(settings)
	return settings
}

func newTopicCreateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "create NAME", Short: "Create a topic"}
	topic := &client.Topic{}
	topicSettings(cmd, topic)
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		topic.Name = s.args[0]
		created, err := s.client.CreateTopic(ctx, topic)
		if err == nil {
			s.answer(created, "Created topic %s.", created.GetName())
		}
		return err
	})
}

func newTopicListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List topics with their size"}
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		return table[*client.Topic]{
			header:  "TOPIC\tMESSAGES\tSIZE\tRETENTION\tHORIZON",
			ifEmpty: "There are no topics. Create one with: waybill topic create NAME",
			cells: func(topic *client.Topic) []any {
				state := topic.GetState()
				if state == nil {
					return []any{topic.GetName(), "loading", "", topic.GetRetention(), ""}
				}
				return []any{topic.GetName(), state.GetMessages(), humanize.IBytes(state.GetBytes()), topic.GetRetention(), state.GetHorizon()}
			},
		}.print(&s.printer, s.client.ListTopics(ctx))
	})
}

func newTopicShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show TOPIC", Short: "Show a topic's settings and state"}
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		return s.printTopic(s.client.GetTopic(ctx, s.args[0]))
	})
}

func newTopicUpdateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "update TOPIC", Short: "Change the settings that are given; 0 restores a default"}
	topic := &client.Topic{}
	settings := topicSettings(cmd, topic)
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		fields, err := givenSettings(settings)
		if err != nil {
			return err
		}
		topic.Name = s.args[0]
		return s.printTopic(s.client.UpdateTopic(ctx, topic, fields...))
	})
}

func newTopicDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete TOPIC", Short: "Delete a topic with its messages and subscriptions"}
	force := cmd.Flags().Bool("force", false, "give up unsettled messages and dead letters")
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		return s.done(s.client.DeleteTopic(ctx, s.args[0], *force), "Deleted topic %s.", s.args[0])
	})
}

func (p *printer) printTopic(topic *client.Topic, err error) error {
	if err != nil {
		return err
	}
	p.answer(topic, "Topic %s", topic.GetName())
	p.field("retention", topic.GetRetention())
	p.field("retry window", topic.GetRetryWindow())
	p.field("max messages", topic.GetMaxMessages())
	p.field("max bytes", humanize.IBytes(topic.GetMaxBytes()))
	p.field("created", topic.GetCreatedAt())
	if state := topic.GetState(); state != nil {
		p.field("messages", state.GetMessages())
		p.field("size", humanize.IBytes(state.GetBytes()))
		p.field("first sequence", state.GetFirstSequence())
		p.field("last sequence", state.GetLastSequence())
		p.field("horizon", cmp.Or(display(state.GetHorizon()), "none: no id has been forgotten"))
	}
	return nil
}
