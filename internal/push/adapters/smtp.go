package adapters

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"net/url"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/outbound"
	"github.com/waybill/waybill/internal/push/provider"
)

const (
	schemeStartTLS = "smtp"
	schemeTLS      = "smtps"
	schemeInsecure = "smtp+insecure"
)

var smtpPorts = map[string]string{schemeStartTLS: "587", schemeTLS: "465", schemeInsecure: "25"}

// smtpRelay submits mail to one server, with a connection and a transaction for each attempt.
type smtpRelay struct {
	plain
	mailer
	guard              *outbound.Guard
	tls                *tls.Config
	scheme, address    string
	username, password string
}

func newSMTP(s *setup) (protocol, error) {
	u, err := url.Parse(s.URL)
	if err != nil || smtpPorts[u.Scheme] == "" || u.Hostname() == "" {
		return nil, errors.New("url must be smtp://HOST[:PORT] (STARTTLS), smtps://HOST[:PORT] (TLS) or smtp+insecure://HOST[:PORT]")
	}
	if u.User != nil {
		return nil, errors.New("url must not hold a user name or password; use username and secret_env")
	}
	relay := &smtpRelay{
		guard: s.guard, tls: s.tls, username: s.Username,
		scheme: u.Scheme, address: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), smtpPorts[u.Scheme])),
	}
	relay.tls.ServerName = u.Hostname()
	if relay.mailer, err = newMailer(s.From); err != nil {
		return nil, err
	}
	switch {
	case s.Username == "" && (s.SecretEnv != "" || s.SecretFile != ""):
		return nil, errors.New("username is required with a secret")
	case s.Username == "":
		return relay, nil
	case u.Scheme == schemeInsecure && !isLoopback(u.Hostname()):
		return nil, errors.New("smtp+insecure:// would send the password unencrypted; use smtp:// or smtps://")
	}
	relay.password, err = s.secret()
	return relay, err
}

func (*smtpRelay) declare() provider.Capabilities {
	return provider.Capabilities{MaxContent: maxMailContent}
}

func (*smtpRelay) CheckContact(address string) error {
	_, err := mailbox(address)
	return err
}

func (*smtpRelay) Close() {}

// deadMailboxes are the enhanced codes of RFC 3463 and RFC 7505 that blame the
// address itself. A bare 550 may as well be about the sender or the content.
var deadMailboxes = map[string]bool{"5.1.1": true, "5.1.2": true, "5.1.3": true, "5.1.6": true, "5.1.10": true}

func (*smtpRelay) read(o attempt.Observation) attempt.Reading {
	const serviceClosing, throttled, authRequired = 421, 454, 530
	class := o.Status / 100
	beforeMail := o.Stage == attempt.StageGreeting || o.Stage == attempt.StageAuth
	switch {
	case class == 2:
		return attempt.Reading{Accepted: true}
	case class == 4 && !beforeMail && (o.Status == throttled || o.Code == "4.7.28"):
		return attempt.Reading{Refusal: attempt.Throttled}
	case class == 4:
		// Greylisting and full mailboxes are about one recipient.
		return attempt.Reading{Refusal: attempt.Transient, Isolated: o.Stage == attempt.StageRecipient && o.Status != serviceClosing}
	case class != 5:
		return attempt.Reading{}
	case beforeMail || o.Status == authRequired || o.Code == "5.7.8":
		return attempt.Reading{Refusal: attempt.Auth}
	case o.Stage == attempt.StageRecipient && deadMailboxes[o.Code]:
		return attempt.Reading{Refusal: attempt.InvalidContact}
	default:
		return attempt.Reading{Refusal: attempt.Permanent}
	}
}
