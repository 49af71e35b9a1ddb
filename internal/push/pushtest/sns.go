package pushtest

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/waybill/waybill/internal/push/attempt"
)

const (
	sesTag      = "waybill-attempt"
	snsCertPath = "/SimpleNotificationService-0123abcd.pem"
)

var sesEvents = map[attempt.Fate]object{
	attempt.FateAccepted:       {"eventType": "Send"},
	attempt.FateBounced:        {"eventType": "Bounce", "bounce": object{"bounceType": "Transient", "bounceSubType": "MailboxFull"}},
	attempt.FateInvalidContact: {"eventType": "Bounce", "bounce": object{"bounceType": "Permanent", "bounceSubType": "General"}},
}

// SESEvent returns the JSON of an SES event with the given fields, about an attempt.
func SESEvent(attemptID string, fields map[string]any) string {
	event := object{"mail": object{"messageId": "0102-event", "destination": []string{mailTo}, "tags": object{sesTag: []string{attemptID}}}}
	maps.Copy(event, fields)
	return string(must(json.Marshal(event)))
}

// Topic stands in for the Amazon SNS topic that carries SES events.
type Topic struct {
	// CertificateFetches and Confirmations count the requests that SNS has had.
	CertificateFetches, Confirmations atomic.Int32

	arn, url string
}

// EnableSNS starts the topic of an SES server, and adds it to Config.
func (s *Server) EnableSNS() *Topic {
	topic := &Topic{arn: "arn:aws:sns:" + sesRegion + ":123456789012:ses-events"}
	signing := selfSigned(rsaKey()).pem
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+snsCertPath, func(w http.ResponseWriter, _ *http.Request) {
		topic.CertificateFetches.Add(1)
		_, _ = w.Write(signing)
	})
	mux.HandleFunc("GET /{$}", func(http.ResponseWriter, *http.Request) { topic.Confirmations.Add(1) })
	topic.url = s.listen(mux, false)
	s.Config.ConfigurationSet, s.Config.TopicARN, s.Config.SNSURL = "events", topic.arn, topic.url
	return topic
}

// Notification returns the fields of an unsigned notification.
func (t *Topic) Notification(message string) map[string]string {
	return map[string]string{
		"Type": "Notification", "Message": message, "MessageId": rand.Text(), "TopicArn": t.arn,
		"Timestamp": time.Now().UTC().Format(time.RFC3339), "SignatureVersion": "2", "SigningCertURL": t.url + snsCertPath,
	}
}

// Confirmation returns the fields of an unsigned request to confirm the subscription.
func (t *Topic) Confirmation() map[string]string {
	fields := t.Notification("Visit the SubscribeURL to confirm.")
	fields["Type"], fields["Token"] = "SubscriptionConfirmation", rand.Text()
	fields["SubscribeURL"] = t.url + "/?Action=ConfirmSubscription&Token=" + fields["Token"]
	return fields
}

// Sign adds the signature to the fields and returns them.
func (*Topic) Sign(fields map[string]string) map[string]string {
	hash := crypto.SHA256
	if fields["SignatureVersion"] == "1" {
		hash = crypto.SHA1
	}
	digest := hash.New()
	for _, name := range []string{"Message", "MessageId", "Subject", "SubscribeURL", "Timestamp", "Token", "TopicArn", "Type"} {
		if value, ok := fields[name]; ok {
			digest.Write([]byte(name + "\n" + value + "\n"))
		}
	}
	fields["Signature"] = base64.StdEncoding.EncodeToString(must(rsa.SignPKCS1v15(nil, rsaKey(), hash, digest.Sum(nil))))
	return fields
}

// Request returns the POST that delivers the fields to a subscriber.
func (*Topic) Request(url string, fields map[string]string) (*http.Request, error) {
	request, err := http.NewRequest(http.MethodPost, url, bytes.NewReader(must(json.Marshal(fields))))
	if err == nil {
		request.Header.Set("Content-Type", "text/plain; charset=UTF-8")
	}
	return request, err
}
