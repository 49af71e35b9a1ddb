package pushtest

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"encoding/hex"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/provider"
)

func randomHex(bytes int) string { return hex.EncodeToString(randomBytes(bytes)) }

func startTwilio(s *Server) {
	account := "AC" + randomHex(16)
	s.Secret, s.Address = randomHex(16), "+15005550123"
	s.Config.AccountSID, s.Config.From = account, "+15005550006"
	s.Config.URL = s.serve(dialect{
		pattern: "POST /2010-04-01/Accounts/" + account + "/Messages.json",
		decode: func(r *http.Request, body []byte) (Received, error) {
			if user, password, _ := r.BasicAuth(); user != account || password != s.Secret {
				return Received{}, errUnauthentic
			}
			return decodeSMS(body)
		},
		replies: map[Answer]reply{
			Accept: {status: 201}, Throttle: {429, "20429"}, Unavailable: {503, "20503"}, Refuse: {400, "21606"},
			UnknownContact: {400, "21211"}, Unauthorized: {401, "20003"}, FailAfterAccepting: {500, "20500"},
		},
		body: func(_ http.Header, r reply, text string) object {
			if r.status == http.StatusCreated {
				return object{"sid": "SM" + randomHex(16), "status": "queued", "error_code": nil}
			}
			if code, err := strconv.Atoi(r.code); err == nil {
				return object{"code": code, "message": text, "status": r.status}
			}
			return object{"code": r.code, "message": text}
		},
	})
}

func decodeSMS(body []byte) (Received, error) {
	form, err := url.ParseQuery(string(body))
	if err != nil || len(form["To"]) != 1 || form.Get("Body") == "" || form.Has("From") == form.Has("MessagingServiceSid") {
		return Received{}, errMalformed
	}
	callback, err := url.Parse(form.Get("StatusCallback"))
	if err != nil {
		return Received{}, err
	}
	return Received{
		Address: form.Get("To"), Content: provider.Content{Body: form.Get("Body")},
		AttemptID: callback.Query().Get("attempt"), callbackURL: form.Get("StatusCallback"),
	}, nil
}

func (s *Server) twilioCallback(message Received, fate attempt.Fate) (*http.Request, error) {
	form := url.Values{"MessageSid": {"SM" + randomHex(16)}, "To": {message.Address}, "MessageStatus": {"sent"}}
	if code, failed := map[attempt.Fate]string{attempt.FateBounced: "30003", attempt.FateInvalidContact: "21614"}[fate]; failed {
		form["MessageStatus"], form["ErrorCode"] = []string{"failed"}, []string{code}
	}
	mac := hmac.New(sha1.New, []byte(s.Secret))
	mac.Write([]byte(message.callbackURL))
	for _, name := range slices.Sorted(maps.Keys(form)) {
		mac.Write([]byte(name + form.Get(name)))
	}
	request, err := http.NewRequest(http.MethodPost, message.callbackURL, strings.NewReader(form.Encode()))
	if err == nil {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		request.Header.Set("X-Twilio-Signature", base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	return request, err
}
