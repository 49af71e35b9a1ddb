package adapters

import (
	"cmp"
	"context"
	"crypto/rsa"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/net/http/httpguts"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/outbound"
)

// serviceAccount trades a Google key file for access tokens (RFC 7523). It does
// not use x/oauth2, whose token source can be neither canceled nor told that a token was refused.
type serviceAccount struct {
	ProjectID    string `json:"project_id"`
	ClientEmail  string `json:"client_email"`
	PrivateKey   string `json:"private_key"`
	PrivateKeyID string `json:"private_key_id"`
	TokenURI     string `json:"token_uri"`

	key      *rsa.PrivateKey
	tokenURL *url.URL
	sender   *outbound.Sender
}

func parseServiceAccount(secret string, sender *outbound.Sender) (*serviceAccount, error) {
	a := decode[serviceAccount]([]byte(secret))
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(a.PrivateKey))
	if err != nil || a.ClientEmail == "" {
		return nil, errors.New("the secret is not a service account's JSON key, with client_email and private_key")
	}
	a.key, a.sender = key, sender
	a.TokenURI = cmp.Or(a.TokenURI, "https://oauth2.googleapis.com/token")
	a.tokenURL, err = secureURL("token_uri of the service account", a.TokenURI)
	return &a, err
}

func (a *serviceAccount) issue(ctx context.Context) (*token, attempt.Observation) {
	now := time.Now()
	unsigned := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{
		"iss": a.ClientEmail, "aud": a.TokenURI, "scope": "https://www.googleapis.com/auth/firebase.messaging",
		"iat": now.Unix(), "exp": now.Add(time.Hour).Unix(),
	})
	unsigned.Header["kid"] = a.PrivateKeyID
	assertion, err := unsigned.SignedString(a.key)
	if err != nil {
		return nil, attempt.Unsent(attempt.CauseCredentials, now)
	}
	form := url.Values{"grant_type": {"urn:ietf:params:oauth:grant-type:jwt-bearer"}, "assertion": {assertion}}
	reply := a.sender.Do(ctx, outbound.NewPost(a.tokenURL, formType, []byte(form.Encode())))
	answer := decode[struct {
		AccessToken string `json:"access_token"`
		ExpiresIn   int32  `json:"expires_in"`
		Error       string `json:"error"`
	}](reply.Body)
	if reply.Observation.Status == http.StatusOK && answer.AccessToken != "" && httpguts.ValidHeaderFieldValue(answer.AccessToken) {
		life := time.Duration(answer.ExpiresIn) * time.Second
		return &token{answer.AccessToken, now.Add(life - life/10)}, attempt.Observation{}
	}
	// Whatever became of this request, the message has not left.
	o := annotate(reply.Observation, "", answer.Error)
	o.Transmission, o.Stage, o.Cause = attempt.NotSent, attempt.StageToken, cmp.Or(o.Cause, attempt.CauseRefused)
	return nil, o
}

func readTokenRefusal(status int) attempt.Reading {
	reading := readStatus(status)
	if reading.Refusal == attempt.Permanent {
		reading.Refusal = attempt.Auth
	}
	return reading
}
