package adapters

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"mime/quotedprintable"
	"net/mail"
	"net/textproto"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"github.com/waybill/waybill/internal/push/provider"
)

const (
	// maxMailContent stays under the 40 MB of SES even if encoding triples it.
	maxMailContent = 10 << 20
	maxMailSubject = 2000
	maxMailbox     = 254
)

var errMailbox = errors.New("an email contact point is one bare address, such as buyer@example.com")

// mailer writes the messages that SMTP and SES send.
type mailer struct {
	from mail.Address
}

func newMailer(from string) (mailer, error) {
	sender, err := mail.ParseAddress(from)
	if err == nil {
		sender.Address, err = mailbox(sender.Address)
	}
	if err != nil || !isASCII(sender.Address) {
		return mailer{}, errors.New(`from is not a mailbox such as "Shop <shop@example.com>"`)
	}
	return mailer{*sender}, nil
}

// mailbox returns a bare address with its domain in ASCII.
func mailbox(address string) (string, error) {
	if len(address) > maxMailbox || strings.ContainsFunc(address, isBlank) {
		return "", errMailbox
	}
	if parsed, err := mail.ParseAddress(address); err != nil || parsed.Address != address {
		return "", errMailbox
	}
	local, domain, _ := strings.Cut(address, "@")
	domain, err := idna.Lookup.ToASCII(domain)
	if err != nil {
		return "", errMailbox
	}
	return local + "@" + domain, nil
}

func isBlank(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

func (m mailer) domain() string {
	_, domain, _ := strings.Cut(m.from.Address, "@")
	return domain
}

func (mailer) measure(c provider.Content) (int, error) {
	size := len(c.Title) + len(c.Body) + len(c.HTML)
	switch {
	case size == 0:
		return 0, errEmptyContent
	case len(c.Title) > maxMailSubject:
		return 0, fmt.Errorf("the title has %d bytes, and an email subject is limited to %d", len(c.Title), maxMailSubject)
	}
	return size, nil
}

// compose writes the message. Writes to a buffer cannot fail, so none is checked.
func (m mailer) compose(to string, r provider.Request) []byte {
	var b bytes.Buffer
	header := func(name, value string) { b.WriteString(name + ": " + value + "\r\n") }
	header("From", m.from.String())
	header("To", "<"+to+">")
	header("Subject", encodeSubject(r.Content.Title))
	header("Date", time.Now().UTC().Format(time.RFC1123Z))
	header("Message-ID", "<"+r.Key+"@"+m.domain()+">")
	header("X-Waybill-Attempt-Id", r.AttemptID)
	header("Auto-Submitted", "auto-generated")
	header("MIME-Version", "1.0")

	parts := mailParts(r.Content)
	if len(parts) == 1 {
		header("Content-Type", parts[0].contentType)
		header("Content-Transfer-Encoding", "quoted-printable")
		b.WriteString("\r\n")
		parts[0].write(&b)
		return b.Bytes()
	}
	alternatives := multipart.NewWriter(&b)
	header("Content-Type", "multipart/alternative;\r\n boundary="+alternatives.Boundary())
	b.WriteString("\r\n")
	for _, part := range parts {
		w, _ := alternatives.CreatePart(textproto.MIMEHeader{
			"Content-Type":              {part.contentType},
			"Content-Transfer-Encoding": {"quoted-printable"},
		})
		part.write(w)
	}
	_ = alternatives.Close()
	return b.Bytes()
}

type mailPart struct{ contentType, text string }

func mailParts(c provider.Content) []mailPart {
	var parts []mailPart
	if c.Body != "" || c.HTML == "" {
		parts = append(parts, mailPart{"text/plain; charset=utf-8", c.Body})
	}
	if c.HTML != "" {
		parts = append(parts, mailPart{"text/html; charset=utf-8", c.HTML})
	}
	return parts
}

// write turns every line break into CRLF, so a bare one cannot end the DATA command early.
func (p mailPart) write(w io.Writer) {
	encoder := quotedprintable.NewWriter(w)
	_, _ = io.WriteString(encoder, p.text)
	_ = encoder.Close()
}

// encodeSubject keeps a title on one logical line and literal. The mime package
// will not do: it leaves long ASCII unfolded, and text that looks like an
// encoded word for the reader to decode.
func encodeSubject(title string) string {
	const longestPlain, wordBytes = 69, 39 // so that no line passes 78 characters
	title = strings.Join(strings.FieldsFunc(title, unicode.IsControl), " ")
	if len(title) <= longestPlain && isASCII(title) && !strings.Contains(title, "=?") {
		return title
	}
	var words []string
	for title != "" {
		end := min(wordBytes, len(title))
		for end < len(title) && !utf8.RuneStart(title[end]) {
			end--
		}
		words = append(words, "=?utf-8?b?"+base64.StdEncoding.EncodeToString([]byte(title[:end]))+"?=")
		title = title[end:]
	}
	return strings.Join(words, "\r\n ")
}
