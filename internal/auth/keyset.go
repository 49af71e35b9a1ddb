package auth

import (
	"context"
	"crypto"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/waybill/waybill/internal/problem"
)

const (
	// keyRefresh bounds how long a key stays trusted after its issuer has withdrawn it.
	keyRefresh = 5 * time.Minute
	// keyRetry is the time to the next fetch after one that failed.
	keyRetry = 10 * time.Second
	// keyPause is the least time between fetches, however many tokens ask for one.
	keyPause         = time.Second
	fetchTimeout     = 5 * time.Second
	maxDocumentBytes = 1 << 20
	maxRedirects     = 5
)

// keySet follows an issuer's signing keys. While the issuer is away, the last keys stay in use.
type keySet struct {
	config OIDC
	logger *slog.Logger
	client *http.Client
	// current has the keys by thumbprint and key id.
	current atomic.Pointer[map[string]jose.JSONWebKey]
	// next is a fetch that has not begun, so it will see any key that was published before now.
	next   atomic.Pointer[fetch]
	wanted chan struct{}
}

type fetch struct {
	done chan struct{}
	err  error
}

func newKeySet(config OIDC, logger *slog.Logger) (*keySet, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	if config.CAFile != "" {
		trusted, err := readAuthorities(config.CAFile)
		if err != nil {
			return nil, err
		}
		transport.TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: trusted.pool}
	}
	k := &keySet{config: config, logger: logger, wanted: make(chan struct{}, 1)}
	k.client = &http.Client{Transport: transport, CheckRedirect: func(request *http.Request, via []*http.Request) error {
		if len(via) > maxRedirects {
			return errors.New("too many redirects")
		}
		return checkURL(request.URL.String())
	}}
	k.current.Store(new(map[string]jose.JSONWebKey))
	k.next.Store(&fetch{done: make(chan struct{})})
	return k, nil
}

// verify returns a function that says whether the key that made the signature is still published.
// A signature that no known key made waits for one fetch, since the issuer may just have changed keys.
func (k *keySet) verify(ctx context.Context, signed *jose.JSONWebSignature) (trusted func() bool, err error) {
	if trusted = k.findSigner(signed); trusted != nil {
		return trusted, nil
	}
	next := k.next.Load()
	select {
	case k.wanted <- struct{}{}:
	default:
	}
	fetched := false
	select {
	case <-next.done:
		fetched = next.err == nil
	case <-ctx.Done():
	case <-time.After(keyPause + fetchTimeout):
	}
	switch trusted = k.findSigner(signed); {
	case trusted != nil:
		return trusted, nil
	case !fetched:
		return nil, IssuerUnavailable.Errorf("the token cannot be checked, because the keys of its issuer cannot be fetched")
	}
	return nil, problem.Unauthenticated.Errorf("the token is not signed by any key of its issuer")
}

func (k *keySet) findSigner(signed *jose.JSONWebSignature) (trusted func() bool) {
	header := signed.Signatures[0].Header
	for name, key := range *k.current.Load() {
		if header.KeyID != "" && key.KeyID != "" && key.KeyID != header.KeyID || key.Algorithm != "" && key.Algorithm != header.Algorithm {
			continue
		}
		if _, err := signed.Verify(key); err == nil {
			return func() bool {
				_, published := (*k.current.Load())[name]
				return published
			}
		}
	}
	return nil
}

func (k *keySet) follow(ctx context.Context) {
	for failing := false; ctx.Err() == nil; {
		this := k.next.Swap(&fetch{done: make(chan struct{})})
		this.err = k.refresh(ctx)
		close(this.done)
		wait := keyRefresh
		if this.err != nil {
			wait = keyRetry
		}
		if this.err != nil && !failing && ctx.Err() == nil {
			k.logger.Warn("the keys of an OIDC issuer cannot be fetched; any that are known stay in use", "issuer", k.config.Name, "error", this.err)
		} else if this.err == nil && failing {
			k.logger.Info("the keys of an OIDC issuer were fetched", "issuer", k.config.Name)
		}
		failing = this.err != nil
		sleep(ctx, keyPause, nil)
		sleep(ctx, wait-keyPause, k.wanted)
	}
}

func sleep(ctx context.Context, duration time.Duration, wake <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(duration):
	}
}

func (k *keySet) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	address, err := k.discover(ctx)
	if err != nil {
		return err
	}
	var document struct{ Keys []json.RawMessage }
	if err := k.get(ctx, address, &document); err != nil {
		return err
	}
	if document.Keys == nil {
		return errors.New("the answer is not a key set")
	}
	keys := map[string]jose.JSONWebKey{}
	for _, encoded := range document.Keys {
		// A key of a kind that is not known must not spoil the others.
		var key jose.JSONWebKey
		if key.UnmarshalJSON(encoded) != nil || !key.IsPublic() || key.Use == "enc" {
			continue
		}
		if thumbprint, err := key.Thumbprint(crypto.SHA256); err == nil {
			keys[string(thumbprint)+key.KeyID] = key
		}
	}
	k.current.Store(&keys)
	return nil
}

func (k *keySet) discover(ctx context.Context) (string, error) {
	if k.config.JWKSURL != "" {
		return k.config.JWKSURL, nil
	}
	var document struct {
		Issuer  string `json:"issuer"`
		JWKSURL string `json:"jwks_uri"`
	}
	if err := k.get(ctx, strings.TrimSuffix(k.config.Issuer, "/")+"/.well-known/openid-configuration", &document); err != nil {
		return "", err
	}
	if document.Issuer != k.config.Issuer {
		return "", fmt.Errorf("the discovery document is that of the issuer %.200q", document.Issuer)
	}
	if err := checkURL(document.JWKSURL); err != nil {
		return "", fmt.Errorf("jwks_uri in the discovery document %w", err)
	}
	return document.JWKSURL, nil
}

func (k *keySet) get(ctx context.Context, address string, document any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := k.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered with status %d", address, response.StatusCode)
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxDocumentBytes)).Decode(document); err != nil {
		return fmt.Errorf("%s did not answer with JSON of at most 1 MiB: %w", address, err)
	}
	return nil
}
