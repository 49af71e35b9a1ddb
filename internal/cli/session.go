package cli

import (
	"bufio"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill/waybill/client"
)

// defaultAttempts rides out about a second without a server, such as one that is starting.
const defaultAttempts = 6

// session is one run of a command that talks to a server.
type session struct {
	printer
	cmd        *cobra.Command
	args       []string
	connection *connection
	timeout    time.Duration
	attempts   uint16
	client     *client.Client
}

func newSession(cmd *cobra.Command) *session {
	return &session{cmd: cmd, connection: newConnection(), timeout: 30 * time.Second}
}

func clientCommand(cmd *cobra.Command, run func(context.Context, *session) error) *cobra.Command {
	return newSession(cmd).bind(run)
}

// bind gives the command the connection flags, checks and completes its arguments by its Use line, and has it call run.
func (s *session) bind(run func(context.Context, *session) error) *cobra.Command {
	cmd, flags := s.cmd, s.cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&s.asJSON, "json", false, "print canonical protobuf JSON, one object a line")
	if flags.Lookup("timeout") == nil {
		flags.Var(durationFlag{&s.timeout}, "timeout", "limit for each call, retries included")
	}
	flags.Uint16Var(&s.attempts, "attempts", defaultAttempts, "try a call at most `N` times; 0 for as often as the timeout allows")
	flags.AddFlagSet(s.connection.flags)
	cmd.Args, cmd.ValidArgsFunction = argumentsOfUse, s.completeArgument
	if flags.Lookup("topic") != nil {
		_ = cmd.RegisterFlagCompletionFunc("topic", s.completeTopicFlag)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		s.args, s.out, s.remark = args, bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10), cmd.ErrOrStderr()
		if s.client, err = s.dial(s.timeout, int(s.attempts)); err != nil {
			return err
		}
		defer s.client.Close()
		return s.finish(run(cmd.Context(), s))
	}
	return cmd
}

// withoutVariables marks the context of a command for a server of our own, to which the user's variables do not apply.
type withoutVariables struct{}

func (s *session) dial(timeout time.Duration, attempts int) (*client.Client, error) {
	if timeout <= 0 {
		return nil, usagef("--timeout must be more than 0")
	}
	if s.cmd.Context().Value(withoutVariables{}) == nil {
		if err := s.connection.readVariables(); err != nil {
			return nil, err
		}
	}
	return s.connection.dial(client.WithTimeout(timeout), client.WithRetry(client.Retry{MaxAttempts: attempts}))
}

// finish reports an output that failed, without hiding a refusal or a doubt from the exit status.
func (s *session) finish(err error) error {
	unwritten := s.flush()
	outcome, said := errors.AsType[exitStatus](err)
	switch {
	case err != nil && !said:
		return s.explain(err)
	case unwritten != nil:
		s.notef("waybill: %s", unwritten)
		return max(outcome, exitError)
	default:
		return outcome
	}
}

// argument returns what was given for a name in the command's Use line, or for the flag of that name.
func (s *session) argument(name string) string {
	for place, named := range argumentNames(s.cmd) {
		if strings.Trim(named, "[]") == name && place < len(s.args) {
			return s.args[place]
		}
	}
	value, _ := s.cmd.Flags().GetString(strings.ToLower(name))
	return value
}

// suggest builds a command for the same server that can be pasted into a shell.
func (s *session) suggest(command string, arguments []string, flags ...string) verbatim {
	flags = slices.Concat(flags, s.connection.words())
	words := slices.Concat(arguments, flags)
	if slices.ContainsFunc(arguments, func(argument string) bool { return strings.HasPrefix(argument, "-") }) {
		words = slices.Concat(flags, []string{"--"}, arguments)
	}
	line := "waybill " + command
	for _, word := range words {
		line += " " + shellQuote(word)
	}
	return verbatim(line)
}
