package adapters

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/outbound"
	"github.com/waybill/waybill/internal/push/provider"
)

const (
	// maxSMTPInput bounds all that a server may say in one session, since a reply can have any number of lines.
	maxSMTPInput = 1 << 20
	// smtpSetupTimeout bounds the steps before the message, where giving up is safe.
	smtpSetupTimeout = time.Minute
	smtpQuitTimeout  = time.Second
)

// localRefusal is a reason of our own for ending a session.
type localRefusal attempt.Cause

func (r localRefusal) Error() string { return string(r) }

// smtpSession is one attempt.
type smtpSession struct {
	*smtpRelay
	client *smtp.Client
	stage  attempt.Stage
}

type boundedConn struct {
	net.Conn
	input io.Reader
}

func (c boundedConn) Read(p []byte) (int, error) { return c.input.Read(p) }

func (r *smtpRelay) send(ctx context.Context, request provider.Request) attempt.Observation {
	to, _ := mailbox(request.Address)
	message := r.compose(to, request)
	conn, err := r.guard.DialContext(ctx, "tcp", r.address)
	if err != nil {
		return attempt.Unsent(outbound.CauseOf(ctx, err), time.Now())
	}
	// Closing the socket is the only safe way out: closing the DATA writer would send the final dot.
	hangUp := func() { _ = conn.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()

	s := smtpSession{smtpRelay: r}
	data, failure := s.prepare(ctx, boundedConn{conn, io.LimitReader(conn, maxSMTPInput)}, to, len(message))
	if data == nil {
		return failure
	}
	if _, err := data.Write(message); err != nil {
		return s.unsent(ctx, err)
	}
	return s.commit(ctx, data)
}

// prepare runs the session up to the server's invitation to send the message.
func (s *smtpSession) prepare(ctx context.Context, conn net.Conn, to string, size int) (*smtp.DataCommand, attempt.Observation) {
	ctx, cancel := context.WithTimeout(ctx, smtpSetupTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	var data *smtp.DataCommand
	steps := []struct {
		stage attempt.Stage
		run   func() error
	}{
		{attempt.StageGreeting, func() error { return s.greet(conn) }},
		{attempt.StageAuth, s.authenticate},
		{attempt.StageSender, func() error { return s.announce(to, size) }},
		{attempt.StageRecipient, func() error { return s.client.Rcpt(to, nil) }},
		{attempt.StageData, func() (err error) { data, err = s.client.Data(); return err }},
	}
	for _, step := range steps {
		s.stage = step.stage
		if err := step.run(); err != nil {
			return nil, s.unsent(ctx, err)
		}
	}
	return data, attempt.Observation{}
}

func (s *smtpSession) greet(conn net.Conn) (err error) {
	switch s.scheme {
	case schemeTLS:
		s.client = smtp.NewClient(tls.Client(conn, s.tls))
	case schemeInsecure:
		s.client = smtp.NewClient(conn)
	default:
		if s.client, err = smtp.NewClientStartTLS(conn, s.tls); err != nil {
			// The library has no error value for this, and only the wording of the cause depends on it.
			if strings.HasSuffix(err.Error(), "doesn't support STARTTLS") {
				return localRefusal(attempt.CauseNoTLS)
			}
			return err
		}
	}
	return s.client.Hello(s.domain())
}

func (s *smtpSession) authenticate() error {
	switch {
	case s.username == "":
		return nil
	case s.client.SupportsAuth(sasl.Plain):
		return s.client.Auth(sasl.NewPlainClient("", s.username, s.password))
	case s.client.SupportsAuth(sasl.Login):
		return s.client.Auth(sasl.NewLoginClient(s.username, s.password))
	default:
		return localRefusal(attempt.CauseCredentials)
	}
}

func (s *smtpSession) announce(to string, size int) error {
	options := &smtp.MailOptions{Size: int64(size), UTF8: !isASCII(to)}
	if supported, _ := s.client.Extension("SMTPUTF8"); options.UTF8 && !supported {
		return localRefusal(attempt.CauseUnsupported)
	}
	return s.client.Mail(s.from.Address, options)
}

// commit sends the final dot. From here until its reply, the server may have the message.
func (s *smtpSession) commit(ctx context.Context, data *smtp.DataCommand) attempt.Observation {
	deadline, _ := ctx.Deadline()
	s.client.SubmissionTimeout = time.Until(deadline)
	_, err := data.CloseWithResponse()
	o := attempt.Observation{At: time.Now(), Transmission: attempt.Answered, Status: 250}
	if reply, ok := errors.AsType[*smtp.SMTPError](err); ok {
		o.Status, o.Code = reply.Code, enhancedCode(reply)
	} else if err != nil {
		return attempt.Observation{At: o.At, Transmission: attempt.Unanswered, Cause: outbound.CauseOf(ctx, err)}
	}
	s.client.CommandTimeout = smtpQuitTimeout
	_ = s.client.Quit() // A courtesy, which changes nothing.
	return o
}

func (s *smtpSession) unsent(ctx context.Context, err error) attempt.Observation {
	o := attempt.Unsent(outbound.CauseOf(ctx, err), time.Now())
	o.Stage = s.stage
	if reply, ok := errors.AsType[*smtp.SMTPError](err); ok {
		o.Cause, o.Status, o.Code = attempt.CauseRefused, reply.Code, enhancedCode(reply)
	} else if cause, ok := errors.AsType[localRefusal](err); ok {
		o.Cause = attempt.Cause(cause)
	}
	return o
}

func enhancedCode(reply *smtp.SMTPError) string {
	c := reply.EnhancedCode
	if c[0] != reply.Code/100 || min(c[1], c[2]) < 0 || max(c[1], c[2]) > 999 {
		return ""
	}
	return fmt.Sprintf("%d.%d.%d", c[0], c[1], c[2])
}
