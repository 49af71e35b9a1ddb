package catalog

import (
	"cmp"
	"regexp"
	"time"
	"unicode/utf8"

	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

// The limits of the catalog.
const (
	MaxNameBytes     = 128
	MaxTopics        = 1000
	MaxSubscriptions = 10_000

	minRetryWindow = time.Second
	maxRetention   = 10 * 366 * 24 * time.Hour
	minLease       = 100 * time.Millisecond
	mostDeliveries = 10_000
)

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// ValidateName returns an error if name cannot be that of a topic or a subscription.
func ValidateName(field, name string) error {
	switch {
	case name == "":
		return problem.InvalidArgument.Errorf("%s is required", field)
	case len(name) > MaxNameBytes || !validName.MatchString(name):
		return problem.InvalidArgument.Errorf("%s %q must have at most %d letters, digits, '.', '_' and '-', and start with a letter or digit",
			field, publish.Clip(name, MaxNameBytes), MaxNameBytes)
	}
	return nil
}

// validateText refuses what could not be stored. gRPC never lets it through, but a file or a form can.
func validateText(field, text string) error {
	if !utf8.ValidString(text) {
		return problem.InvalidArgument.Errorf("%s is not valid UTF-8", field)
	}
	return nil
}

// TopicSettings is what an operator chooses for a topic. A zero field takes its default.
type TopicSettings struct {
	// Retention defaults to 24 hours, or RetryWindow if that is longer.
	Retention time.Duration
	// RetryWindow defaults to 10 minutes.
	RetryWindow time.Duration
	// MaxMessages defaults to 10,000,000.
	MaxMessages uint64
	// MaxBytes defaults to 10 GiB.
	MaxBytes uint64
}

// TopicSettingsOf returns a topic's settings.
func TopicSettingsOf(topic *stored.Topic) TopicSettings {
	return TopicSettings{time.Duration(topic.GetRetention()), time.Duration(topic.GetRetryWindow()), topic.GetMaxMessages(), topic.GetMaxBytes()}
}

// Validate returns an error that names the first bad setting.
func (s TopicSettings) Validate() error { return s.applyTo(&stored.Topic{}) }

func (s TopicSettings) applyTo(topic *stored.Topic) error {
	retryWindow := cmp.Or(s.RetryWindow, 10*time.Minute)
	retention := cmp.Or(s.Retention, max(24*time.Hour, retryWindow))
	switch {
	case retryWindow < minRetryWindow || retryWindow > maxRetention:
		return problem.InvalidArgument.Errorf("retry_window must be between 1 s and 10 years")
	case retention < retryWindow || retention > maxRetention:
		return problem.InvalidArgument.Errorf("retention must be between retry_window (%s) and 10 years", retryWindow)
	}
	topic.Retention, topic.RetryWindow = int64(retention), int64(retryWindow)
	topic.MaxMessages, topic.MaxBytes = cmp.Or(s.MaxMessages, 10_000_000), cmp.Or(s.MaxBytes, 10<<30)
	return nil
}

// SubscriptionSettings is what an operator can change about a subscription. A zero field takes its default.
type SubscriptionSettings struct {
	// Lease defaults to 30 seconds.
	Lease time.Duration
	// MaxDeliveries defaults to 10.
	MaxDeliveries uint32
	// Backoff defaults to 1 second, or MaxBackoff if that is shorter. It is a pointer because no wait is a valid choice.
	Backoff *time.Duration
	// MaxBackoff defaults to 10 minutes, or Backoff if that is longer.
	MaxBackoff time.Duration
	// PushProvider names the provider to which Waybill pushes the messages. Lease must then be zero, and the
	// other settings default to the provider's.
	PushProvider string
}

// SubscriptionSettingsOf returns a subscription's settings.
func SubscriptionSettingsOf(subscription *stored.Subscription) SubscriptionSettings {
	return SubscriptionSettings{
		time.Duration(subscription.GetLease()), subscription.GetMaxDeliveries(),
		new(time.Duration(subscription.GetBackoff())), time.Duration(subscription.GetMaxBackoff()), subscription.GetPushProvider(),
	}
}

// Validate returns an error that names the first bad setting.
func (s SubscriptionSettings) Validate() error { return s.applyTo(&stored.Subscription{}) }

func (s SubscriptionSettings) applyTo(subscription *stored.Subscription) error {
	if s.PushProvider != "" || subscription.GetName() == Notifications {
		return s.applyToPushed(subscription)
	}
	lease, backoff := cmp.Or(s.Lease, 30*time.Second), time.Second
	if s.Backoff != nil {
		backoff = *s.Backoff
	} else if s.MaxBackoff > 0 {
		backoff = min(backoff, s.MaxBackoff)
	}
	maxBackoff := cmp.Or(s.MaxBackoff, max(10*time.Minute, backoff))
	switch {
	case lease < minLease || lease > settlement.MaxLease:
		return problem.InvalidArgument.Errorf("lease must be between 100 ms and 12 hours")
	case s.MaxDeliveries > mostDeliveries:
		return problem.InvalidArgument.Errorf("max_deliveries must be at most %d", mostDeliveries)
	case backoff < 0 || backoff > settlement.MaxDelay:
		return problem.InvalidArgument.Errorf("backoff must be between 0 and 7 days")
	case maxBackoff < backoff || maxBackoff > settlement.MaxDelay:
		return problem.InvalidArgument.Errorf("max_backoff (%s) must be between backoff (%s) and 7 days", maxBackoff, backoff)
	}
	subscription.Lease, subscription.MaxDeliveries = int64(lease), cmp.Or(s.MaxDeliveries, 10)
	subscription.Backoff, subscription.MaxBackoff = int64(backoff), int64(maxBackoff)
	return nil
}
