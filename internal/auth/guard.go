// Package auth finds out who a caller is, what they may do and how fast.
package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/waybill/waybill/internal/problem"
)

const (
	// MaxTokenBytes bounds a bearer token.
	MaxTokenBytes = 32 << 10
	// cachedCredentials is how many verified JWTs are remembered, and how many connections' certificates.
	cachedCredentials = 4096
)

// Guard authenticates callers.
type Guard struct {
	config Config
	// everyone is set if callers are not authenticated.
	everyone *Caller
	// permissions has those of each of config.Grants.
	permissions [][]permission
	allowances  []*allowance
	tokens      map[tokenHash]*Caller
	issuers     map[string]*issuer
	files       *tlsFiles

	byJWT *lru.Cache[string, *Caller]
	// byCertificate is keyed by the pointer that a connection keeps for as long as it lives.
	byCertificate *lru.Cache[*x509.Certificate, *Caller]

	stop       context.CancelFunc
	background sync.WaitGroup
}

// Open returns the Guard of the zero Config, which lets everyone do everything. It need not be closed.
func Open() *Guard {
	g, _ := build(Config{}, nil) // The zero Config is valid and names no files.
	return g
}

// New reads the files that the Config names. It does not wait for any OIDC issuer. The logger may be nil.
func New(config Config, logger *slog.Logger) (*Guard, error) {
	g, err := build(config, cmp.Or(logger, slog.New(slog.DiscardHandler)))
	if err != nil {
		return nil, err
	}
	var ctx context.Context
	ctx, g.stop = context.WithCancel(context.Background())
	if g.files != nil {
		g.background.Go(func() { everySecond(ctx, g.files.reload) })
	}
	for _, issuer := range g.issuers {
		g.background.Go(func() { issuer.keys.follow(ctx) })
	}
	return g, nil
}

func build(config Config, logger *slog.Logger) (g *Guard, err error) {
	for _, fault := range config.Validate() {
		err = errors.Join(err, fault)
	}
	if err != nil {
		return nil, err
	}
	g = &Guard{config: config, tokens: map[tokenHash]*Caller{}, issuers: map[string]*issuer{}, stop: func() {}}
	// These fail only for a size below 1.
	g.byJWT, _ = lru.New[string, *Caller](cachedCredentials)
	g.byCertificate, _ = lru.New[*x509.Certificate, *Caller](cachedCredentials)
	for _, grant := range config.Grants {
		g.permissions = append(g.permissions, grant.permissions())
	}
	for _, limit := range config.RateLimits {
		g.allowances = append(g.allowances, newAllowance(limit))
	}
	for _, entry := range config.Tokens {
		g.addToken(entry)
	}
	for _, entry := range config.OIDC {
		if g.issuers[entry.Issuer], err = newIssuer(entry, logger); err != nil {
			return nil, err
		}
	}
	if !config.authenticates() {
		g.everyone = g.callerOf(identity{})
		g.everyone.permissions = [][]permission{{{Topic, compile("*"), AnyRight}, {Subscription, compile("*"), AnyRight}}}
	}
	if config.TLS.CertFile != "" {
		g.files, err = loadTLSFiles(config.TLS, logger)
	}
	return g, err
}

// Close stops following files and issuers.
func (g *Guard) Close() {
	g.stop()
	g.background.Wait()
}

// Everyone returns the one caller of a server that does not authenticate, or nil.
func (g *Guard) Everyone() *Caller { return g.everyone }

// identity is what a credential proves.
type identity struct {
	name    string
	groups  []string
	expires time.Time
	trusted func() bool
}

func (g *Guard) callerOf(id identity) *Caller {
	caller, names := &Caller{admitted: true, name: id.name, expires: id.expires, trusted: id.trusted}, append([]string{id.name}, id.groups...)
	for i, grant := range g.config.Grants {
		if namesAny(grant.Callers, names) {
			caller.permissions = append(caller.permissions, g.permissions[i])
		}
	}
	for _, allowance := range g.allowances {
		if namesAny(allowance.callers, names) {
			caller.allowance = allowance
			break
		}
	}
	return caller
}

// Authenticate identifies a caller by the values of its authorization header or, without any, by its connection's
// certificate. A bad token never falls back on the certificate. The connection is nil without TLS.
func (g *Guard) Authenticate(ctx context.Context, authorization []string, connection *tls.ConnectionState) (caller *Caller, err error) {
	if g.everyone != nil {
		return g.everyone, nil
	}
	if len(authorization) == 0 || g.config.TLS.RequireClientCert {
		if caller, err = g.holderOf(connection); err != nil || len(authorization) == 0 {
			return caller, err
		}
	}
	scheme, token, _ := strings.Cut(authorization[0], " ")
	switch token = strings.TrimSpace(token); {
	case len(authorization) > 1 || !strings.EqualFold(scheme, "Bearer") || token == "":
		return nil, problem.Unauthenticated.Errorf("there must be one authorization header, of the form \"Bearer TOKEN\"")
	case len(token) > MaxTokenBytes:
		return nil, problem.Unauthenticated.Errorf("the token is longer than %d bytes", MaxTokenBytes)
	}
	bearer, err := g.bearerOf(ctx, token)
	if err != nil || caller == nil {
		return bearer, err
	}
	both := *bearer
	both.certificate = caller
	return &both, nil
}

func (g *Guard) bearerOf(ctx context.Context, token string) (*Caller, error) {
	if caller, found := g.byJWT.Get(token); found && caller.Check() == nil {
		return caller, nil
	}
	if caller := g.tokens[sha256.Sum256([]byte(token))]; caller != nil {
		return checked(caller)
	}
	if len(g.issuers) == 0 || strings.Count(token, ".") != 2 {
		return nil, problem.Unauthenticated.Errorf("the token is not one that this server knows")
	}
	id, err := g.verifyJWT(ctx, token)
	if err != nil {
		return nil, err
	}
	return remember(g, g.byJWT, token, id)
}

func (g *Guard) holderOf(connection *tls.ConnectionState) (*Caller, error) {
	switch {
	case connection != nil && len(connection.VerifiedChains) > 0:
	case g.config.TLS.RequireClientCert:
		return nil, problem.Unauthenticated.Errorf("a client certificate is required")
	default:
		return nil, problem.Unauthenticated.Errorf("the call has neither a bearer token nor a client certificate")
	}
	leaf := connection.VerifiedChains[0][0]
	if caller, found := g.byCertificate.Get(leaf); found {
		return checked(caller)
	}
	id, err := g.files.identify(connection.VerifiedChains)
	if err != nil {
		return nil, err
	}
	return remember(g, g.byCertificate, leaf, id)
}

func remember[Key comparable](g *Guard, cache *lru.Cache[Key, *Caller], key Key, id identity) (*Caller, error) {
	if len(id.name) > MaxNameBytes || !utf8.ValidString(id.name) || strings.ContainsFunc(id.name, unicode.IsControl) {
		return nil, problem.Unauthenticated.Errorf("the caller's name must be text of at most %d bytes, without control characters", MaxNameBytes)
	}
	caller, err := checked(g.callerOf(id))
	if err == nil {
		cache.Add(key, caller)
	}
	return caller, err
}

func checked(caller *Caller) (*Caller, error) {
	if err := caller.Check(); err != nil {
		return nil, err
	}
	return caller, nil
}
