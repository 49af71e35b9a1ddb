package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/problem"
)

// ErrCannotDeclare marks a declaration that trying again would not help.
var ErrCannotDeclare = errors.New("the configuration cannot be applied")

// Declarations are the topics and subscriptions that must exist before an instance is ready.
// A zero setting means the default for a new one, and no change for one that exists.
type Declarations struct {
	Topics        []DeclaredTopic
	Subscriptions []DeclaredSubscription
}

// Empty reports whether nothing is declared.
func (d Declarations) Empty() bool { return len(d.Topics)+len(d.Subscriptions) == 0 }

// DeclaredTopic is a topic that must exist.
type DeclaredTopic struct {
	Name     string
	Settings catalog.TopicSettings
}

// DeclaredSubscription is a subscription that must exist.
type DeclaredSubscription struct {
	Name, Topic, Filter string
	Settings            catalog.SubscriptionSettings
}

// Declare creates what is missing and updates the settings that are stated. It deletes nothing. It may be
// repeated, and other instances may be doing the same.
func (s *Service) Declare(ctx context.Context) error {
	declared := s.options.Declarations
	if err := s.catalog.Sync(ctx); err != nil {
		return err
	}
	// Looking for conflicts first keeps a wrong file from being half applied.
	var conflicts []error
	for _, subscription := range declared.Subscriptions {
		conflicts = append(conflicts, subscription.conflictWith(s.catalog.View()))
	}
	if err := errors.Join(conflicts...); err != nil {
		return err
	}
	for _, topic := range declared.Topics {
		if err := s.declareTopic(ctx, topic); err != nil {
			return declarationError("topic", topic.Name, err)
		}
	}
	for _, subscription := range declared.Subscriptions {
		if err := s.declareSubscription(ctx, subscription); err != nil {
			return declarationError("subscription", subscription.Name, err)
		}
	}
	s.declaring.Store(false)
	return nil
}

func declarationError(kind, name string, err error) error {
	if problem.InvalidArgument.Is(err) || problem.LimitReached.Is(err) {
		return fmt.Errorf("%w: %s %q: %w", ErrCannotDeclare, kind, name, err)
	}
	return err
}

func (d DeclaredSubscription) conflictWith(view *catalog.View) error {
	const remedy = "That cannot be changed: give the new subscription another name, or delete the old one first"
	switch existing := view.Subscriptions[d.Name]; {
	case existing == nil:
	case existing.GetTopic() != d.Topic:
		return fmt.Errorf("%w: subscription %q is on topic %q, not %q. %s", ErrCannotDeclare, d.Name, existing.GetTopic(), d.Topic, remedy)
	case existing.GetFilter() != d.Filter:
		return fmt.Errorf("%w: subscription %q has the filter %q, not %q. %s", ErrCannotDeclare, d.Name, existing.GetFilter(), d.Filter, remedy)
	case (existing.GetPushProvider() == "") != (d.Settings.PushProvider == ""):
		return fmt.Errorf("%w: subscription %q differs in whether it has push. %s", ErrCannotDeclare, d.Name, remedy)
	}
	return nil
}

func (s *Service) declareTopic(ctx context.Context, declared DeclaredTopic) error {
	logger := s.options.Logger.With("topic", declared.Name)
	if s.catalog.View().Topics[declared.Name] == nil {
		err := s.CreateTopic(ctx, declared.Name, declared.Settings)
		if err == nil {
			logger.Info("created a declared topic")
		}
		if !problem.AlreadyExists.Is(err) {
			return err
		}
	}
	was := catalog.TopicSettingsOf(s.catalog.View().Topics[declared.Name])
	now := was
	if declared.overlay(&now); now == was {
		return nil
	}
	err := s.UpdateTopic(ctx, declared.Name, declared.overlay)
	if err == nil {
		logger.Info("changed a topic to its declared settings", "was", fmt.Sprintf("%+v", was), "now", fmt.Sprintf("%+v", now))
	}
	return err
}

func (d DeclaredTopic) overlay(settings *catalog.TopicSettings) {
	settings.RetryWindow = cmp.Or(d.Settings.RetryWindow, settings.RetryWindow)
	settings.Retention = cmp.Or(d.Settings.Retention, max(settings.Retention, settings.RetryWindow))
	settings.MaxMessages = cmp.Or(d.Settings.MaxMessages, settings.MaxMessages)
	settings.MaxBytes = cmp.Or(d.Settings.MaxBytes, settings.MaxBytes)
}

func (s *Service) declareSubscription(ctx context.Context, declared DeclaredSubscription) error {
	logger := s.options.Logger.With("subscription", declared.Name)
	if s.catalog.View().Subscriptions[declared.Name] == nil {
		err := s.CreateSubscription(ctx, declared.Name, declared.Topic, declared.Filter, declared.Settings)
		if err == nil {
			logger.Info("created a declared subscription", "topic", declared.Topic)
		}
		if !problem.AlreadyExists.Is(err) {
			return err
		}
	}
	view := s.catalog.View()
	if err := declared.conflictWith(view); err != nil {
		return err
	}
	was := catalog.SubscriptionSettingsOf(view.Subscriptions[declared.Name])
	now := was
	if declared.overlay(&now); describeSettings(now) == describeSettings(was) {
		return nil
	}
	err := s.UpdateSubscription(ctx, declared.Name, declared.overlay)
	if err == nil {
		logger.Info("changed a subscription to its declared settings", "was", describeSettings(was), "now", describeSettings(now))
	}
	return err
}

func (d DeclaredSubscription) overlay(settings *catalog.SubscriptionSettings) {
	settings.Lease = cmp.Or(d.Settings.Lease, settings.Lease)
	settings.MaxDeliveries = cmp.Or(d.Settings.MaxDeliveries, settings.MaxDeliveries)
	settings.Backoff = cmp.Or(d.Settings.Backoff, settings.Backoff)
	if settings.PushProvider = d.Settings.PushProvider; settings.PushProvider != "" && cmp.Or(d.Settings.MaxBackoff, settings.MaxBackoff) == 0 {
		// The provider's max_wait applies.
		return
	}
	settings.MaxBackoff = cmp.Or(d.Settings.MaxBackoff, max(settings.MaxBackoff, *settings.Backoff))
	settings.Backoff = new(min(*settings.Backoff, settings.MaxBackoff))
}

func describeSettings(s catalog.SubscriptionSettings) string {
	return fmt.Sprintf("{Lease:%s MaxDeliveries:%d Backoff:%s MaxBackoff:%s Push:%s}", s.Lease, s.MaxDeliveries, *s.Backoff, s.MaxBackoff, s.PushProvider)
}
