package adapters

import (
	"context"
	"crypto"
	"crypto/rsa"
	_ "crypto/sha1" // SignatureVersion 1, which is still the default of a topic
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/waybill/waybill/internal/push/outbound"
)

const (
	snsFetchTimeout = 10 * time.Second
	maxSNSKeys      = 32
)

var (
	snsHashes      = map[string]crypto.Hash{"1": crypto.SHA1, "2": crypto.SHA256}
	snsCertificate = regexp.MustCompile(`^/SimpleNotificationService-[0-9A-Za-z]{1,64}\.pem$`)
)

// snsTopic verifies what Amazon SNS posts for one topic.
type snsTopic struct {
	arn string
	// origin is the only place from which a certificate is fetched. Its TLS
	// identity is what makes the certificate Amazon's.
	origin *url.URL
	sender *outbound.Sender
	// fetches keeps callers who are not yet verified from causing many requests.
	fetches *rate.Limiter

	mu   sync.Mutex
	keys map[string]*rsa.PublicKey
}

func newSNSTopic(s *setup, sender *outbound.Sender) (*snsTopic, error) {
	if err := matches("topic_arn", s.TopicARN, `arn:[a-z-]+:sns:[a-z0-9-]+:\d{12}:[\w-]+`, "arn:aws:sns:eu-west-1:123456789012:ses-events"); err != nil {
		return nil, err
	}
	if s.ConfigurationSet == "" {
		return nil, errors.New("configuration_set is required with topic_arn: only its events carry the attempt id")
	}
	address := s.SNSURL
	if address == "" {
		address = awsOrigin("sns", strings.Split(s.TopicARN, ":")[3])
	}
	trusted, err := secureURL("sns_url", address)
	return &snsTopic{arn: s.TopicARN, origin: trusted, sender: sender, fetches: rate.NewLimiter(1, 16), keys: map[string]*rsa.PublicKey{}}, err
}

type snsMessage struct {
	Type, Message, Timestamp, Token string
	SubscribeURL, SigningCertURL    string
	SignatureVersion                string
	MessageID                       string `json:"MessageId"`
	TopicARN                        string `json:"TopicArn"`
	Subject                         *string
	Signature                       []byte
}

// signedText is each signed field's name and value, a line each, in order of name.
func (m snsMessage) signedText() string {
	lines := []string{"Message", m.Message, "MessageId", m.MessageID}
	if m.Type != "Notification" {
		lines = append(lines, "SubscribeURL", m.SubscribeURL, "Timestamp", m.Timestamp, "Token", m.Token)
	} else {
		if m.Subject != nil {
			lines = append(lines, "Subject", *m.Subject)
		}
		lines = append(lines, "Timestamp", m.Timestamp)
	}
	return strings.Join(append(lines, "TopicArn", m.TopicARN, "Type", m.Type, ""), "\n")
}

// receive returns the text of a verified notification, if the request holds
// one, and the status to answer. It confirms the topic's subscription when asked.
func (t *snsTopic) receive(r *http.Request) (notification string, status int) {
	var m snsMessage
	if body, err := io.ReadAll(r.Body); err != nil || json.Unmarshal(body, &m) != nil {
		return "", http.StatusBadRequest
	}
	ctx, cancel := context.WithTimeout(r.Context(), snsFetchTimeout)
	defer cancel()
	if status := t.verify(ctx, m); status != http.StatusOK {
		return "", status
	}
	switch m.Type {
	case "Notification":
		return m.Message, http.StatusOK
	case "SubscriptionConfirmation":
		return "", t.confirm(ctx, m.SubscribeURL)
	default:
		return "", http.StatusOK
	}
}

func (t *snsTopic) verify(ctx context.Context, m snsMessage) int {
	hash, known := snsHashes[m.SignatureVersion]
	certificate := t.trusted(m.SigningCertURL)
	// Amazon signs for anybody's topic, so the signature alone proves little.
	if !known || m.TopicARN != t.arn || certificate == nil || !snsCertificate.MatchString(certificate.RequestURI()) {
		return http.StatusForbidden
	}
	key := t.key(ctx, certificate)
	if key == nil {
		return http.StatusServiceUnavailable
	}
	digest := hash.New()
	_, _ = io.WriteString(digest, m.signedText())
	if rsa.VerifyPKCS1v15(key, hash, digest.Sum(nil), m.Signature) != nil {
		return http.StatusForbidden
	}
	return http.StatusOK
}

func (t *snsTopic) confirm(ctx context.Context, subscribeURL string) int {
	target := t.trusted(subscribeURL)
	switch {
	case target == nil:
		return http.StatusForbidden
	case t.sender.Do(ctx, outbound.NewGet(target)).Observation.Status != http.StatusOK:
		return http.StatusServiceUnavailable
	default:
		return http.StatusOK
	}
}

// trusted returns nil for a URL outside the origin of SNS.
func (t *snsTopic) trusted(raw string) *url.URL {
	u, err := webURL("", raw)
	if err != nil || origin(u) != origin(t.origin) {
		return nil
	}
	return u
}

// key returns nil if the certificate cannot be had now.
func (t *snsTopic) key(ctx context.Context, certificate *url.URL) *rsa.PublicKey {
	t.mu.Lock()
	key := t.keys[certificate.Path]
	t.mu.Unlock()
	if key != nil || !t.fetches.Allow() {
		return key
	}
	reply := t.sender.Do(ctx, outbound.NewGet(certificate))
	if key = rsaKeyOf(reply.Body); key == nil || reply.Observation.Status != http.StatusOK {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.keys) >= maxSNSKeys {
		clear(t.keys)
	}
	t.keys[certificate.Path] = key
	return key
}

func rsaKeyOf(certificatePEM []byte) *rsa.PublicKey {
	block, _ := pem.Decode(certificatePEM)
	if block == nil {
		return nil
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil
	}
	key, _ := certificate.PublicKey.(*rsa.PublicKey)
	return key
}
