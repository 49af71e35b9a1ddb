// Package authtest has a certificate authority and an OIDC issuer for tests.
package authtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/waybill/waybill/internal/auth"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newKey(t testing.TB) *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	return key
}

// Certificate is a certificate with its key.
type Certificate struct {
	tls.Certificate
	PEM, KeyPEM []byte
}

// NewAuthority returns a self-signed authority.
func NewAuthority(t testing.TB) *Certificate {
	return (*Certificate)(nil).Issue(t, "authority "+rand.Text(), func(c *x509.Certificate) {
		c.IsCA, c.BasicConstraintsValid, c.KeyUsage = true, true, x509.KeyUsageCertSign
	})
}

// Issue signs a certificate that suits both a client and a server on 127.0.0.1.
func (authority *Certificate) Issue(t testing.TB, commonName string, adjust ...func(*x509.Certificate)) *Certificate {
	key := newKey(t)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: commonName}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	for _, change := range adjust {
		change(template)
	}
	parent, signer := template, any(key)
	if authority != nil {
		parent, signer = authority.Leaf, authority.PrivateKey
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	issued := &Certificate{PEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), KeyPEM: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})}
	issued.Certificate, err = tls.X509KeyPair(issued.PEM, issued.KeyPEM)
	check(t, err)
	return issued
}

// ServerFiles writes the files of a server that this authority vouches for, and that trusts its clients.
func (authority *Certificate) ServerFiles(t testing.TB) auth.TLS {
	dir, server := t.TempDir(), authority.Issue(t, "server")
	files := auth.TLS{CertFile: filepath.Join(dir, "server.pem"), KeyFile: filepath.Join(dir, "server.key"), ClientCAFile: filepath.Join(dir, "ca.pem")}
	Replace(t, files.CertFile, server.PEM)
	Replace(t, files.KeyFile, server.KeyPEM)
	Replace(t, files.ClientCAFile, authority.PEM)
	return files
}

// ClientTLS trusts this authority, and presents a certificate, if it is not nil, whoever signed it.
func (authority *Certificate) ClientTLS(own *Certificate) *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(authority.Leaf)
	if own != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own.Certificate, nil }
	}
	return config
}

// Replace writes a file in one step.
func Replace(t testing.TB, path string, content []byte) {
	check(t, os.WriteFile(path+".new", content, 0o600))
	check(t, os.Rename(path+".new", path))
}
