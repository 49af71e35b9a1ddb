package auth

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
)

// MeshStatement is the only value that Config.Mesh takes.
const MeshStatement = "provides-tls-and-authentication"

// Config says who may call and what they may do. The zero value lets every caller do everything, without TLS.
// As soon as it names a way to identify callers, whatever is not granted is denied.
type Config struct {
	TLS        TLS         `yaml:"tls"`
	Tokens     []Token     `yaml:"tokens"`
	OIDC       []OIDC      `yaml:"oidc"`
	Grants     []Grant     `yaml:"grants"`
	RateLimits []RateLimit `yaml:"rate_limits"`
	// Mesh is empty, or MeshStatement to listen beyond loopback without Waybill's own TLS or authentication.
	Mesh string `yaml:"mesh"`
}

// TLS names PEM files, which are read again when they change.
type TLS struct {
	CertFile string `yaml:"cert_file" path:"true"`
	KeyFile  string `yaml:"key_file" path:"true"`
	// ClientCAFile has the authorities whose certificates identify callers, as "cert:NAME".
	ClientCAFile string `yaml:"client_ca_file" path:"true"`
	// RequireClientCert refuses a caller without a certificate, even one that has a token.
	RequireClientCert bool `yaml:"require_client_cert"`
}

// Token identifies its bearer as "token:NAME". Several may share a name, so that one can replace another.
type Token struct {
	Name string `yaml:"name"`
	// SHA256 is the token's hash, in hexadecimal.
	SHA256 string `yaml:"sha256"`
	// Expires is an RFC 3339 time. The default is never.
	Expires string `yaml:"expires"`
}

// OIDC identifies the bearers of an issuer's JWTs as "oidc:NAME:CLAIM".
type OIDC struct {
	Name     string `yaml:"name"`
	Issuer   string `yaml:"issuer"`
	Audience string `yaml:"audience"`
	// NameClaim defaults to "sub".
	NameClaim string `yaml:"name_claim"`
	// GroupsClaim lists groups, which grants name as "group:NAME:GROUP". By default there are none.
	GroupsClaim string `yaml:"groups_claim"`
	// JWKSURL defaults to the one in the issuer's discovery document.
	JWKSURL string `yaml:"jwks_url"`
	// CAFile has the authorities for the issuer's HTTPS. The default is the system's.
	CAFile string `yaml:"ca_file" path:"true"`
}

// Grant gives callers rights, by pattern of topic or subscription name. In a pattern, '*' stands for any text.
type Grant struct {
	Callers       []string            `yaml:"callers"`
	Topics        map[string][]string `yaml:"topics"`
	Subscriptions map[string][]string `yaml:"subscriptions"`
}

// RateLimit bounds what each matching caller publishes through one instance. The first that matches applies.
type RateLimit struct {
	Callers           []string `yaml:"callers"`
	MessagesPerSecond float64  `yaml:"messages_per_second"`
	// Burst defaults to one second's worth.
	Burst int `yaml:"burst"`
}

func (c Config) authenticates() bool {
	return c.TLS.ClientCAFile != "" || len(c.Tokens) > 0 || len(c.OIDC) > 0
}

// CheckListen refuses a HOST:PORT beyond loopback, unless calls are both encrypted and authenticated.
func (c Config) CheckListen(address string) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return err
	}
	var missing []string
	if c.TLS.CertFile == "" {
		missing = append(missing, "TLS (access.tls)")
	}
	if !c.authenticates() {
		missing = append(missing, "authentication (access.tokens, access.oidc or access.tls.client_ca_file)")
	}
	if len(missing) == 0 || IsLoopback(host) || c.Mesh == MeshStatement {
		return nil
	}
	return fmt.Errorf("%s is not a loopback address, so it needs %s; if a service mesh provides both, set access.mesh to %q",
		address, strings.Join(missing, " and "), MeshStatement)
}

// IsLoopback resolves no names: what they stand for can change after the check.
func IsLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// CheckFiles reads the certificates and keys that a valid Config names, as New would.
func (c Config) CheckFiles() error {
	_, err := build(c, nil)
	return err
}
