package adapters

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/outbound"
	"github.com/waybill/waybill/internal/push/provider"
)

const (
	maxDevicePayload = 4096
	// Apple refuses a token older than an hour, and renewals less than 20 minutes apart.
	apnsTokenAge = 40 * time.Minute
	// Apple asks for this wait after any 5xx.
	apnsServerErrorWait = 15 * time.Minute
)

var apnsDeviceToken = regexp.MustCompile(`^(?:[0-9a-fA-F]{2}){16,200}$`)

// apns sends to Apple devices with token-based authentication.
type apns struct {
	overHTTP
	base     *url.URL
	bundleID string
	tokens   *tokenCache
}

func newAPNs(s *setup) (protocol, error) {
	standard := "https://api.push.apple.com"
	if s.Sandbox {
		standard = "https://api.sandbox.push.apple.com"
	}
	base, err := s.endpoint(standard)
	if err := errors.Join(err,
		matches("team_id", s.TeamID, `\w{10}`, "DEF123GHIJ"),
		matches("key_id", s.KeyID, `\w{10}`, "ABC123DEFG"),
		matches("bundle_id", s.BundleID, `[\w.-]+`, "com.example.shop"),
	); err != nil {
		return nil, err
	}
	secret, err := s.secret()
	if err != nil {
		return nil, err
	}
	key := parseP256Key(secret)
	if key == nil {
		return nil, errors.New("the secret is not an APNs signing key: the text of a .p8 file")
	}
	issue := func(context.Context) (*token, attempt.Observation) {
		unsigned := jwt.NewWithClaims(jwt.SigningMethodES256, jwt.MapClaims{"iss": s.TeamID, "iat": time.Now().Unix()})
		unsigned.Header["kid"] = s.KeyID
		value, err := unsigned.SignedString(key)
		return signed(value, err, apnsTokenAge)
	}
	return &apns{overHTTP: s.overHTTP2(), base: base, bundleID: s.BundleID, tokens: newTokenCache(issue)}, nil
}

func (*apns) declare() provider.Capabilities {
	return provider.Capabilities{MaxContent: maxDevicePayload}
}

func (*apns) CheckContact(address string) error {
	if !apnsDeviceToken.MatchString(address) {
		return errors.New("an APNs contact point is a device token in hexadecimal, without spaces")
	}
	return nil
}

// alert is the visible part of a notification, as both APNs and FCM spell it.
type alert struct {
	Title string `json:"title,omitempty"`
	Body  string `json:"body,omitempty"`
}

func alertOf(c provider.Content) alert { return alert{c.Title, c.Body} }

func apnsPayload(c provider.Content) []byte {
	payload := map[string]any{"aps": map[string]any{"alert": alertOf(c)}}
	if alertOf(c) == (alert{}) {
		payload["aps"] = map[string]any{"content-available": 1}
	}
	for key, value := range c.Data {
		payload[key] = value
	}
	return encode(payload)
}

func (*apns) measure(c provider.Content) (int, error) {
	if _, reserved := c.Data["aps"]; reserved {
		return 0, errors.New(`APNs reserves the data key "aps"`)
	}
	return len(apnsPayload(c)), checkAlert(c)
}

func (a *apns) send(ctx context.Context, r provider.Request) attempt.Observation {
	bearer, failure := a.tokens.get(ctx)
	if bearer == nil {
		return failure
	}
	request := outbound.NewPost(a.base.JoinPath("3/device", r.Address), jsonType, apnsPayload(r.Content))
	request.Header.Set("Authorization", "bearer "+bearer.value)
	a.describe(request.Header, r)

	reply := a.sender.Do(ctx, request)
	answer := decode[struct {
		Reason    string `json:"reason"`
		Timestamp int64  `json:"timestamp"`
	}](reply.Body)
	o := annotate(reply.Observation, reply.Header.Get("Apns-Id"), answer.Reason)
	if o.Code == "ExpiredProviderToken" {
		a.tokens.discard(bearer)
	}
	if o.Status == http.StatusGone && answer.Timestamp > 0 {
		o.InvalidSince = time.UnixMilli(min(answer.Timestamp, o.At.UnixMilli())).UTC()
	}
	return o
}

func (a *apns) describe(h http.Header, r provider.Request) {
	pushType, priority := "alert", "10"
	if alertOf(r.Content) == (alert{}) {
		pushType, priority = "background", "5"
	}
	h.Set("Apns-Topic", a.bundleID)
	h.Set("Apns-Push-Type", pushType)
	h.Set("Apns-Priority", priority)
	// A resend then replaces the first copy on the screen. It still alerts twice.
	h.Set("Apns-Collapse-Id", r.Key)
	if !r.ExpiresAt.IsZero() {
		h.Set("Apns-Expiration", strconv.FormatInt(r.ExpiresAt.Unix(), 10))
	}
}

// BadDeviceToken and DeviceTokenNotForTopic stay permanent and not invalid: a
// wrong sandbox or bundle_id setting gives them for every good token.
var apnsCodes = map[string]attempt.Reading{
	"IdleTimeout":     {Refusal: attempt.Transient},
	"TooManyRequests": {Refusal: attempt.Throttled, Isolated: true}, // counted for each device
}

func (*apns) read(o attempt.Observation) attempt.Reading {
	reading := refine(o, apnsCodes)
	switch {
	case o.Status == http.StatusGone:
		reading = attempt.Reading{Refusal: attempt.InvalidContact}
	case o.Status/100 == 5:
		reading.Wait = apnsServerErrorWait
	}
	return reading
}
