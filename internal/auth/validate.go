package auth

import (
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	minRate  = 0.001
	maxRate  = 1e9
	maxBurst = 1_000_000_000
)

var (
	validLabel           = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$`)
	validResourcePattern = regexp.MustCompile(`^[A-Za-z0-9*][A-Za-z0-9._*-]*$`)
)

// Fault is something wrong in a Config. Its text repeats no value, since a secret may have been put in the wrong place.
type Fault struct {
	// Path has the YAML keys and list indexes that lead to it.
	Path  []string
	Cause string
}

func (f Fault) Error() string { return "access." + strings.Join(f.Path, ".") + ": " + f.Cause }

// place is where in a Config a check looks.
type place struct {
	faults *[]Fault
	path   []string
}

func (p place) at(keys ...string) place { return place{p.faults, slices.Concat(p.path, keys)} }

func (p place) item(key string, index int) place { return p.at(key, strconv.Itoa(index)) }

func (p place) require(ok bool, cause string) {
	if !ok {
		*p.faults = append(*p.faults, Fault{p.path, cause})
	}
}

func (p place) check(err error) {
	if err != nil {
		p.require(false, err.Error())
	}
}

// Validate finds every fault that can be found without reading a file.
func (c Config) Validate() (faults []Fault) {
	root := place{faults: &faults}
	root.at("mesh").require(c.Mesh == "" || c.Mesh == MeshStatement, fmt.Sprintf("must be %q, or left out", MeshStatement))
	c.TLS.validate(root.at("tls"))
	hashes, issuers, names := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for i, token := range c.Tokens {
		token.validate(root.item("tokens", i))
		root.item("tokens", i).at("sha256").require(isFirst(hashes, strings.ToLower(token.SHA256)), "is that of an earlier token")
	}
	for i, issuer := range c.OIDC {
		issuer.validate(root.item("oidc", i))
		root.item("oidc", i).at("name").require(isFirst(names, issuer.Name), "is that of an earlier issuer")
		root.item("oidc", i).at("issuer").require(isFirst(issuers, issuer.Issuer), "is listed twice")
	}
	root.at("grants").require(len(c.Grants) == 0 || c.authenticates(), "would have no effect without tokens, oidc or tls.client_ca_file to identify callers")
	for i, grant := range c.Grants {
		at := root.item("grants", i)
		c.validateCallers(at, grant.Callers)
		at.require(len(grant.Topics)+len(grant.Subscriptions) > 0, "names no topics and no subscriptions")
		validateRights(at.at("topics"), grant.Topics, AnyRight)
		validateRights(at.at("subscriptions"), grant.Subscriptions, AnyRight&^Publish)
	}
	for i, limit := range c.RateLimits {
		at := root.item("rate_limits", i)
		c.validateCallers(at, limit.Callers)
		at.at("messages_per_second").require(limit.MessagesPerSecond >= minRate && limit.MessagesPerSecond <= maxRate, "must be between 0.001 and 1000000000")
		at.at("burst").require(limit.Burst >= 0 && limit.Burst <= maxBurst, "must be between 1 and 1000000000")
	}
	return faults
}

func isFirst(seen map[string]bool, value string) bool {
	repeated := seen[value]
	seen[value] = true
	return !repeated || value == ""
}

func (t TLS) validate(at place) {
	at.require((t.CertFile == "") == (t.KeyFile == ""), "cert_file and key_file go together")
	at.at("client_ca_file").require(t.ClientCAFile == "" || t.CertFile != "", "needs cert_file and key_file")
	at.at("require_client_cert").require(!t.RequireClientCert || t.ClientCAFile != "", "needs client_ca_file")
}

// ValidateLabel checks the name of a token or an issuer.
func ValidateLabel(name string) error {
	if !validLabel.MatchString(name) {
		return errors.New("must have 1 to 64 letters, digits, '.', '_', '@' and '-', and start with a letter or digit")
	}
	return nil
}

func (t Token) validate(at place) {
	at.at("name").check(ValidateLabel(t.Name))
	hash, err := hex.DecodeString(t.SHA256)
	at.at("sha256").require(err == nil && len(hash) == len(tokenHash{}), "must be the 64 hexadecimal digits that 'waybill token create' prints, not the token itself")
	_, err = time.Parse(time.RFC3339, t.Expires)
	at.at("expires").require(t.Expires == "" || err == nil, "must be a time such as 2030-01-31T00:00:00Z")
}

func (o OIDC) validate(at place) {
	at.at("name").check(ValidateLabel(o.Name))
	at.at("audience").require(o.Audience != "", "is required, or tokens meant for other services would be accepted")
	if o.JWKSURL == "" {
		at.at("issuer").check(checkURL(o.Issuer))
		return
	}
	at.at("issuer").require(o.Issuer != "", "is required")
	at.at("jwks_url").check(checkURL(o.JWKSURL))
}

// checkURL keeps signing keys from being fetched over a link on which they could be replaced.
func checkURL(text string) error {
	parsed, err := url.Parse(text)
	if err == nil && parsed.Host != "" && parsed.User == nil && (parsed.Scheme == "https" || parsed.Scheme == "http" && IsLoopback(parsed.Hostname())) {
		return nil
	}
	return errors.New("must be an https URL without a user or password (http is for loopback only)")
}

func (c Config) validateCallers(at place, callers []string) {
	at.at("callers").require(len(callers) > 0, "is required")
	for i, caller := range callers {
		if caller != "*" {
			c.validateCaller(at.item("callers", i), caller)
		}
	}
}

// validateCaller has the source and the issuer spelt out, so that no pattern reaches from one into another.
func (c Config) validateCaller(at place, caller string) {
	source, name, _ := strings.Cut(caller, ":")
	switch source + ":" {
	case tokenSource:
		// A token that is revoked must not keep the server from starting, so the name need not be listed.
		at.require(c.authenticates(), "names a token, but there are no tokens")
	case certSource:
		at.require(c.TLS.ClientCAFile != "", "names a certificate, but there is no tls.client_ca_file")
	case oidcSource, groupSource:
		var issuer string
		issuer, name, _ = strings.Cut(name, ":")
		found := slices.IndexFunc(c.OIDC, func(o OIDC) bool { return o.Name == issuer })
		at.require(found >= 0, "must have the name of an issuer under oidc after the first colon")
		at.require(found < 0 || source+":" == oidcSource || c.OIDC[found].GroupsClaim != "", "names a group, but its issuer has no groups_claim")
	default:
		name = ""
	}
	at.require(name != "" && name == strings.TrimSpace(name), `must be token:NAME, cert:NAME, oidc:ISSUER:NAME, group:ISSUER:GROUP or "*"`)
}

func validateRights(at place, granted map[string][]string, possible Rights) {
	for _, pattern := range slices.Sorted(maps.Keys(granted)) {
		at.at(pattern).require(validResourcePattern.MatchString(pattern), "is not a name, or a pattern in which '*' stands for any text")
		at.at(pattern).require(len(granted[pattern]) > 0, "lists no rights")
		for i, name := range granted[pattern] {
			at.item(pattern, i).require(rightNamed(name)&possible != 0, "must be "+possible.String())
		}
	}
}
