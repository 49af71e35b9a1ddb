package catalog

import (
	"time"

	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/stored"
)

// Notifications names both the topic that keeps notifications and the one subscription that sends them.
const Notifications = "waybill.notifications"

// Pushed reports whether Waybill sends the subscription's messages itself.
func Pushed(subscription *stored.Subscription) bool {
	return subscription.GetPushProvider() != "" || subscription.GetName() == Notifications
}

// applyToPushed fills in no defaults, because those are the provider's.
func (s SubscriptionSettings) applyToPushed(subscription *stored.Subscription) error {
	if s.Lease != 0 {
		return problem.InvalidArgument.Errorf("a push subscription has no lease; set the provider's timeout instead")
	}
	if err := validateText("push.provider", s.PushProvider); err != nil {
		return err
	}
	var backoff time.Duration
	if s.Backoff != nil {
		backoff = *s.Backoff
	}
	if err := (SubscriptionSettings{MaxDeliveries: s.MaxDeliveries, Backoff: &backoff, MaxBackoff: s.MaxBackoff}).Validate(); err != nil {
		return err
	}
	subscription.PushProvider, subscription.MaxDeliveries = s.PushProvider, s.MaxDeliveries
	subscription.Backoff, subscription.MaxBackoff = int64(backoff), int64(s.MaxBackoff)
	return nil
}

// checkKind keeps a subscription's log from being read as that of another kind.
func (s SubscriptionSettings) checkKind(current *stored.Subscription) error {
	if (s.PushProvider == "") != (current.GetPushProvider() == "") {
		return problem.InvalidArgument.Errorf("push cannot be added to or removed from subscription %q; create another", current.GetName())
	}
	return nil
}

// checkReserved keeps notifications, which hold contact points, from other subscriptions.
func checkReserved(subscription *stored.Subscription) error {
	named, reads := subscription.GetName() == Notifications, subscription.GetTopic() == Notifications
	if (named || reads) && (named != reads || subscription.GetFilter() != "" || subscription.GetPushProvider() != "") {
		return problem.InvalidArgument.Errorf("%s is reserved for the topic of notifications and its one subscription", Notifications)
	}
	return nil
}
