package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/filter"
	"github.com/waybill/waybill/internal/service"
)

// Topic is an entry of the file's topics.
type Topic struct {
	Name        string        `yaml:"name"`
	Retention   time.Duration `yaml:"retention" zero:"refuse"`
	RetryWindow time.Duration `yaml:"retry_window" zero:"refuse"`
	MaxMessages uint64        `yaml:"max_messages" zero:"refuse"`
	MaxBytes    Size          `yaml:"max_bytes" zero:"refuse"`
}

func (t *Topic) settings() catalog.TopicSettings {
	return catalog.TopicSettings{Retention: t.Retention, RetryWindow: t.RetryWindow, MaxMessages: t.MaxMessages, MaxBytes: uint64(t.MaxBytes)}
}

// Validate returns what the server would refuse.
func (t *Topic) Validate() error {
	return errors.Join(catalog.ValidateName("name", t.Name), t.settings().Validate())
}

// Subscription is an entry of the file's subscriptions.
type Subscription struct {
	Name          string         `yaml:"name"`
	Topic         string         `yaml:"topic"`
	Filter        string         `yaml:"filter"`
	Lease         time.Duration  `yaml:"lease" zero:"refuse"`
	MaxDeliveries uint32         `yaml:"max_deliveries" zero:"refuse"`
	Backoff       *time.Duration `yaml:"backoff"`
	MaxBackoff    time.Duration  `yaml:"max_backoff" zero:"refuse"`
	Push          *PushTarget    `yaml:"push"`
}

func (s *Subscription) settings() catalog.SubscriptionSettings {
	return catalog.SubscriptionSettings{Lease: s.Lease, MaxDeliveries: s.MaxDeliveries, Backoff: s.Backoff, MaxBackoff: s.MaxBackoff, PushProvider: s.Push.provider()}
}

// Validate returns what the server would refuse.
func (s *Subscription) Validate() error {
	_, filterErr := filter.Compile(s.Filter)
	return errors.Join(catalog.ValidateName("name", s.Name), catalog.ValidateName("topic", s.Topic), filterErr, s.settings().Validate())
}

// Declarations returns the topics and subscriptions as the service takes them.
func (c *Config) Declarations() (declared service.Declarations) {
	for _, t := range c.Topics {
		declared.Topics = append(declared.Topics, service.DeclaredTopic{Name: t.Name, Settings: t.settings()})
	}
	for _, s := range c.Subscriptions {
		declared.Subscriptions = append(declared.Subscriptions, service.DeclaredSubscription{Name: s.Name, Topic: s.Topic, Filter: s.Filter, Settings: s.settings()})
	}
	return declared
}

func (c *Config) checkDeclarations(r *report) {
	topics := uniqueNames(r, "topics", catalog.MaxTopics, c.Topics, func(t Topic) string { return t.Name })
	uniqueNames(r, "subscriptions", catalog.MaxSubscriptions, c.Subscriptions, func(s Subscription) string { return s.Name })
	for i, s := range c.Subscriptions {
		if _, declared := topics[s.Topic]; !declared && catalog.ValidateName("topic", s.Topic) == nil && !r.full() {
			r.add(fmt.Sprintf("subscriptions[%d].topic", i), "%q is not under topics%s", s.Topic,
				suggest(s.Topic, slices.Sorted(maps.Keys(topics)), "; add it there, if only by name"))
		}
	}
}

// uniqueNames reports a list that is too long or repeats a name, and returns the line of each name.
func uniqueNames[Entry any](r *report, list string, limit int, entries []Entry, nameOf func(Entry) string) map[string]int {
	if len(entries) > limit {
		r.add(list, "has %d entries; the limit is %d", len(entries), limit)
	}
	lines := map[string]int{}
	for i, entry := range entries {
		name, key := nameOf(entry), fmt.Sprintf("%s[%d].name", list, i)
		if first, repeated := lines[name]; repeated {
			r.add(key, "%q is already declared on line %d", name, first)
		} else if name != "" {
			lines[name] = r.origins[key].line
		}
	}
	return lines
}
