package client

import (
	"context"
	"crypto/tls"
	"strings"
	"time"

	"google.golang.org/grpc"
)

// Option configures a Client.
type Option func(*settings)

type settings struct {
	addresses    []string
	useTLS       bool
	tls          *tls.Config
	certificates []tls.Certificate
	token        string
	tokenSource  func(context.Context) (string, error)
	tokenInClear bool
	retry        Retry
	timeout      time.Duration
	dialOptions  []grpc.DialOption
}

// WithAddresses adds instances of the same deployment. The client uses the first that answers, and moves on when it
// fails. It gives up nothing, provided that all of them share one broker.
func WithAddresses(addresses ...string) Option {
	return func(s *settings) { s.addresses = append(s.addresses, addresses...) }
}

// WithTLS encrypts the connection. A nil config trusts the system's roots. It gives up nothing, unless the config
// turns verification off. Default: no encryption.
func WithTLS(config *tls.Config) Option {
	return func(s *settings) { s.useTLS, s.tls = true, config }
}

// WithClientCertificate turns TLS on and identifies the caller by a certificate. It gives up nothing.
func WithClientCertificate(certificate tls.Certificate) Option {
	return func(s *settings) { s.useTLS, s.certificates = true, append(s.certificates, certificate) }
}

// WithToken sends a bearer token, without the white space around it, with every call. It gives up nothing: New fails
// if the token would leave this machine without TLS.
func WithToken(token string) Option {
	return func(s *settings) { s.token = strings.TrimSpace(token) }
}

// WithTokenSource is WithToken for a token that is renewed, such as a JWT. The source is asked at the start of each
// call or stream, from many goroutines, so it should cache. If it fails, the call is not sent.
func WithTokenSource(source func(context.Context) (string, error)) Option {
	return func(s *settings) { s.tokenSource = source }
}

// WithTokenInClear lets the token go to any address without TLS. It gives up the token's secrecy from whoever can
// read the network.
func WithTokenInClear() Option {
	return func(s *settings) { s.tokenInClear = true }
}

// WithTimeout limits a call, retries included, whose context has no deadline. A shorter one gives up riding out
// longer outages, and cuts more publishes short as AMBIGUOUS. Default: 30 s.
func WithTimeout(timeout time.Duration) Option {
	return func(s *settings) { s.timeout = timeout }
}

// WithRetry changes how calls are retried. Fewer attempts give up turning passing faults into CONFIRMED; the
// results stay true.
func WithRetry(retry Retry) Option {
	return func(s *settings) { s.retry = retry }
}

// WithDialOptions adds gRPC options, which override the client's own. Options that replace the credentials or the
// dialer give up the check on where a token goes, and an interceptor that alters requests or responses gives up the
// truth of results.
func WithDialOptions(options ...grpc.DialOption) Option {
	return func(s *settings) { s.dialOptions = append(s.dialOptions, options...) }
}
