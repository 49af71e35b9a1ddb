package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/publish"
)

// explain adds to a failed call what the user can do about it.
func (s *session) explain(err error) error {
	call, failed := errors.AsType[*client.CallError](err)
	switch {
	case errors.Is(err, context.Canceled):
		return errors.New("interrupted")
	case !failed:
		return err
	}
	code := publish.Code(call.Reason())
	if !call.Sent() {
		code = publish.CodeServerUnreachable
	} else if call.Code() == codes.Unauthenticated {
		code = publish.CodePermissionDenied
	}
	text := safeText(withoutHint(withoutPrefix(call)))
	hint := s.hint(code, text)
	if call.Code() == codes.DeadlineExceeded || call.Code() == codes.Unavailable {
		hint = cmp.Or(hint, "There was no answer, so a change may have taken effect. Look, or repeat the command.")
	}
	return fmt.Errorf("%s\n%s", text, hint)
}

// hint says what to do about a failure, if its own text does not.
func (s *session) hint(code publish.Code, text string) string {
	switch code {
	case publish.CodeTopicNotFound:
		if topic := s.argument("TOPIC"); topic != "" {
			return "Create it with: " + string(s.suggest("topic create", []string{topic}))
		}
	case publish.Code(problem.HoldsUnsettled):
		return "To give them up, add --force."
	case publish.Code(problem.SubscriptionNotFound):
		return "Create it with: " + string(s.suggest("subscription create", []string{s.argument("SUBSCRIPTION")}, "--topic", "TOPIC"))
	case publish.CodeServerUnreachable:
		return s.connectionHint(text)
	case publish.CodePermissionDenied:
		if s.connection.token+s.connection.tokenFile+s.connection.cert == "" {
			return "Give a token with WAYBILL_TOKEN or --token-file, or a certificate with --client-cert and --client-key."
		}
	case publish.CodeIDConflict:
		return "An id stands for one content. Publish other content under another id."
	case publish.CodeIDWithdrawn:
		return "Publish the content under another id."
	case publish.CodeTopicFull:
		return "Settle the topic's backlog, or raise its cap with: waybill topic update"
	}
	return ""
}

// connectionHint reads gRPC's text, because its status keeps no other trace of the cause.
func (s *session) connectionHint(text string) string {
	server := safeText(s.connection.server)
	switch {
	case strings.Contains(text, "x509:"):
		return "The server's certificate was not accepted. Name its authority with --ca, or its name with --server-name."
	case strings.Contains(text, "does not look like a TLS handshake"):
		return "The server at " + server + " does not use TLS."
	case strings.Contains(text, "tls:"):
		return "The server at " + server + " ended the TLS handshake. Check --client-cert and --client-key."
	case strings.Contains(text, "server preface") && !s.connection.encrypted():
		return "Something listens at " + server + ", but not for plain gRPC. Check the port, or add --tls."
	default:
		return "No server answers at " + server + ". Start one with 'waybill serve', or name yours with --server or WAYBILL_SERVER."
	}
}

// advise prints the hint for an outcome's failure, if there is one.
func (s *session) advise(failure publish.Failure) {
	if hint := s.hint(failure.Code(), failure.Text()); hint != "" {
		s.notef("%s", verbatim(hint))
	}
}

// withoutHint drops the server's hint, in favour of ours, which names the server too.
func withoutHint(text string) string {
	cause, _, _ := strings.Cut(text, "; create it with: ")
	return cause
}

func withoutPrefix(err error) string { return strings.TrimPrefix(err.Error(), "waybill: ") }
