package cli

import (
	"iter"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

func (s *session) completeArgument(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if names := argumentNames(cmd); len(args) < len(names) {
		return s.namesOf(strings.Trim(names[len(args)], "[]"), typed), cobra.ShellCompDirectiveNoFileComp
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

func (s *session) completeTopicFlag(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return s.namesOf("TOPIC", typed), cobra.ShellCompDirectiveNoFileComp
}

// namesOf asks the server once and briefly, since a shell is waiting. Failure completes nothing.
func (s *session) namesOf(kind, prefix string) []string {
	connected, err := s.dial(2*time.Second, 1)
	if err != nil {
		return nil
	}
	defer connected.Close()
	switch kind {
	case "TOPIC":
		return namesWithPrefix(connected.ListTopics(s.cmd.Context()), prefix)
	case "SUBSCRIPTION":
		return namesWithPrefix(connected.ListSubscriptions(s.cmd.Context(), ""), prefix)
	default:
		return nil
	}
}

func namesWithPrefix[Named interface{ GetName() string }](list iter.Seq2[Named, error], prefix string) (names []string) {
	for item, err := range list {
		if err != nil {
			break
		}
		if name := item.GetName(); strings.HasPrefix(name, prefix) && shellQuote(name) == name {
			names = append(names, name)
		}
	}
	return names
}
