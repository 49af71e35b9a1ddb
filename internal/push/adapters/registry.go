// Package adapters speaks the protocol of each outside provider, and builds the
// providers that a config file lists.
package adapters

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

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
	providers map[string]*Provider
}

// Build makes every provider, without touching the network, or says what is
// wrong with each that it cannot make. getenv is usually os.Getenv.
func Build(configs []Config, settings Settings, getenv func(string) string) (*Registry, error) {
	guard, err := outbound.NewGuard(settings.AllowNetworks)
	if err != nil {
		return nil, err
	}
	r := &Registry{providers: map[string]*Provider{}}
	var problems []error
	for i, config := range configs {
		if _, taken := r.providers[config.Name]; taken {
			problems = append(problems, fmt.Errorf("provider %q: the name is used twice", config.Name))
			continue
		}
		if !provider.ValidID(config.Name) {
			problems = append(problems, fmt.Errorf("provider number %d: name %q must be 1 to %d letters, digits, hyphens or underscores",
				i+1, config.Name, provider.MaxIDLength))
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

// Close drops every provider's idle connections.
func (r *Registry) Close() {
	for _, p := range r.providers {
		p.Close()
	}
}
