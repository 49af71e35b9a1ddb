package adapters_test

import (
	"bufio"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/pushtest"
)

func TestSubjectsArriveLiterally(t *testing.T) {
	forEach(t, func(t *testing.T, r *rig) {
		for _, title := range []string{"", "=?utf-8?q?not_encoded?=", strings.Repeat("x", 2000), strings.Repeat("📦é ", 100)} {
			request := r.Request()
			request.Content.Title = title
			if got := r.deliver(request).Content.Title; got != title {
				t.Errorf("got %q, want %q", got, title)
			}
		}
	}, "webhook", "twilio", "webpush", "apns", "fcm")
}

func TestInternationalAddresses(t *testing.T) {
	forEach(t, func(t *testing.T, r *rig) {
		request := r.Request()
		request.Address = "buyer@bücher.example"
		if got := r.deliver(request).Address; got != "buyer@xn--bcher-kva.example" {
			t.Errorf("sent to %q", got)
		}
		request.Address = "käufer@shop.example"
		r.expect(map[string]string{"smtp": accepted, "ses": invalidContact}[r.Config.Type], request)
	}, "webhook", "twilio", "webpush", "apns", "fcm")
}

// converse points the rig at a server that sends the replies in turn, and then hangs up.
func (r *rig) converse(scheme string, replies ...string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = listener.Close() })
	r.provider, r.Config.URL = nil, scheme+"://"+listener.Addr().String()
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		lines := bufio.NewScanner(conn)
		for _, reply := range replies {
			_, _ = io.WriteString(conn, reply+"\r\n")
			for lines.Scan() && strings.HasPrefix(reply, "354") && lines.Text() != "." {
				continue
			}
		}
	}()
}

var smtpDialogue = []string{"220 ready", "250-hello\r\n250 AUTH LOGIN", "334 UGFzc3dvcmQ6", "235 ok", "250 ok", "250 ok", "354 go"}

func TestSMTPIsAmbiguousOnlyAfterTheFinalDot(t *testing.T) {
	t.Parallel()
	r := newRig(t, "smtp")
	for said := range smtpDialogue {
		r.converse("smtp+insecure", smtpDialogue[:said]...)
		r.expect(transient, r.Request())
	}
	r.converse("smtp+insecure", smtpDialogue...)
	r.expect(ambiguous, r.Request())

	// Encoded, this is more than socket buffers hold, so the write fails before the dot.
	r = newRig(t, "smtp")
	large := r.Request()
	large.Content.Body = strings.Repeat("é", 5<<20-100)
	r.Enqueue(pushtest.Step{Cut: pushtest.CutInRequest})
	r.expect(transient, large)
}

func TestSMTPRepliesBeforeTheMessage(t *testing.T) {
	t.Parallel()
	r := newRig(t, "smtp")
	for _, c := range []struct {
		said        int
		reply, want string
		atFault     bool
	}{
		{0, "421 busy", transient, true},
		{0, "554 not for you", auth, true},
		{0, strings.Repeat("220-and so on\r\n", 100_000) + "220 ready", transient, true},
		{1, "250 no AUTH here", auth, true},
		{3, "454 4.7.0 try later", transient, true},
		{4, "552 5.3.4 too big", permanent, false},
		{5, "450 4.2.0 greylisted", transient, false},
		{5, "550 no", permanent, false},
		{5, "556 5.1.10 null MX", invalidContact, false},
		{6, "250 as if the message had been sent", transient, true},
	} {
		r.converse("smtp+insecure", append(smtpDialogue[:c.said:c.said], c.reply)...)
		if got := r.expect(c.want, r.Request()); got.ProviderAtFault() != c.atFault {
			t.Errorf("%.30q: at fault: %v", c.reply, got.ProviderAtFault())
		}
	}
}

func TestSMTPNeverFallsBackToPlainText(t *testing.T) {
	t.Parallel()
	r := newRig(t, "smtp")
	for _, scheme := range []string{"smtp", "smtps"} {
		r.converse(scheme, smtpDialogue...)
		if got := r.expect(transient, r.Request()).Observation(); got.Cause != attempt.CauseNoTLS {
			t.Errorf("%s: got %v", scheme, got)
		}
	}
	r = newRig(t, "smtp")
	r.Config.Username, r.Config.SecretFile = "", ""
	r.expectStep(auth, pushtest.Step{})
}
