package auth

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/json"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/waybill/waybill/internal/problem"
)

// IssuerUnavailable is the reason when a JWT cannot be judged, because its issuer's keys cannot be fetched.
const IssuerUnavailable problem.Reason = "ISSUER_UNAVAILABLE"

// clockSkew is how far an issuer's clock may be ahead. Expiry gets no such grace.
const clockSkew = time.Minute

// signatureAlgorithms has no HMAC, with which a public key would serve to sign.
var signatureAlgorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

type issuer struct {
	config OIDC
	keys   *keySet
}

func newIssuer(config OIDC, logger *slog.Logger) (*issuer, error) {
	keys, err := newKeySet(config, logger)
	if err != nil {
		return nil, fmt.Errorf("access.oidc: ca_file of %s: %w", config.Name, err)
	}
	return &issuer{config, keys}, nil
}

// verifyJWT words its own errors: the library's may quote the token.
func (g *Guard) verifyJWT(ctx context.Context, token string) (id identity, err error) {
	signed, err := jose.ParseSignedCompact(token, signatureAlgorithms)
	if err != nil {
		return id, problem.Unauthenticated.Errorf("the token is not a JWT signed with RSA, ECDSA or Ed25519")
	}
	// The claims only choose the issuer and turn tokens away until the signature over these same bytes is verified.
	var standard jwt.Claims
	var all map[string]any
	if payload := signed.UnsafePayloadWithoutVerification(); json.Unmarshal(payload, &standard) != nil || json.Unmarshal(payload, &all) != nil {
		return id, problem.Unauthenticated.Errorf("the token's claims are malformed")
	}
	from := g.issuers[standard.Issuer]
	if from == nil {
		return id, problem.Unauthenticated.Errorf("the token's issuer is not one that this server knows")
	}
	if err := from.checkClaims(standard); err != nil {
		return id, err
	}
	if id, err = from.identify(all); err != nil {
		return id, err
	}
	id.expires = standard.Expiry.Time()
	id.trusted, err = from.keys.verify(ctx, signed)
	return id, err
}

func (i *issuer) checkClaims(claims jwt.Claims) error {
	switch now := time.Now(); {
	case !claims.Audience.Contains(i.config.Audience):
		return problem.Unauthenticated.Errorf("the token's audience is not this server")
	case claims.Expiry == nil:
		return problem.Unauthenticated.Errorf("the token has no expiry")
	case !now.Before(claims.Expiry.Time()):
		return problem.Unauthenticated.Errorf("the token has expired")
	case claims.NotBefore.Time().After(now.Add(clockSkew)):
		return problem.Unauthenticated.Errorf("the token is not valid yet")
	}
	return nil
}

func (i *issuer) identify(claims map[string]any) (id identity, err error) {
	claim := cmp.Or(i.config.NameClaim, "sub")
	name, _ := claims[claim].(string)
	if name == "" {
		return id, problem.Unauthenticated.Errorf("the token has no text in its claim %q", claim)
	}
	// Some issuers let users enter any address, and some write this boolean as a string.
	if verified := claims["email_verified"]; claim == "email" && verified != true && verified != "true" {
		return id, problem.Unauthenticated.Errorf("the token does not say that its email address is verified")
	}
	id.name = oidcSource + i.config.Name + ":" + name
	if i.config.GroupsClaim == "" {
		return id, nil
	}
	groups, isList := claims[i.config.GroupsClaim].([]any)
	if !isList {
		groups = []any{claims[i.config.GroupsClaim]}
	}
	for _, group := range groups {
		if text, _ := group.(string); text != "" {
			id.groups = append(id.groups, groupSource+i.config.Name+":"+text)
		}
	}
	return id, nil
}
