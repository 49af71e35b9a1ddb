// Package adapters speaks the protocol of each outside provider, and builds the
// providers that a config file lists.
package adapters

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/waybill/waybill/internal/push/health"
	"github.com/waybill/waybill/internal/push/outbound"
	"github.com/waybill/waybill/internal/push/policy"
	"github.com/waybill/waybill/internal/push/provider"
)

var types = map[string]struct {
	build    func(*setup) (protocol, error)
	defaults Config
}{
	// A webhook has nothing to fall back to, so it is retried for about a day.
	"webhook": {newWebhook, Config{MaxAttempts: 36}},
	// RFC 5321, 4.5.3.2.6: a client that waits less for the last reply causes duplicates.
	"smtp":    {newSMTP, Config{Timeout: 10 * time.Minute, Concurrency: 8}},
	"ses":     {build: newSES},
	"twilio":  {build: newTwilio},
	"webpush": {build: newWebPush},
	"apns":    {build: newAPNs},
	"fcm":     {build: newFCM},
}

// Types lists the values of a provider's "type" key.
func Types() []string { return slices.Sorted(maps.Keys(types)) }

// Provider is one configured provider.
type Provider struct {
	provider.Adapter
	Name   string
	Type   string
	Retry  policy.Retry
	Limits health.Limits
	// Gate applies Limits. Every attempt goes through it.
	Gate *health.Gate
}

// Contact describes a contact point of this provider to the policy.
func (p *Provider) Contact() policy.Contact {
	return policy.Contact{Capabilities: p.Capabilities(), Retry: p.Retry}
}

// Registry holds the providers by name.
type Registry struct {
	// LeaseMargin is Settings.LeaseMargin, or its default.
	LeaseMargin time.Duration

	providers map[string]*Provider
}

// Build makes every provider, without touching the network, or says what is
// wrong with each that it cannot make. getenv is usually os.Getenv.
func Build(configs []Config, settings Settings, getenv func(string) string) (*Registry, error) {
	guard, err := outbound.NewGuard(settings.AllowNetworks)
	if err != nil {
		return nil, err
	}
	r := &Registry{LeaseMargin: cmp.Or(settings.LeaseMargin, 10*time.Second), providers: map[string]*Provider{}}
	if err := within("push.lease_margin", r.LeaseMargin, 100*time.Millisecond, time.Hour); err != nil {
		return nil, err
	}
	var problems []error
	for _, config := range configs {
		if _, taken := r.providers[config.Name]; taken {
			problems = append(problems, fmt.Errorf("provider %q: the name is used twice", config.Name))
			continue
		}
		if !provider.ValidID(config.Name) {
			problems = append(problems, fmt.Errorf("provider name %q must be 1 to %d letters, digits, hyphens or underscores", config.Name, provider.MaxIDLength))
			continue
		}
		if r.providers[config.Name], err = build(config, guard, getenv); err != nil {
			problems = append(problems, fmt.Errorf("provider %q: %w", config.Name, err))
		}
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	return r, nil
}

func build(config Config, guard *outbound.Guard, getenv func(string) string) (*Provider, error) {
	kind, known := types[config.Type]
	if !known {
		return nil, fmt.Errorf("unknown type %q; the types are %s", config.Type, strings.Join(Types(), ", "))
	}
	if err := config.checkKeys(); err != nil {
		return nil, err
	}
	config = config.withDefaults(kind.defaults)
	if err := config.checkRanges(); err != nil {
		return nil, err
	}
	s := &setup{Config: config, guard: guard, getenv: getenv}
	if err := s.loadTrust(); err != nil {
		return nil, err
	}
	p, err := kind.build(s)
	if err != nil {
		return nil, err
	}
	return &Provider{
		Adapter: newAdapter(p, config.Timeout),
		Name:    config.Name,
		Type:    config.Type,
		Retry:   config.retry(),
		Limits:  config.limits(),
		Gate:    health.NewGate(config.limits()),
	}, nil
}

// Lookup finds a provider by name.
func (r *Registry) Lookup(name string) (*Provider, bool) {
	p, ok := r.providers[name]
	return p, ok
}

// All returns the providers in order of name.
func (r *Registry) All() []*Provider {
	return slices.SortedFunc(maps.Values(r.providers), func(a, b *Provider) int { return strings.Compare(a.Name, b.Name) })
}

// Unknown says that a provider is not configured, and which are.
func (r *Registry) Unknown(name string) error {
	// What cannot be a name, or looks like a number or a token, may be an address in the wrong place.
	what := "the provider"
	if provider.ValidID(name) && len(name) <= 32 && !unicode.IsDigit(rune(name[0])) {
		what = fmt.Sprintf("provider %q", name)
	}
	return fmt.Errorf("%s is not in the server's config file, which has: %s", what, cmp.Or(strings.Join(slices.Sorted(maps.Keys(r.providers)), ", "), "none"))
}

// CheckTarget says why a subscription cannot push its messages to the named provider.
func (r *Registry) CheckTarget(name string) error {
	switch target, found := r.providers[name]; {
	case !found:
		return r.Unknown(name)
	case !target.Capabilities().CarriesMessages:
		return fmt.Errorf("provider %q has type %s, and only a webhook can take a topic's messages; send it notifications instead", name, target.Type)
	}
	return nil
}

// Close drops every provider's idle connections.
func (r *Registry) Close() {
	for _, p := range r.providers {
		p.Close()
	}
}
