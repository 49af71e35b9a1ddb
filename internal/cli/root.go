// Package cli holds the commands of the waybill binary.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
)

// Run carries out one command line and returns its exit status. Cancelling ctx asks for a clean end.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	started := false
	onStart(root, func() { started = true })

	cmd, err := root.ExecuteContextC(ctx)
	var outcome exitStatus
	switch {
	case err == nil:
		return int(exitOK)
	case errors.As(err, &outcome):
		return int(outcome)
	}
	fmt.Fprintln(stderr, "waybill:", safeLines(strings.TrimSpace(err.Error())))
	if !started || errors.As(err, new(usageError)) {
		fmt.Fprintf(stderr, "Usage: %s\nRun '%s --help' for more.\n", cmd.UseLine(), cmd.CommandPath())
		return int(exitUsage)
	}
	return int(exitError)
}

// onStart tells a command's own errors from cobra's, which are all about usage and have no type.
func onStart(cmd *cobra.Command, notify func()) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			notify()
			return run(cmd, args)
		}
	}
	for _, child := range cmd.Commands() {
		onStart(child, notify)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "waybill",
		Long: `Waybill is a messaging service that never confuses "refused" with "not known".

Exit status: 0 confirmed, settled, released or held; 3 rejected or withdrawn;
4 ambiguous or unknown; 2 wrong usage; 1 any other error.`,
		Example: `  waybill serve &
  waybill topic create orders
  waybill subscription create billing --topic orders
  waybill publish orders --id order-1 --data 'two lamps'
  waybill receive billing --ack`,
		Version:       binaryVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	addSection(root, "Run:", newServeCommand(), newDemoCommand(), newConfigCommand(), newBackupCommand(), newRestoreCommand(), newMarkRestoredCommand())
	addSection(root, "Send and receive:", newPublishCommand(), newCancelCommand(), newReceiveCommand(), newSettleCommand(), newExtendCommand())
	addSection(root, "Push to webhooks, mail and phones:", newNotifyCommand(), newPushCommand())
	addSection(root, "Find out what happened:", newLookupCommand(), newResolveCommand(), newUnresolvedCommand(), newTraceCommand())
	addSection(root, "Manage:", newTopicCommand(), newSubscriptionCommand(), newDeadLetterCommand(), newTokenCommand())
	root.AddCommand(newStatusCommand(), newBenchCommand(), newVersionCommand())
	allowSwitchesBefore(root)
	return root
}

// allowSwitchesBefore lets "waybill --json topic list" work: cobra would take "topic" for the value of a flag that it
// does not know yet. They are not persistent flags, so that serve still refuses them.
func allowSwitchesBefore(parent *cobra.Command) {
	for _, name := range []string{"json", "tls", "token-in-clear"} {
		parent.Flags().Bool(name, false, "")
		_ = parent.Flags().MarkHidden(name)
	}
}

func addSection(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// newParentCommand fails on a missing or misspelt subcommand, where cobra would print help and succeed.
func newParentCommand(name, short string, children ...*cobra.Command) *cobra.Command {
	names := make([]string, len(children))
	for i, child := range children {
		names[i] = child.Name()
	}
	parent := &cobra.Command{
		Use: name + " COMMAND", Short: short, DisableFlagsInUseLine: true,
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usagef("unknown command %q; choose from %s", args[0], strings.Join(names, ", "))
			}
			return usagef("choose a command: %s", strings.Join(names, ", "))
		},
	}
	parent.AddCommand(children...)
	allowSwitchesBefore(parent)
	return parent
}

// argumentsOfUse checks arguments against the command's Use line, such as "redrive SUBSCRIPTION [ID...]".
func argumentsOfUse(cmd *cobra.Command, args []string) error {
	names := argumentNames(cmd)
	if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
		return fmt.Errorf("%s is missing", strings.TrimSuffix(names[len(args)], "..."))
	}
	if len(args) > len(names) && !strings.Contains(cmd.Use, "...") {
		return fmt.Errorf("unexpected argument %q", args[len(names)])
	}
	return nil
}

func argumentNames(cmd *cobra.Command) []string {
	positional, _, _ := strings.Cut(cmd.Use, " --")
	return strings.Fields(positional)[1:]
}
