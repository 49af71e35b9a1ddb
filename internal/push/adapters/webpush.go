package adapters

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/outbound"
	"github.com/waybill/waybill/internal/push/provider"
)

const (
	maxPushTTL = 28 * 24 * time.Hour
	// RFC 8292 allows a token 24 hours; half leaves room for a wrong clock.
	vapidLifetime = 12 * time.Hour
	maxVAPIDCache = 256
)

// webPush sends encrypted messages to browsers' push services (RFC 8030, 8291 and 8292).
type webPush struct {
	overHTTP
	override  *url.URL // nil without url
	subject   string
	key       *ecdsa.PrivateKey
	publicKey string

	mu     sync.Mutex
	tokens map[string]*tokenCache // by origin
}

func newWebPush(s *setup) (protocol, error) {
	if err := matches("subject", s.Subject, `mailto:\S+@\S+|https://\S+`, "mailto:ops@example.com"); err != nil {
		return nil, err
	}
	secret, err := s.secret()
	if err != nil {
		return nil, err
	}
	w := &webPush{overHTTP: s.overHTTP2(), subject: s.Subject, key: parseP256Key(secret), tokens: map[string]*tokenCache{}}
	if w.key == nil {
		return nil, errors.New("the secret is not a VAPID private key: 32 bytes in base64url, or a P-256 key in PEM")
	}
	public, err := w.key.PublicKey.Bytes()
	w.publicKey = base64.RawURLEncoding.EncodeToString(public)
	if err == nil && s.URL != "" {
		w.override, err = secureURL("url", s.URL)
	}
	return w, err
}

// parseP256Key returns nil unless the text is a private key in PEM or a bare scalar.
func parseP256Key(text string) *ecdsa.PrivateKey {
	key, err := jwt.ParseECPrivateKeyFromPEM([]byte(text))
	if err != nil {
		key, err = ecdsa.ParseRawPrivateKey(elliptic.P256(), decodeKey(text))
	}
	if err != nil || key.Curve != elliptic.P256() {
		return nil
	}
	return key
}

func (*webPush) declare() provider.Capabilities {
	return provider.Capabilities{MaxContent: maxPushPlaintext}
}

func (*webPush) CheckContact(address string) error {
	_, err := parseSubscription(address)
	return err
}

func (*webPush) Destination(address string) string {
	s, err := parseSubscription(address)
	if err != nil {
		return ""
	}
	return strings.ToLower(s.endpoint.Host)
}

func webPushPayload(c provider.Content) []byte {
	c.HTML = ""
	return encode(c)
}

func (*webPush) measure(c provider.Content) (int, error) {
	return len(webPushPayload(c)), checkAlert(c)
}

func (w *webPush) send(ctx context.Context, r provider.Request) attempt.Observation {
	s, _ := parseSubscription(r.Address)
	if w.override != nil {
		s.endpoint.Scheme, s.endpoint.Host = w.override.Scheme, w.override.Host
	}
	body, err := s.encrypt(webPushPayload(r.Content))
	if err != nil {
		return attempt.Unsent(attempt.CauseCredentials, time.Now())
	}
	vapid, failure := w.tokensFor(strings.TrimSuffix(strings.ToLower(origin(s.endpoint)), ":443")).get(ctx)
	if vapid == nil {
		return failure
	}
	request := outbound.NewPost(s.endpoint, "application/octet-stream", body)
	request.Header.Set("Authorization", "vapid t="+vapid.value+", k="+w.publicKey)
	request.Header.Set("Content-Encoding", "aes128gcm")
	request.Header.Set("TTL", strconv.Itoa(secondsLeft(r, maxPushTTL)))
	// The reply's Location is not kept as a reference, because it can hold the subscription's own token.
	return w.sender.Do(ctx, request).Observation
}

func (w *webPush) tokensFor(audience string) *tokenCache {
	w.mu.Lock()
	defer w.mu.Unlock()
	if cache := w.tokens[audience]; cache != nil {
		return cache
	}
	if len(w.tokens) >= maxVAPIDCache {
		clear(w.tokens)
	}
	w.tokens[audience] = newTokenCache(func(context.Context) (*token, attempt.Observation) {
		claims := jwt.MapClaims{"aud": audience, "sub": w.subject, "exp": time.Now().Add(vapidLifetime).Unix()}
		value, err := jwt.NewWithClaims(jwt.SigningMethodES256, claims).SignedString(w.key)
		return signed(value, err, vapidLifetime/2)
	})
	return w.tokens[audience]
}

func (*webPush) read(o attempt.Observation) attempt.Reading {
	switch o.Status {
	case http.StatusNotFound, http.StatusGone:
		return attempt.Reading{Refusal: attempt.InvalidContact}
	case http.StatusNotAcceptable: // how Microsoft's service throttles
		return attempt.Reading{Refusal: attempt.Throttled}
	case http.StatusUnauthorized, http.StatusForbidden: // also when one subscription was made for another key
		return attempt.Reading{Refusal: attempt.Auth, Isolated: true}
	default:
		return readStatus(o.Status)
	}
}
