package adapters

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/outbound"
	"github.com/waybill/waybill/internal/push/provider"
)

const (
	maxFCMAddress = 4096
	// fcmQuotaWait is what Google asks for after a 429 without Retry-After.
	fcmQuotaWait = time.Minute
)

var fcmAddress = regexp.MustCompile(`^[\w:.-]+$`)

// fcm sends through the HTTP v1 API of Firebase Cloud Messaging.
type fcm struct {
	overHTTP
	url    *url.URL
	tokens *tokenCache
}

func newFCM(s *setup) (protocol, error) {
	secret, err := s.secret()
	if err != nil {
		return nil, err
	}
	f := &fcm{overHTTP: s.overHTTP2()}
	account, err := parseServiceAccount(secret, f.sender)
	if err != nil {
		return nil, err
	}
	project := cmp.Or(s.ProjectID, account.ProjectID)
	base, err := s.endpoint("https://fcm.googleapis.com")
	if err := errors.Join(err, matches("project_id", project, `\w[\w.:-]*`, "shop-12345")); err != nil {
		return nil, err
	}
	f.url, f.tokens = base.JoinPath("v1/projects", project, "messages:send"), newTokenCache(account.issue)
	return f, nil
}

func (*fcm) declare() provider.Capabilities {
	return provider.Capabilities{MaxContent: maxDevicePayload}
}

func (*fcm) CheckContact(address string) error {
	if len(address) > maxFCMAddress || !fcmAddress.MatchString(strings.TrimPrefix(address, "fid:")) {
		return errors.New(`an FCM contact point is a registration token, or "fid:" and a Firebase installation id`)
	}
	return nil
}

func (*fcm) measure(c provider.Content) (int, error) {
	size := len(c.Title) + len(c.Body)
	for key, value := range c.Data {
		if key == "from" || key == "message_type" || strings.HasPrefix(key, "google") || key == "gcm" || strings.HasPrefix(key, "gcm.") {
			return 0, errors.New("FCM reserves the data keys from, message_type, gcm, gcm.* and google*")
		}
		size += len(key) + len(value)
	}
	return size, checkAlert(c)
}

func fcmBody(r provider.Request) []byte {
	type object = map[string]any
	message := object{"token": r.Address}
	if installation, ok := strings.CutPrefix(r.Address, "fid:"); ok {
		message = object{"fid": installation}
	}
	if shown := alertOf(r.Content); shown != (alert{}) {
		message["notification"] = shown
	}
	if len(r.Content.Data) > 0 {
		message["data"] = r.Content.Data
	}
	if !r.ExpiresAt.IsZero() {
		ttl := strconv.Itoa(secondsLeft(r, maxPushTTL))
		message["android"] = object{"ttl": ttl + "s"}
		message["webpush"] = object{"headers": object{"TTL": ttl}}
		message["apns"] = object{"headers": object{"apns-expiration": strconv.FormatInt(r.ExpiresAt.Unix(), 10)}}
	}
	return encode(object{"message": message})
}

type fcmAnswer struct {
	Name  string `json:"name"`
	Error struct {
		Status  string `json:"status"`
		Details []struct {
			Type      string `json:"@type"`
			ErrorCode string `json:"errorCode"`
		} `json:"details"`
	} `json:"error"`
}

func (a fcmAnswer) code() string {
	for _, detail := range a.Error.Details {
		if detail.Type == "type.googleapis.com/google.firebase.fcm.v1.FcmError" {
			return detail.ErrorCode
		}
	}
	return a.Error.Status
}

func (f *fcm) send(ctx context.Context, r provider.Request) attempt.Observation {
	bearer, failure := f.tokens.get(ctx)
	if bearer == nil {
		return failure
	}
	request := outbound.NewPost(f.url, jsonType, fcmBody(r))
	request.Header.Set("Authorization", "Bearer "+bearer.value)
	reply := f.sender.Do(ctx, request)
	answer := decode[fcmAnswer](reply.Body)
	o := annotate(reply.Observation, strings.Trim(path.Base(answer.Name), "."), answer.code())
	if o.Status == http.StatusUnauthorized && o.Code != "THIRD_PARTY_AUTH_ERROR" {
		f.tokens.discard(bearer)
	}
	return o
}

var fcmCodes = map[string]attempt.Reading{
	"UNREGISTERED": {Refusal: attempt.InvalidContact},
	// The token belongs to another project, which may be our setting's fault and not the token's.
	"SENDER_ID_MISMATCH": {Refusal: attempt.Permanent},
	// One platform's credentials in Firebase are bad; the others still work.
	"THIRD_PARTY_AUTH_ERROR": {Refusal: attempt.Auth, Isolated: true},
}

func (*fcm) read(o attempt.Observation) attempt.Reading {
	if o.Stage == attempt.StageToken {
		return readTokenRefusal(o.Status)
	}
	reading := refine(o, fcmCodes)
	if reading.Refusal == attempt.Throttled {
		reading.Wait = fcmQuotaWait
	}
	return reading
}
