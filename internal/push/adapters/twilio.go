package adapters

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"regexp"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/outbound"
	"github.com/waybill/waybill/internal/push/provider"
)

const (
	maxSMSCharacters  = 1600
	maxTwilioValidity = 10 * time.Hour
)

var (
	phoneNumber      = regexp.MustCompile(`^\+[1-9][0-9]{4,14}$`)
	messagingService = regexp.MustCompile(`^MG[0-9a-fA-F]{32}$`)
)

// twilio sends SMS through the Messages resource.
type twilio struct {
	overHTTP
	url                         *url.URL
	accountSID, authToken, from string
	callbackURL                 *url.URL // nil without callback_url
}

func newTwilio(s *setup) (protocol, error) {
	if err := matches("account_sid", s.AccountSID, `AC[0-9a-fA-F]{32}`, "AC followed by 32 hexadecimal digits"); err != nil {
		return nil, err
	}
	base, err := s.endpoint("https://api.twilio.com")
	if err != nil {
		return nil, err
	}
	t := &twilio{
		overHTTP: s.overHTTP1(), accountSID: s.AccountSID, from: s.From,
		url: base.JoinPath("2010-04-01/Accounts", s.AccountSID, "Messages.json"),
	}
	if s.CallbackURL != "" {
		if t.callbackURL, err = secureURL("callback_url", s.CallbackURL); err != nil {
			return nil, err
		}
	}
	t.authToken, err = s.secret()
	return t, err
}

func (t *twilio) declare() provider.Capabilities {
	return provider.Capabilities{Reconcilable: t.callbackURL != nil, MaxContent: maxSMSCharacters}
}

func (*twilio) CheckContact(address string) error {
	if !phoneNumber.MatchString(address) {
		return errors.New("an SMS contact point is a number in E.164 form: a plus sign and up to 15 digits, without spaces")
	}
	return nil
}

func smsText(c provider.Content) string { return cmp.Or(c.Body, c.Title) }

func (*twilio) measure(c provider.Content) (int, error) {
	if smsText(c) == "" {
		return 0, errEmptyContent
	}
	return utf8.RuneCountInString(smsText(c)), nil
}

func (t *twilio) send(ctx context.Context, r provider.Request) attempt.Observation {
	request := outbound.NewPost(t.url, formType, []byte(t.form(r).Encode()))
	request.SetBasicAuth(t.accountSID, t.authToken)
	reply := t.sender.Do(ctx, request)
	answer := decode[struct {
		SID  string      `json:"sid"`
		Code json.Number `json:"code"`
	}](reply.Body)
	return annotate(reply.Observation, answer.SID, answer.Code.String())
}

func (t *twilio) form(r provider.Request) url.Values {
	form := url.Values{"To": {r.Address}, "Body": {smsText(r.Content)}}
	if messagingService.MatchString(t.from) {
		form.Set("MessagingServiceSid", t.from)
	} else {
		form.Set("From", t.from)
	}
	if !r.ExpiresAt.IsZero() {
		form.Set("ValidityPeriod", strconv.Itoa(secondsLeft(r, maxTwilioValidity)))
	}
	if t.callbackURL != nil {
		form.Set("StatusCallback", t.callbackFor(r.AttemptID).String())
	}
	return form
}

// An opt-out (21610) stays permanent and not invalid: the recipient can opt in again.
var twilioCodes = map[string]attempt.Reading{
	"21211": {Refusal: attempt.InvalidContact}, // not a phone number
	"21614": {Refusal: attempt.InvalidContact}, // not a mobile number
	"20003": {Refusal: attempt.Auth},
	"20429": {Refusal: attempt.Throttled},
}

func (*twilio) read(o attempt.Observation) attempt.Reading { return refine(o, twilioCodes) }
