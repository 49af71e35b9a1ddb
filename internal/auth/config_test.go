package auth_test

import (
	"bytes"
	"crypto/x509"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/auth/authtest"
)

func TestBeyondLoopbackNeedsTLSAndAuthenticationOrAMesh(t *testing.T) {
	files, tokens := auth.TLS{CertFile: "c", KeyFile: "k"}, []auth.Token{{}}
	for name, test := range map[string]struct {
		config  auth.Config
		missing string
	}{
		"nothing":        {auth.Config{}, "needs TLS (access.tls) and authentication"},
		"TLS alone":      {auth.Config{TLS: files}, "needs authentication"},
		"tokens alone":   {auth.Config{Tokens: tokens}, "needs TLS (access.tls);"},
		"a mere yes":     {auth.Config{Mesh: "true"}, auth.MeshStatement},
		"TLS and tokens": {auth.Config{TLS: files, Tokens: tokens}, ""},
		"TLS and OIDC":   {auth.Config{TLS: files, OIDC: []auth.OIDC{{}}}, ""},
		"mutual TLS":     {auth.Config{TLS: auth.TLS{CertFile: "c", KeyFile: "k", ClientCAFile: "ca"}}, ""},
		"a mesh":         {auth.Config{Mesh: auth.MeshStatement}, ""},
	} {
		for _, address := range []string{"127.0.0.1:1", "127.8.9.1:1", "[::1]:1", "localhost:1", "[::ffff:127.0.0.1]:1"} {
			if err := test.config.CheckListen(address); err != nil {
				t.Errorf("%s on %s: %v", name, address, err)
			}
		}
		for _, address := range []string{":1", "0.0.0.0:1", "[::]:1", "192.0.2.1:1", "waybill.example:1", "localhost.example:1"} {
			if err := test.config.CheckListen(address); (err == nil) != (test.missing == "") || err != nil && !strings.Contains(err.Error(), test.missing) {
				t.Errorf("%s on %s: %v, want %q", name, address, err, test.missing)
			}
		}
	}
}

func TestValidateNamesThePlaceOfAFault(t *testing.T) {
	secret, entry := auth.NewToken("shop", time.Now())
	caller := func(name string) func(*auth.Config) { return func(c *auth.Config) { c.Grants[0].Callers[0] = name } }
	for _, test := range []struct {
		place string
		spoil func(*auth.Config)
	}{
		{"", func(*auth.Config) {}},
		{"", caller("token:revoked")},
		{"", caller("oidc:corp:system:serviceaccount:shop:*")},
		{"mesh", func(c *auth.Config) { c.Mesh = "true" }},
		{"tls", func(c *auth.Config) { c.TLS.CertFile = "c" }},
		{"tls.client_ca_file", func(c *auth.Config) { c.TLS.ClientCAFile = "c" }},
		{"tls.require_client_cert", func(c *auth.Config) { c.TLS.RequireClientCert = true }},
		{"tokens.0.name", func(c *auth.Config) { c.Tokens[0].Name = "a:b" }},
		{"tokens.0.sha256", func(c *auth.Config) { c.Tokens[0].SHA256 = secret }},
		{"tokens.0.expires", func(c *auth.Config) { c.Tokens[0].Expires = "soon" }},
		{"tokens.1.sha256", func(c *auth.Config) { c.Tokens = append(c.Tokens, entry) }},
		{"oidc.0.audience", func(c *auth.Config) { c.OIDC[0].Audience = "" }},
		{"oidc.0.issuer", func(c *auth.Config) { c.OIDC[0].Issuer = "http://id.example" }},
		{"oidc.0.jwks_url", func(c *auth.Config) { c.OIDC[0].JWKSURL = "https://user:" + secret + "@id.example" }},
		{"grants", func(c *auth.Config) { c.Tokens, c.OIDC = nil, nil }},
		{"grants.0.callers.0", caller("shop")},
		{"grants.0.callers.0", caller("*:shop")},
		{"grants.0.callers.0", caller("oidc:*:shop")},
		{"grants.0.callers.0", caller("oidc:corp")},
		{"grants.0.callers.0", caller("group:corp:staff")},
		{"grants.0.callers.0", caller("cert:shop")},
		{"grants.0", func(c *auth.Config) { c.Grants[0].Topics = nil }},
		{"grants.0.topics.orders.0", func(c *auth.Config) { c.Grants[0].Topics["orders"][0] = "write" }},
		{"grants.0.topics.orders.>", func(c *auth.Config) { c.Grants[0].Topics["orders.>"] = []string{"admin"} }},
		{"grants.0.subscriptions.a.0", func(c *auth.Config) { c.Grants[0].Subscriptions = map[string][]string{"a": {"publish"}} }},
		{"rate_limits.0.messages_per_second", func(c *auth.Config) { c.RateLimits[0].MessagesPerSecond = math.NaN() }},
		{"rate_limits.0.burst", func(c *auth.Config) { c.RateLimits[0].Burst = -1 }},
	} {
		config := auth.Config{
			Tokens: []auth.Token{entry}, OIDC: []auth.OIDC{{Name: "corp", Issuer: "https://id.example", Audience: "waybill"}},
			Grants:     []auth.Grant{{Callers: []string{"*"}, Topics: map[string][]string{"orders": {"publish"}}}},
			RateLimits: []auth.RateLimit{{Callers: []string{"*"}, MessagesPerSecond: 1}},
		}
		test.spoil(&config)
		var places []string
		for _, fault := range config.Validate() {
			if places = append(places, strings.Join(fault.Path, ".")); strings.Contains(fault.Error(), secret) {
				t.Errorf("%s shows the secret", test.place)
			}
		}
		if got := strings.Join(places, " "); got != test.place {
			t.Errorf("faults at %q, want %q", got, test.place)
		}
	}
}

func TestCertificateFilesAsPeopleSaveThem(t *testing.T) {
	authority := authtest.NewAuthority(t)
	server, files := authority.Issue(t, "server"), authority.ServerFiles(t)
	expired := authority.Issue(t, "old", func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) })
	windows := func(text []byte) []byte {
		return append([]byte("\ufeff"), bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))...)
	}
	both := append(append([]byte("Bag Attributes\n"), server.KeyPEM...), bytes.TrimSpace(server.PEM)...)
	for _, test := range []struct {
		cert, key []byte
		want      string
	}{
		{windows(server.PEM), windows(server.KeyPEM), ""},
		{both, both, ""},
		{server.PEM, expired.KeyPEM, "does not match"},
		{expired.PEM, expired.KeyPEM, "is valid only from"},
		{server.Leaf.Raw, server.KeyPEM, "is not a PEM file"},
		{append(bytes.Clone(server.PEM), authority.PEM[:90]...), server.KeyPEM, "cut short"},
		{server.PEM, bytes.ReplaceAll(server.KeyPEM, []byte("PRIVATE"), []byte("ENCRYPTED PRIVATE")), "passphrase"},
	} {
		authtest.Replace(t, files.CertFile, test.cert)
		authtest.Replace(t, files.KeyFile, test.key)
		if err := (auth.Config{TLS: files}).CheckFiles(); (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
	if err := os.Remove(files.ClientCAFile); err != nil {
		t.Fatal(err)
	}
	if _, err := auth.New(auth.Config{TLS: files}, nil); err == nil || !strings.Contains(err.Error(), "client_ca_file") {
		t.Errorf("a missing file gave %v", err)
	}
}
