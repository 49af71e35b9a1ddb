package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/publish"
)

func addSinceFlag(cmd *cobra.Command) *time.Time {
	since := new(time.Time)
	cmd.Flags().Var(timeFlag{since}, "unresolved-since", "when the first attempt was made (default the earliest on record)")
	return since
}

func newLookupCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "lookup TOPIC ID", Short: "Show what is known of a message id; changes nothing"}
	since := addSinceFlag(cmd)
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		finding, attempts, err := s.client.Lookup(ctx, s.args[0], s.args[1], *since)
		if !finding.Valid() {
			return err
		}
		s.json(convert.LookupToProto(finding, attempts))
		s.printFinding(finding)
		for _, attempt := range attempts {
			s.field("attempt", describeAttempt(attempt))
		}
		if finding.Holding() == publish.Held && !s.asJSON {
			s.printStandings(ctx)
		}
		return s.concludeFinding(finding, *since)
	})
}

func newResolveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "resolve TOPIC ID", Short: "End the doubt about an id for good: it is held, or it is withdrawn"}
	since := addSinceFlag(cmd)
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		finding, err := s.client.Resolve(ctx, s.args[0], s.args[1], *since)
		if !finding.Valid() {
			return err
		}
		s.json(convert.ResolveToProto(finding))
		s.printFinding(finding)
		return s.concludeFinding(finding, *since)
	})
}

var meanings = map[publish.Holding]string{
	publish.Held:         "the topic holds it",
	publish.Withdrawn:    "it is not stored and never can be",
	publish.NotStoredYet: "it is not stored now, but a delayed attempt could still store it",
	publish.Unknown:      "it may or may not have been stored",
}

func (p *printer) printFinding(finding publish.Finding) {
	p.linef("%s %s: %s", finding.Holding(), finding.MessageID(), meanings[finding.Holding()])
	if position, held := finding.Position(); held {
		p.field("sequence", position.Sequence)
		p.field("stored", position.StoredAt)
	}
	if failure, failed := finding.Failure(); failed {
		p.field("because", failure)
	}
	if finding.Level() != publish.LevelNone {
		p.field("level", finding.Level())
	}
	p.field("remembered until", finding.RememberedUntil())
	p.field("horizon", finding.Horizon())
}

func (s *session) concludeFinding(finding publish.Finding, since time.Time) exitStatus {
	failure, _ := finding.Failure()
	s.advise(failure)
	if finding.Holding() == publish.NotStoredYet && !s.asJSON {
		s.notef("To decide for good: %s", s.resolveCommand(finding.MessageID(), since))
	}
	return exitOfFinding(finding.Holding())
}

func (s *session) resolveCommand(id string, since time.Time) verbatim {
	if since.IsZero() {
		return s.suggest("resolve", []string{s.args[0], id})
	}
	return s.suggest("resolve", []string{s.args[0], id}, "--unresolved-since", exactTime(since))
}

func describeAttempt(attempt publish.PastAttempt) string {
	text := display(attempt.At) + " " + attempt.Result.Completion().String()
	if attempt.Producer != "" {
		text += " by " + attempt.Producer
	}
	if failure, failed := attempt.Result.Failure(); failed {
		text += fmt.Sprintf(" on %s, %s: %s", attempt.Instance, attempt.Result.Evidence().Transmission(), failure)
	}
	return text
}

// printStandings is a side matter: its failure does not change what the lookup found.
func (s *session) printStandings(ctx context.Context) {
	standings, err := s.client.TraceMessage(ctx, s.args[0], s.args[1])
	if err != nil {
		s.field("subscriptions", "not shown: "+withoutPrefix(err))
	}
	for _, standing := range standings {
		text := standing.GetSubscription() + ": " + stateWords(standing.GetState())
		if count := standing.GetDeliveryCount(); count > 0 {
			text += ", delivered " + plural(uint(count), "time")
		}
		s.field("subscription", text)
	}
}

func newTraceCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "trace TOPIC ID", Short: "Show where a message stands on each subscription"}
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		standings, err := s.client.TraceMessage(ctx, s.args[0], s.args[1])
		if err != nil {
			return err
		}
		return table[*waybillv1.MessageStanding]{
			header: "SUBSCRIPTION\tSTATE\tDELIVERIES", ifEmpty: "No subscription knows this id.",
			cells: func(standing *waybillv1.MessageStanding) []any {
				return []any{standing.GetSubscription(), stateWords(standing.GetState()), standing.GetDeliveryCount()}
			},
		}.print(&s.printer, rowsOf(standings))
	})
}

func newUnresolvedCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "unresolved [TOPIC]", Short: "List ambiguous publishes that are neither held nor withdrawn"}
	limit := cmd.Flags().Uint("max", 0, "show at most `N` (default all)")
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		return table[*waybillv1.Attempt]{
			header: "TOPIC\tID\tUNRESOLVED SINCE\tPRODUCER\tINSTANCE\tCAUSE", ifEmpty: "The server has no unresolved publish on record.", limit: *limit,
			cells: func(converted *waybillv1.Attempt) []any {
				attempt, _ := convert.PastAttemptFromProto(converted)
				failure, _ := attempt.Result.Failure()
				since := publish.Earliest(attempt.At, attempt.Result.UnresolvedSince())
				return []any{attempt.Topic, attempt.Result.MessageID(), exactTime(since), attempt.Producer, attempt.Instance, failure.Code()}
			},
		}.print(&s.printer, func(yield func(*waybillv1.Attempt, error) bool) {
			for attempt, err := range s.client.ListUnresolved(ctx, s.argument("TOPIC")) {
				if err != nil {
					yield(nil, err)
					return
				}
				if !yield(convert.PastAttemptToProto(attempt)) {
					return
				}
			}
		})
	})
}
