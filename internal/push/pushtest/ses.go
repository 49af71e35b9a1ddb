package pushtest

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

const (
	sesRegion    = "eu-west-1"
	sesAccessKey = "TESTACCESSKEY"
)

func startSES(s *Server) {
	s.Secret, s.Address = rand.Text(), mailTo
	s.Config.Region, s.Config.AccessKeyID, s.Config.From = sesRegion, sesAccessKey, mailFrom
	s.Config.URL = s.serve(dialect{
		pattern: "POST /v2/email/outbound-emails",
		decode:  s.decodeSES,
		replies: map[Answer]reply{
			Throttle: {429, "TooManyRequestsException"}, Refuse: {400, "MessageRejected"}, UnknownContact: {400, "MessageRejected"},
			Unauthorized: {403, "InvalidSignatureException"}, Unavailable: {503, "ServiceUnavailable"}, FailAfterAccepting: {500, "InternalFailure"},
		},
		body: func(h http.Header, r reply, text string) object {
			if r.status == http.StatusOK {
				return object{"MessageId": "0102-" + rand.Text()}
			}
			h.Set("X-Amzn-ErrorType", r.code+":http://ses.example/errors/")
			return object{"message": text}
		},
	})
}

func (s *Server) decodeSES(r *http.Request, body []byte) (Received, error) {
	if !s.signedV4(r, body) {
		return Received{}, errUnauthentic
	}
	var call struct {
		FromEmailAddress, ConfigurationSetName string
		Destination                            struct{ ToAddresses []string }
		Content                                struct{ Raw struct{ Data []byte } }
		EmailTags                              []struct{ Name, Value string }
	}
	if json.Unmarshal(body, &call) != nil || call.FromEmailAddress == "" || len(call.Destination.ToAddresses) != 1 {
		return Received{}, errMalformed
	}
	message, err := decodeMail(call.Destination.ToAddresses[0], call.Content.Raw.Data)
	// SES replaces the Message-ID, and events bring tags back only through a configuration set.
	message.Key, message.AttemptID = "", ""
	for _, tag := range call.EmailTags {
		if tag.Name == sesTag && call.ConfigurationSetName != "" {
			message.AttemptID = tag.Value
		}
	}
	return message, err
}

// signedV4 recomputes the request's AWS Signature Version 4.
func (s *Server) signedV4(r *http.Request, body []byte) bool {
	authorization, stamp := r.Header.Get("Authorization"), r.Header.Get("X-Amz-Date")
	_, rest, _ := strings.Cut(authorization, "SignedHeaders=")
	names, _, _ := strings.Cut(rest, ",")
	if !strings.Contains(names, "host") || !strings.Contains(names, "x-amz-date") {
		return false
	}
	var headers string
	for name := range strings.SplitSeq(names, ";") {
		value := r.Header.Get(name)
		if name == "host" {
			value = r.Host
		}
		headers += name + ":" + value + "\n"
	}
	canonical := fmt.Sprintf("%s\n%s\n\n%s\n%s\n%x", r.Method, r.URL.Path, headers, names, sha256.Sum256(body))
	day, _, _ := strings.Cut(stamp, "T")
	scope := day + "/" + sesRegion + "/ses/aws4_request"
	toSign := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", stamp, scope, sha256.Sum256([]byte(canonical)))
	signature := []byte("AWS4" + s.Secret)
	for _, text := range append(strings.Split(scope, "/"), toSign) {
		mac := hmac.New(sha256.New, signature)
		mac.Write([]byte(text))
		signature = mac.Sum(nil)
	}
	return authorization == fmt.Sprintf("AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%x", sesAccessKey, scope, names, signature)
}
