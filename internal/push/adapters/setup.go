package adapters

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/waybill/waybill/internal/push/outbound"
)

const maxFileSize = 4 << 20

// setup is what an adapter is built from. Its errors name keys and never quote
// a value that may be a secret, as a URL or a key pasted in the wrong place may.
type setup struct {
	Config
	guard  *outbound.Guard
	getenv func(string) string
	tls    *tls.Config
}

func (s *setup) loadTrust() error {
	s.tls = &tls.Config{MinVersion: tls.VersionTLS12, ClientSessionCache: tls.NewLRUClientSessionCache(0)}
	if s.CAFile == "" {
		return nil
	}
	certificates, err := readText(s.CAFile)
	if err != nil {
		return fmt.Errorf("ca_file %q: %w", s.CAFile, err)
	}
	s.tls.RootCAs = x509.NewCertPool()
	if !s.tls.RootCAs.AppendCertsFromPEM([]byte(certificates)) {
		return fmt.Errorf("ca_file %q holds no PEM certificate", s.CAFile)
	}
	return nil
}

func (s *setup) overHTTP1() overHTTP { return s.overHTTP(false) }
func (s *setup) overHTTP2() overHTTP { return s.overHTTP(true) }

func (s *setup) overHTTP(http2 bool) overHTTP {
	return overHTTP{sender: outbound.NewSender(outbound.Options{Guard: s.guard, TLS: s.tls, Concurrency: s.Concurrency, HTTP2: http2})}
}

func (s *setup) secret() (string, error) {
	if s.SecretEnv == "" && s.SecretFile == "" {
		return "", fmt.Errorf("secret_env or secret_file is required for type %s", s.Type)
	}
	return s.optionalSecret("secret", s.SecretEnv, s.SecretFile)
}

var variableName = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$`)

// optionalSecret reads the pair of keys KEY_env and KEY_file.
func (s *setup) optionalSecret(key, variable, file string) (string, error) {
	switch {
	case variable != "" && file != "":
		return "", fmt.Errorf("give %s_env or %[1]s_file, not both", key)
	case variable != "":
		if secret := strings.TrimSpace(s.getenv(variable)); secret != "" {
			return secret, nil
		}
		if !variableName.MatchString(variable) {
			return "", fmt.Errorf("%s_env must be the name of an environment variable that is set, not the secret itself", key)
		}
		return "", fmt.Errorf("%s_env: the environment variable %s is unset or empty", key, variable)
	case file != "":
		secret, err := readText(file)
		if err != nil {
			return "", fmt.Errorf("%s_file: %w", key, err)
		}
		return secret, nil
	default:
		return "", nil
	}
}

// readText returns a file's text without its byte order mark and surrounding space.
func readText(path string) (string, error) {
	file, err := os.Open(path)
	if opening, ok := errors.AsType[*fs.PathError](err); ok {
		return "", fmt.Errorf("cannot open the file: %w", opening.Err)
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	text := strings.TrimSpace(string(data))
	switch {
	case err != nil:
		return "", err
	case len(data) > maxFileSize:
		return "", fmt.Errorf("the file is larger than %d bytes", maxFileSize)
	case text == "":
		return "", errors.New("the file is empty")
	case strings.ContainsRune(text, 0):
		return "", errors.New("the file is not UTF-8 text")
	}
	return text, nil
}

// endpoint returns the provider's own address, or the "url" key if that overrides it.
func (s *setup) endpoint(standard string) (*url.URL, error) {
	return secureURL("url", cmp.Or(s.URL, standard))
}

// secureURL is for addresses that credentials go to, or that trust comes from.
func secureURL(key, raw string) (*url.URL, error) {
	u, err := webURL(key, raw)
	if err != nil {
		return nil, err
	}
	if u.Scheme != "https" && !isLoopback(u.Hostname()) {
		return nil, fmt.Errorf("%s must start with https://, unless its host is this machine", key)
	}
	return u, nil
}

func webURL(key, raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" || strings.Contains(u.RawQuery, " "):
		return nil, fmt.Errorf("%s is not an http:// or https:// URL", key)
	case u.User != nil:
		return nil, fmt.Errorf("%s must not hold a user name or password", key)
	}
	u.Path = cmp.Or(u.Path, "/")
	return u, nil
}

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && addr.IsLoopback()
}

func origin(u *url.URL) string { return u.Scheme + "://" + u.Host }

// matches checks a setting that goes into a URL, a header or a signature.
func matches(key, value, pattern, example string) error {
	if !regexp.MustCompile(`^(?:` + pattern + `)$`).MatchString(value) {
		return fmt.Errorf("%s is malformed; it looks like %s", key, example)
	}
	return nil
}
