package pushtest

import (
	"encoding/base64"
	"encoding/json"
	"net/http"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/waybill/waybill/internal/push/provider"
)

func startWebhook(s *Server) {
	s.Secret = "whsec_" + base64.StdEncoding.EncodeToString(randomBytes(32))
	s.Address = "customer-7d41"
	verifier := must(webhooks.NewWebhook(s.Secret))
	decode := func(r *http.Request, body []byte) (Received, error) {
		if verifier.Verify(body, r.Header) != nil {
			return Received{}, errUnauthentic
		}
		var notification struct {
			To string
			provider.Content
		}
		var err error
		if r.Header.Get("Waybill-Message-Id") == "" {
			err = json.Unmarshal(body, &notification)
		}
		return Received{
			Address: notification.To, Content: notification.Content,
			Key: r.Header.Get("Webhook-Id"), AttemptID: r.Header.Get("Waybill-Attempt-Id"),
		}, err
	}
	s.Config.URL = s.serve(dialect{pattern: "POST /hook", decode: decode, body: textBody}) + "/hook"
	s.Config.ReceiverDeduplicates = new(false)
}
