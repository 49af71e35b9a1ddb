package pushtest

import (
	"net/http"

	"github.com/waybill/waybill/internal/push/attempt"
)

// EnableCallbacks changes the Config of an SES or Twilio server so that the
// provider is reconcilable, with its handler at the given URL.
func (s *Server) EnableCallbacks(url string) {
	s.tb.Helper()
	switch s.Config.Type {
	case "twilio":
		s.Config.CallbackURL, s.callback = url, s.twilioCallback
	case "ses":
		topic := s.EnableSNS()
		s.callback = func(message Received, fate attempt.Fate) (*http.Request, error) {
			return topic.Request(url, topic.Sign(topic.Notification(SESEvent(message.AttemptID, sesEvents[fate]))))
		}
	default:
		s.tb.Fatalf("pushtest: type %s makes no callbacks", s.Config.Type)
	}
}

// Callback returns the signed request with which the provider would report the
// fate of a message. Send it with any client, or hand it to the handler.
func (s *Server) Callback(message Received, fate attempt.Fate) *http.Request {
	s.tb.Helper()
	request, err := s.callback(message, fate)
	if err != nil {
		s.tb.Fatal(err)
	}
	return request
}
