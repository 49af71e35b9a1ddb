package config

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/waybill/waybill/internal/push/adapters"
)

const maxProviders = 1000

// PushTarget is a subscription's push key.
type PushTarget struct {
	Provider string `yaml:"provider"`
}

// Validate refuses a push key without a provider, which would quietly make a subscription for receivers.
func (p *PushTarget) Validate() error {
	if p.Provider == "" {
		return errors.New("provider is required")
	}
	return nil
}

func (p *PushTarget) provider() string {
	if p == nil {
		return ""
	}
	return p.Provider
}

// checkPush builds the providers as serve would, which reads their secrets and touches no network.
func (c *Config) checkPush(r *report) {
	known := len(r.problems)
	uniqueNames(r, "providers", maxProviders, c.Providers, func(p adapters.Config) string { return p.Name })
	if _, err := adapters.Build(nil, c.Push, os.Getenv); err != nil {
		r.add("push", "%v", err)
	}
	for i, provider := range c.Providers {
		if _, err := adapters.Build([]adapters.Config{provider}, adapters.Settings{}, os.Getenv); err != nil {
			r.add(fmt.Sprintf("providers[%d]", i), "%s", strings.ReplaceAll(err.Error(), "\n", "; "))
		}
	}
	if len(r.problems) > known {
		return
	}
	registry, err := adapters.Build(c.Providers, c.Push, os.Getenv)
	for i, s := range c.Subscriptions {
		if name := s.Push.provider(); err == nil && name != "" {
			if err := registry.CheckTarget(name); err != nil {
				r.add(fmt.Sprintf("subscriptions[%d].push.provider", i), "%v", err)
			}
		}
	}
}
