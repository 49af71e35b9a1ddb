package adapters

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/provider"
)

const twilioAttemptParameter = "attempt"

// callbackFor puts the attempt id in the URL, which Twilio's signature covers.
func (t *twilio) callbackFor(attemptID string) *url.URL {
	u := *t.callbackURL
	query := u.Query()
	query.Set(twilioAttemptParameter, attemptID)
	u.RawQuery = query.Encode()
	return &u
}

func (t *twilio) Callbacks(record provider.Recorder) http.Handler {
	if t.callbackURL == nil {
		return nil
	}
	return callback(record, func(r *http.Request) (*attempt.Report, int) {
		if r.ParseForm() != nil {
			return nil, http.StatusBadRequest
		}
		attemptID := r.URL.Query().Get(twilioAttemptParameter)
		if !t.authentic(attemptID, r.PostForm, r.Header.Get("X-Twilio-Signature")) {
			return nil, http.StatusForbidden
		}
		return twilioReport(attemptID, r.PostForm), http.StatusNoContent
	})
}

// authentic checks the signature against the URL that Twilio was given, not the
// one that a proxy passed on. Twilio signs it with or without the port.
func (t *twilio) authentic(attemptID string, form url.Values, signature string) bool {
	u := t.callbackFor(attemptID)
	u.Fragment = ""
	port := cmp.Or(u.Port(), map[string]string{"https": "443", "http": "80"}[u.Scheme])
	withPort := net.JoinHostPort(u.Hostname(), port)
	for _, u.Host = range []string{withPort, strings.TrimSuffix(withPort, ":"+port)} {
		if hmac.Equal([]byte(signature), []byte(t.sign(u.String(), form))) {
			return true
		}
	}
	return false
}

func (t *twilio) sign(address string, form url.Values) string {
	mac := hmac.New(sha1.New, []byte(t.authToken))
	_, _ = io.WriteString(mac, address)
	for _, name := range slices.Sorted(maps.Keys(form)) {
		for _, value := range slices.Sorted(slices.Values(form[name])) {
			_, _ = io.WriteString(mac, name+value)
		}
	}
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// twilioReport takes any status as proof that Twilio created the message.
func twilioReport(attemptID string, form url.Values) *attempt.Report {
	status, code := form.Get("MessageStatus"), form.Get("ErrorCode")
	if status == "" {
		return nil
	}
	report := &attempt.Report{
		AttemptID: attemptID,
		Fate:      attempt.FateAccepted,
		Code:      shaped(codeShape, cmp.Or(code, status)),
		Reference: shaped(referenceShape, form.Get("MessageSid")),
	}
	if status == "failed" || status == "undelivered" || status == "canceled" {
		report.Fate = attempt.FateBounced
		// A messaging service reports here what would otherwise be refused at once.
		if twilioCodes[code].Refusal == attempt.InvalidContact {
			report.Fate = attempt.FateInvalidContact
		}
	}
	return report
}
