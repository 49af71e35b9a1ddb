package pushtest

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/golang-jwt/jwt/v5"

	"github.com/waybill/waybill/internal/push/provider"
)

const (
	fcmProject = "shop-12345"
	fcmAccount = "sender@shop-12345.iam.example"
)

func startFCM(s *Server) {
	prefix := "access." + rand.Text()
	tokenURL := s.listen(issueAccessTokens(prefix), false) + "/token"
	s.Address = "device:" + rand.Text()
	s.Secret = string(must(json.Marshal(object{
		"type": "service_account", "project_id": fcmProject, "client_email": fcmAccount,
		"private_key_id": "key1", "private_key": privatePEM(rsaKey()), "token_uri": tokenURL,
	})))
	s.Config.URL = s.serve(dialect{
		pattern: "POST /v1/projects/" + fcmProject + "/messages:send",
		decode: func(r *http.Request, body []byte) (Received, error) {
			if !strings.HasPrefix(r.Header.Get("Authorization"), "Bearer "+prefix) {
				return Received{}, errUnauthentic
			}
			return decodeFCM(body)
		},
		replies: map[Answer]reply{
			Throttle: {429, "QUOTA_EXCEEDED"}, Unavailable: {503, "UNAVAILABLE"}, Refuse: {400, "INVALID_ARGUMENT"},
			UnknownContact: {404, "UNREGISTERED"}, FailAfterAccepting: {500, "INTERNAL"},
		},
		body: fcmBody,
	})
}

// issueAccessTokens is Google's token endpoint. Every token is new, and starts with the prefix.
func issueAccessTokens(prefix string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		claims := jwt.MapClaims{}
		_, err := jwt.ParseWithClaims(r.PostFormValue("assertion"), claims, func(*jwt.Token) (any, error) { return &rsaKey().PublicKey, nil },
			jwt.WithValidMethods([]string{"RS256"}), jwt.WithIssuer(fcmAccount), jwt.WithAudience("https://"+r.Host+"/token"), jwt.WithExpirationRequired())
		answer := object{"access_token": prefix + rand.Text(), "token_type": "Bearer", "expires_in": 3599}
		if err != nil || r.PostFormValue("grant_type") != "urn:ietf:params:oauth:grant-type:jwt-bearer" ||
			claims["scope"] != "https://www.googleapis.com/auth/firebase.messaging" {
			w.WriteHeader(http.StatusBadRequest)
			answer = object{"error": "invalid_grant"}
		}
		_ = json.NewEncoder(w).Encode(answer)
	}
}

func decodeFCM(body []byte) (Received, error) {
	var call struct {
		Message struct {
			Token, FID   string
			Notification provider.Content
			Data         map[string]string
		}
	}
	err := json.Unmarshal(body, &call)
	m := call.Message
	if err != nil || (m.Token == "") == (m.FID == "") {
		return Received{}, errMalformed
	}
	message := Received{Address: m.Token, Content: provider.Content{Title: m.Notification.Title, Body: m.Notification.Body, Data: m.Data}}
	if m.FID != "" {
		message.Address = "fid:" + m.FID
	}
	return message, nil
}

func fcmBody(_ http.Header, r reply, text string) object {
	if r.status == http.StatusOK {
		return object{"name": "projects/" + fcmProject + "/messages/0:1500415314455276%" + randomHex(8)}
	}
	failure := object{"code": r.status, "message": text, "status": strings.ToUpper(strings.ReplaceAll(http.StatusText(r.status), " ", "_"))}
	if r.code != "" {
		failure["details"] = []object{{"@type": "type.googleapis.com/google.firebase.fcm.v1.FcmError", "errorCode": r.code}}
	}
	return object{"error": failure}
}
