package authtest

import (
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/waybill/waybill/internal/auth"
)

// Issuer is an OIDC issuer on a loopback port, with one signing key at a time.
type Issuer struct {
	// Config makes a server accept its tokens.
	Config auth.OIDC
	// Down makes it answer with an error.
	Down atomic.Bool
	// Fetches counts the requests for its keys.
	Fetches atomic.Int64

	t   testing.TB
	key atomic.Pointer[jose.JSONWebKey]
}

// NewIssuer starts an issuer that ends with the test.
func NewIssuer(t testing.TB, name string) *Issuer {
	i := &Issuer{t: t}
	i.Rotate()
	web := httptest.NewTLSServer(http.HandlerFunc(i.serve))
	t.Cleanup(web.Close)
	i.Config = auth.OIDC{Name: name, Issuer: web.URL, Audience: "waybill", GroupsClaim: "groups", CAFile: filepath.Join(t.TempDir(), "ca.pem")}
	Replace(t, i.Config.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}))
	return i
}

func (i *Issuer) serve(w http.ResponseWriter, r *http.Request) {
	switch self := "https://" + r.Host; {
	case i.Down.Load():
		http.Error(w, "down", http.StatusServiceUnavailable)
	case r.URL.Path == "/.well-known/openid-configuration":
		_ = json.NewEncoder(w).Encode(map[string]string{"issuer": self, "jwks_uri": self + "/keys"})
	default:
		i.Fetches.Add(1)
		_ = json.NewEncoder(w).Encode(map[string][]any{"keys": {map[string]string{"kty": "of-the-future"}, i.key.Load().Public()}})
	}
}

// Rotate replaces the signing key, and withdraws the old one.
func (i *Issuer) Rotate() {
	i.key.Store(&jose.JSONWebKey{Key: newKey(i.t), KeyID: rand.Text(), Algorithm: string(jose.ES256), Use: "sig"})
}

// Token is good for an hour, unless the changes say otherwise. A nil value removes a claim.
func (i *Issuer) Token(subject string, changes map[string]any) string {
	claims := map[string]any{"iss": i.Config.Issuer, "aud": "waybill", "sub": subject, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: i.key.Load()}, nil)
	check(i.t, err)
	token, err := jwt.Signed(signer).Claims(claims).Serialize()
	check(i.t, err)
	return token
}
