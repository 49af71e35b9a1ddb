package auth

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/publish"
)

// tlsFiles has the last good content of the TLS files. It polls them, which also follows swapped symbolic links.
type tlsFiles struct {
	config    TLS
	logger    *slog.Logger
	pair      atomic.Pointer[tls.Certificate]
	clientCAs atomic.Pointer[authorities]
	// lastFault keeps a lasting fault from being logged every second.
	lastFault string
}

func loadTLSFiles(config TLS, logger *slog.Logger) (*tlsFiles, error) {
	f := &tlsFiles{config: config, logger: logger}
	return f, errors.Join(f.loadPair(), f.loadClientCAs())
}

func (f *tlsFiles) reload() {
	fault := ""
	if err := errors.Join(f.loadPair(), f.loadClientCAs()); err != nil {
		if fault = err.Error(); fault != f.lastFault {
			f.logger.Error("the TLS files cannot be used; their last good content stays in use", "error", fault)
		}
	}
	f.lastFault = fault
}

func (f *tlsFiles) loadPair() error {
	pair, err := readPair(f.config.CertFile, f.config.KeyFile)
	if err != nil {
		return fmt.Errorf("access.tls.cert_file and key_file: %w", err)
	}
	if old := f.pair.Swap(pair); old != nil && !slices.EqualFunc(old.Certificate, pair.Certificate, bytes.Equal) {
		f.logger.Info("loaded a new TLS certificate", "expires", pair.Leaf.NotAfter)
	}
	return nil
}

func readPair(certFile, keyFile string) (*tls.Certificate, error) {
	cert, _, certErr := readPEM(certFile)
	key, _, keyErr := readPEM(keyFile)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return nil, err
	}
	if bytes.Contains(key, []byte("ENCRYPTED PRIVATE KEY-")) || bytes.Contains(key, []byte("4,ENCRYPTED")) {
		return nil, fmt.Errorf("%s is protected by a passphrase; give the key without one", keyFile)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, err
	}
	if now, leaf := time.Now(), pair.Leaf; now.Before(leaf.NotBefore) || now.After(leaf.NotAfter) {
		return nil, fmt.Errorf("%s is valid only from %s to %s", certFile, leaf.NotBefore.Format(time.RFC3339), leaf.NotAfter.Format(time.RFC3339))
	}
	return &pair, nil
}

func (f *tlsFiles) loadClientCAs() error {
	if f.config.ClientCAFile == "" {
		return nil
	}
	read, err := readAuthorities(f.config.ClientCAFile)
	if err != nil {
		return fmt.Errorf("access.tls.client_ca_file: %w", err)
	}
	if old := f.clientCAs.Swap(read); old != nil && !old.pool.Equal(read.pool) {
		f.logger.Info("loaded new client authorities", "count", len(read.ids))
	}
	return nil
}

// GRPCTLS returns nil if there is no TLS.
func (g *Guard) GRPCTLS() *tls.Config {
	if g.config.TLS.RequireClientCert {
		return g.serverTLS(tls.RequireAndVerifyClientCert, "h2")
	}
	return g.serverTLS(tls.VerifyClientCertIfGiven, "h2")
}

// HTTPTLS returns nil if there is no TLS. Health probes have no certificate, so it is Protect that requires one.
func (g *Guard) HTTPTLS() *tls.Config { return g.serverTLS(tls.VerifyClientCertIfGiven, "http/1.1") }

// UsesClientCertificates reports whether a connection can carry an identity.
func (g *Guard) UsesClientCertificates() bool { return g.config.TLS.ClientCAFile != "" }

func (g *Guard) serverTLS(clientAuth tls.ClientAuthType, protocol string) *tls.Config {
	if g.files == nil {
		return nil
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		current := &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{protocol}, Certificates: []tls.Certificate{*g.files.pair.Load()}}
		if clientCAs := g.files.clientCAs.Load(); clientCAs != nil {
			current.ClientAuth, current.ClientCAs = clientAuth, clientCAs.pool
		}
		return current, nil
	}}
}

// identify takes the chains that a handshake verified. The identity ends with them, however long the connection lives.
func (f *tlsFiles) identify(chains [][]*x509.Certificate) (id identity, err error) {
	name := certificateName(chains[0][0])
	if name == "" {
		return id, problem.Unauthenticated.Errorf("the client certificate has no URI, plain common name or DNS name")
	}
	var roots []authorityID
	for _, chain := range chains {
		var expires time.Time
		for _, certificate := range chain {
			expires = publish.Earliest(expires, certificate.NotAfter)
		}
		if roots = append(roots, idOf(chain[len(chain)-1])); expires.After(id.expires) {
			id.expires = expires
		}
	}
	id.name, id.trusted = certSource+name, func() bool {
		current := f.clientCAs.Load().ids
		return slices.ContainsFunc(roots, func(root authorityID) bool { return current[root] })
	}
	return id, nil
}

// certificateName passes over a common name that could pose as a URI, since authorities check those less.
func certificateName(leaf *x509.Certificate) string {
	switch common := leaf.Subject.CommonName; {
	case len(leaf.URIs) > 0:
		return leaf.URIs[0].String()
	case common != "" && !strings.Contains(common, ":"):
		return common
	case len(leaf.DNSNames) > 0:
		return leaf.DNSNames[0]
	}
	return ""
}
