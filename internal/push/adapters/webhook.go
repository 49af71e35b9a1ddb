package adapters

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"golang.org/x/net/http/httpguts"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/outbound"
	"github.com/waybill/waybill/internal/push/provider"
)

const (
	maxWebhookContent = 1 << 20
	maxWebhookAddress = 1024
)

// webhook posts to one URL, signed as Standard Webhooks lays down.
type webhook struct {
	overHTTP
	url          *url.URL
	signers      []*webhooks.Webhook
	deduplicates bool
}

func newWebhook(s *setup) (protocol, error) {
	target, err := webURL("url", s.URL)
	if err != nil {
		return nil, err
	}
	current, err := s.secret()
	if err != nil {
		return nil, err
	}
	previous, err := s.optionalSecret("previous_secret", s.PreviousSecretEnv, s.PreviousSecretFile)
	if err != nil {
		return nil, err
	}
	w := &webhook{overHTTP: s.overHTTP1(), url: target, deduplicates: *s.ReceiverDeduplicates}
	if err := w.addSigner("secret", current); err != nil || previous == "" {
		return w, err
	}
	return w, w.addSigner("previous secret", previous)
}

func (w *webhook) addSigner(name, secret string) error {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if err != nil || len(key) == 0 {
		return fmt.Errorf("the %s is not whsec_ followed by base64; make one with: echo whsec_$(openssl rand -base64 32)", name)
	}
	signer, err := webhooks.NewWebhookRaw(key)
	w.signers = append(w.signers, signer)
	return err
}

func (w *webhook) declare() provider.Capabilities {
	return provider.Capabilities{ReceiverDeduplicates: w.deduplicates, CarriesMessages: true, MaxContent: maxWebhookContent}
}

// CheckContact takes any short text: the address only tells the receiver whom a notification is for.
func (*webhook) CheckContact(address string) error {
	if len(address) > maxWebhookAddress || !utf8.ValidString(address) {
		return fmt.Errorf("a webhook's contact point is UTF-8 text of at most %d bytes", maxWebhookAddress)
	}
	return nil
}

func (*webhook) measure(c provider.Content) (int, error) {
	if c.HTML == "" && checkAlert(c) != nil {
		return 0, errEmptyContent
	}
	return len(encode(c)), nil
}

func (w *webhook) send(ctx context.Context, r provider.Request) attempt.Observation {
	request, body := w.post(r)
	now := time.Now()
	signatures := make([]string, len(w.signers))
	for i, signer := range w.signers {
		var err error
		if signatures[i], err = signer.Sign(r.Key, now, body); err != nil {
			return attempt.Unsent(attempt.CauseCredentials, now)
		}
	}
	request.Header.Set("Webhook-Id", r.Key)
	request.Header.Set("Webhook-Timestamp", strconv.FormatInt(now.Unix(), 10))
	request.Header.Set("Webhook-Signature", strings.Join(signatures, " "))
	request.Header.Set("Waybill-Attempt-Id", r.AttemptID)
	for name, value := range map[string]string{"Traceparent": r.TraceParent, "Tracestate": r.TraceState} {
		if value != "" && httpguts.ValidHeaderFieldValue(value) {
			request.Header.Set(name, value)
		}
	}
	return w.sender.Do(ctx, request).Observation
}

func (w *webhook) post(r provider.Request) (*http.Request, []byte) {
	m := r.Message
	if m == nil {
		body := encode(struct {
			Type string `json:"type"`
			To   string `json:"to,omitempty"`
			provider.Content
		}{"notification", r.Address, r.Content})
		return outbound.NewPost(w.url, jsonType, body), body
	}
	contentType := m.ContentType
	if contentType == "" || !httpguts.ValidHeaderFieldValue(contentType) {
		contentType = "application/octet-stream"
	}
	request := outbound.NewPost(w.url, contentType, m.Data)
	request.Header.Set("Waybill-Topic", url.PathEscape(m.Topic))
	request.Header.Set("Waybill-Message-Id", url.PathEscape(m.ID))
	if len(m.Attributes) > 0 {
		attributes := make(url.Values, len(m.Attributes))
		for name, value := range m.Attributes {
			attributes.Set(name, value)
		}
		request.Header.Set("Waybill-Attributes", attributes.Encode())
	}
	return request, m.Data
}

func (*webhook) read(o attempt.Observation) attempt.Reading {
	reading := readStatus(o.Status)
	switch {
	case o.Status == http.StatusGone:
		return attempt.Reading{Refusal: attempt.InvalidContact}
	case o.Status/100 == 4 && reading.Refusal == attempt.Permanent:
		// Receivers answer 4xx during bad deployments too, so Standard Webhooks retries them.
		return attempt.Reading{Refusal: attempt.Transient, Isolated: true}
	default:
		return reading
	}
}
