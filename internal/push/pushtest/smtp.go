package pushtest

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
)

const smtpUser = "shop"

var smtpReplies = map[Answer]reply{
	Throttle: {454, "4.7.0"}, Unavailable: {451, "4.3.0"}, Refuse: {554, "5.6.0"},
	UnknownContact: {550, "5.1.1"}, Unauthorized: {530, "5.7.0"},
}

// startSMTP runs a submission server that demands STARTTLS and AUTH.
func startSMTP(s *Server) {
	s.Secret, s.Address = rand.Text(), mailTo
	server := smtp.NewServer(smtp.BackendFunc(func(conn *smtp.Conn) (smtp.Session, error) {
		return &smtpSession{server: s, conn: conn}, nil
	}))
	server.TLSConfig, server.EnableSMTPUTF8, server.ErrorLog = serverTLS(), true, log.New(io.Discard, "", 0)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		s.tb.Fatal(err)
	}
	go func() { _ = server.Serve(gatedListener{listener, s}) }()
	s.tb.Cleanup(func() {
		_ = server.Close()
		_ = listener.Close() // in case Serve has not begun
	})
	s.Config.URL, s.Config.Username, s.Config.From = "smtp://"+listener.Addr().String(), smtpUser, mailFrom
}

type smtpSession struct {
	server        *Server
	conn          *smtp.Conn
	authenticated bool
	step          Step
	to            string
}

func (*smtpSession) AuthMechanisms() []string { return []string{sasl.Plain} }
func (*smtpSession) Reset()                   {}
func (*smtpSession) Logout() error            { return nil }

func (c *smtpSession) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, username, password string) error {
		if c.authenticated = username == smtpUser && password == c.server.Secret; !c.authenticated {
			return smtp.ErrAuthFailed
		}
		return nil
	}), nil
}

func (c *smtpSession) Mail(string, *smtp.MailOptions) error {
	if c.step = c.server.nextStep(); !c.authenticated {
		c.step = Step{Answer: Unauthorized}
	}
	if c.step.Answer == Unauthorized {
		return c.refusal()
	}
	return nil
}

func (c *smtpSession) Rcpt(to string, _ *smtp.RcptOptions) error {
	c.to = to
	switch {
	case c.step.Cut == CutAfterHeader:
		return c.hangUp("")
	case c.step.Answer == UnknownContact:
		return c.refusal()
	default:
		return nil
	}
}

func (c *smtpSession) Data(r io.Reader) error {
	if c.step.Cut == CutInRequest {
		_, _ = r.Read(make([]byte, 1))
		return c.hangUp("")
	}
	raw, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	message, err := decodeMail(c.to, raw)
	if err != nil {
		c.step = Step{Answer: Refuse}
	}
	message.Proto = "SMTP"
	c.server.conclude(c.step, message)
	switch {
	case c.step.Cut == CutBeforeReply || c.step.Answer == FailAfterAccepting:
		return c.hangUp("")
	case c.step.Cut == CutInStatus:
		return c.hangUp("25")
	case c.step.Cut == CutAfterStatus:
		return c.hangUp(fmt.Sprintf("%d goodbye\r\n", cmp.Or(c.step.Status, smtpReplies[c.step.Answer].status, 250)))
	case c.step.Answer == Accept:
		return nil
	default:
		return c.refusal()
	}
}

func (c *smtpSession) hangUp(lastWords string) error {
	_, _ = io.WriteString(c.conn.Conn(), lastWords)
	_ = c.conn.Conn().Close()
	return net.ErrClosed
}

func (c *smtpSession) refusal() error {
	r := smtpReplies[c.step.Answer]
	if c.step.Status != 0 {
		r = reply{c.step.Status, c.step.Code}
	}
	text := fmt.Sprintf("%s cannot send to %s with %s", r.code, c.to, c.server.Secret)
	return &smtp.SMTPError{Code: r.status, EnhancedCode: smtp.NoEnhancedCode, Message: text}
}
