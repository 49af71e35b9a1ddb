package catalog

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/replica"
	"github.com/waybill/waybill/internal/stored"
)

// CreateTopic adds a topic. One whose name was used before starts with a horizon, since its old ids are gone.
func (c *Catalog) CreateTopic(ctx context.Context, name string, settings TopicSettings) error {
	topic := &stored.Topic{Name: name, Uid: rand.Uint64(), CreatedAt: time.Now().UnixNano(), Start: &stored.TopicStart{Record: 1, Sequence: 1}}
	if err := cmp.Or(ValidateName("name", name), settings.applyTo(topic)); err != nil {
		return err
	}
	return c.create(ctx, TopicLog(topic.GetUid()), "Waybill topic "+name, func(view *View) error {
		switch existing := view.Topics[name]; {
		case existing.GetUid() == topic.GetUid():
		case existing != nil:
			return problem.AlreadyExists.Errorf("topic %q already exists", name)
		case len(view.Topics) >= MaxTopics:
			return problem.LimitReached.Errorf("there are %d topics already, which is the limit", MaxTopics)
		default:
			created := proto.CloneOf(topic)
			created.Horizon = max(view.leastHorizon, view.deletedAt[name])
			view.Topics[name] = created
		}
		return nil
	})
}

// CreateSubscription adds a subscription. The caller has checked the filter.
func (c *Catalog) CreateSubscription(ctx context.Context, name, topic, filter string, settings SubscriptionSettings) error {
	subscription := &stored.Subscription{Name: name, Uid: rand.Uint64(), CreatedAt: time.Now().UnixNano(), Topic: topic, Filter: filter}
	if err := cmp.Or(ValidateName("name", name), ValidateName("topic", topic), validateText("filter", filter), settings.applyTo(subscription), checkReserved(subscription)); err != nil {
		return err
	}
	return c.create(ctx, SubscriptionLog(subscription.GetUid()), "Waybill subscription "+name, func(view *View) error {
		switch existing := view.Subscriptions[name]; {
		case existing.GetUid() == subscription.GetUid():
		case existing != nil:
			return problem.AlreadyExists.Errorf("subscription %q already exists", name)
		case view.Topics[topic] == nil:
			return NoTopic(topic)
		case len(view.Subscriptions) >= MaxSubscriptions:
			return problem.LimitReached.Errorf("there are %d subscriptions already, which is the limit", MaxSubscriptions)
		default:
			view.Subscriptions[name] = subscription
		}
		return nil
	})
}

// create makes the log before its definition, so that a defined log is never missing unless it was lost.
func (c *Catalog) create(ctx context.Context, logName, description string, add func(*View) error) error {
	// A trial on a copy spares the broker a stream for a request that is going to fail.
	if err := c.Sync(ctx); err != nil {
		return err
	}
	if err := add(c.View().clone()); err != nil {
		return err
	}
	log := c.conn.Log(logName)
	if err := log.Create(ctx, description); err != nil {
		return err
	}
	err := c.change(ctx, add)
	if outcome, undecided := errors.AsType[*replica.Outcome](err); err != nil && (!undecided || !outcome.InDoubt()) {
		// A silent broker must not hold up the answer. If this fails too, an empty stream is left behind.
		go func() { _ = log.Delete(context.WithoutCancel(ctx)) }()
	}
	return err
}

// UpdateTopic changes a topic's settings.
func (c *Catalog) UpdateTopic(ctx context.Context, name string, edit func(*TopicSettings)) error {
	return c.change(ctx, func(view *View) error {
		topic := view.Topics[name]
		if topic == nil {
			return NoTopic(name)
		}
		settings, updated := TopicSettingsOf(topic), proto.CloneOf(topic)
		edit(&settings)
		err := settings.applyTo(updated)
		if now := time.Now().UnixNano(); updated.GetRetryWindow() < topic.GetRetryWindow() {
			updated.ShortenedAt, updated.FormerRetryWindow = now, topic.GetRetryWindow()
			if topic.GetShortenedAt()+topic.GetFormerRetryWindow() > now {
				updated.FormerRetryWindow = max(topic.GetFormerRetryWindow(), topic.GetRetryWindow())
			}
		}
		if err == nil && !proto.Equal(topic, updated) {
			view.Topics[name] = updated
		}
		return err
	})
}

// UpdateSubscription changes a subscription's settings.
func (c *Catalog) UpdateSubscription(ctx context.Context, name string, edit func(*SubscriptionSettings)) error {
	return c.change(ctx, func(view *View) error {
		subscription := view.Subscriptions[name]
		if subscription == nil {
			return NoSubscription(name)
		}
		settings, updated := SubscriptionSettingsOf(subscription), proto.CloneOf(subscription)
		edit(&settings)
		err := cmp.Or(settings.checkKind(subscription), settings.applyTo(updated))
		if err == nil && !proto.Equal(subscription, updated) {
			view.Subscriptions[name] = updated
		}
		return err
	})
}

// DeleteTopic removes this very topic, if it still exists, with its subscriptions. DeleteDoomedLogs frees their data.
func (c *Catalog) DeleteTopic(ctx context.Context, topic *stored.Topic) error {
	return c.change(ctx, func(view *View) error {
		if view.Topics[topic.GetName()].GetUid() == topic.GetUid() {
			for _, subscription := range view.SubscriptionsOf(topic.GetName()) {
				view.removeSubscription(subscription)
			}
			delete(view.Topics, topic.GetName())
			view.doomedLogs[TopicLog(topic.GetUid())] = true
			view.doomedLogs[IndexLog(topic.GetUid())] = true
			view.noteDeletion(topic.GetName(), time.Now().UnixNano())
		}
		return nil
	})
}

// DeleteSubscription removes this very subscription, if it still exists. DeleteDoomedLogs frees its data.
func (c *Catalog) DeleteSubscription(ctx context.Context, subscription *stored.Subscription) error {
	if subscription.GetName() == Notifications {
		// The one made in its place would send every kept notification again.
		return problem.WrongState.Errorf("subscription %s can be deleted only with its topic", Notifications)
	}
	return c.change(ctx, func(view *View) error {
		if view.Subscriptions[subscription.GetName()].GetUid() == subscription.GetUid() {
			view.removeSubscription(subscription)
		}
		return nil
	})
}

func (v *View) removeSubscription(subscription *stored.Subscription) {
	delete(v.Subscriptions, subscription.GetName())
	v.doomedLogs[SubscriptionLog(subscription.GetUid())] = true
	v.doomedLogs[ShelfLog(subscription.GetUid())] = true
}

// DeleteDoomedLogs deletes the streams of what was removed, by this instance or by one that then stopped.
func (c *Catalog) DeleteDoomedLogs(ctx context.Context) error {
	doomed := slices.Collect(maps.Keys(c.View().doomedLogs))
	if len(doomed) == 0 {
		return nil
	}
	for _, name := range doomed {
		if err := c.conn.Log(name).Delete(ctx); err != nil {
			return err
		}
	}
	return c.change(ctx, func(view *View) error {
		for _, name := range doomed {
			delete(view.doomedLogs, name)
		}
		return nil
	})
}

// Trim moves a topic's start forward, provided that its subscriptions are still the ones that yielded.
func (c *Catalog) Trim(ctx context.Context, topic *stored.Topic, yielded []*stored.Subscription, start *stored.TopicStart, horizon int64) error {
	return c.change(ctx, func(view *View) error {
		current := view.Topics[topic.GetName()]
		sameSubscriptions := slices.EqualFunc(view.SubscriptionsOf(topic.GetName()), yielded,
			func(a, b *stored.Subscription) bool { return a.GetUid() == b.GetUid() })
		if current.GetUid() == topic.GetUid() && sameSubscriptions && start.GetSequence() > current.GetStart().GetSequence() {
			trimmed := proto.CloneOf(current)
			trimmed.Start, trimmed.Horizon = start, max(horizon, current.GetHorizon())
			view.Topics[topic.GetName()] = trimmed
		}
		return nil
	})
}

// MarkRestored records that the store was put back to an earlier state: every horizon moves to now,
// because ids published since are forgotten, and every receipt is void.
func (c *Catalog) MarkRestored(ctx context.Context) error {
	return c.change(ctx, func(view *View) error {
		now := time.Now().UnixNano()
		view.ReceiptKey = newReceiptKey()
		view.raiseLeastHorizon(now)
		for name, topic := range view.Topics {
			restored := proto.CloneOf(topic)
			restored.Horizon = max(now, topic.GetHorizon())
			view.Topics[name] = restored
		}
		return nil
	})
}
