package service

import (
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/filter"
	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/internal/subscription"
	"github.com/waybill/waybill/internal/topic"
)

// TopicInfo is a topic's definition and state. State is nil in a list if the topic is still loading.
type TopicInfo struct {
	Definition *stored.Topic
	State      *topic.State
}

// SubscriptionInfo is a subscription's definition and state. State is nil in a list if it is still loading.
type SubscriptionInfo struct {
	Definition *stored.Subscription
	State      *subscription.State
}

// CreateTopic adds a topic.
func (s *Service) CreateTopic(ctx context.Context, name string, settings catalog.TopicSettings) error {
	return s.catalog.CreateTopic(ctx, name, settings)
}

// UpdateTopic changes a topic's settings. Edit may run more than once.
func (s *Service) UpdateTopic(ctx context.Context, name string, edit func(*catalog.TopicSettings)) error {
	return s.catalog.UpdateTopic(ctx, name, edit)
}

// CreateSubscription adds a subscription.
func (s *Service) CreateSubscription(ctx context.Context, name, topicName, condition string, settings catalog.SubscriptionSettings) error {
	if _, err := filter.Compile(condition); err != nil {
		return err
	}
	return s.catalog.CreateSubscription(ctx, name, topicName, condition, settings)
}

// UpdateSubscription changes a subscription's settings. Edit may run more than once.
func (s *Service) UpdateSubscription(ctx context.Context, name string, edit func(*catalog.SubscriptionSettings)) error {
	return s.catalog.UpdateSubscription(ctx, name, edit)
}

// DescribeTopic returns a topic as it is now.
func (s *Service) DescribeTopic(ctx context.Context, name string) (TopicInfo, error) {
	if err := s.catalog.Sync(ctx); err != nil {
		return TopicInfo{}, err
	}
	found, err := s.Topic(ctx, name)
	if err != nil {
		return TopicInfo{}, err
	}
	return describeTopic(ctx, found)
}

func describeTopic(ctx context.Context, found *topic.Topic) (TopicInfo, error) {
	if err := found.Sync(ctx); err != nil {
		return TopicInfo{Definition: found.Definition()}, err
	}
	return TopicInfo{found.Definition(), new(found.State())}, nil
}

// DescribeSubscription returns a subscription as it is now.
func (s *Service) DescribeSubscription(ctx context.Context, name string) (SubscriptionInfo, error) {
	if err := s.catalog.Sync(ctx); err != nil {
		return SubscriptionInfo{}, err
	}
	found, err := s.Subscription(ctx, name)
	if err != nil {
		return SubscriptionInfo{}, err
	}
	return describeSubscription(ctx, found)
}

func describeSubscription(ctx context.Context, found *subscription.Subscription) (SubscriptionInfo, error) {
	state, err := found.State(ctx)
	if err != nil {
		return SubscriptionInfo{Definition: found.Definition()}, err
	}
	return SubscriptionInfo{found.Definition(), &state}, nil
}

// ListTopics returns the topics that include accepts, by name from a name on, and where the next page begins.
func (s *Service) ListTopics(ctx context.Context, include func(*stored.Topic) bool, from string, limit int) ([]TopicInfo, string, error) {
	if err := s.catalog.Sync(ctx); err != nil {
		return nil, "", err
	}
	page, next := pageOf(s.running.Load().topics, func(t *topic.Topic) bool { return include(t.Definition()) }, from, limit)
	infos, err := inParallel(page, func(found *topic.Topic) (info TopicInfo, _ error) {
		// One topic that cannot answer must not hide the others.
		if info.Definition = found.Definition(); found.Loaded() {
			info, _ = describeTopic(ctx, found)
		}
		return info, nil
	})
	return infos, next, err
}

// ListSubscriptions is like ListTopics.
func (s *Service) ListSubscriptions(ctx context.Context, include func(*stored.Subscription) bool, from string, limit int) ([]SubscriptionInfo, string, error) {
	if err := s.catalog.Sync(ctx); err != nil {
		return nil, "", err
	}
	page, next := pageOf(s.running.Load().subscriptions, func(sub *subscription.Subscription) bool { return include(sub.Definition()) }, from, limit)
	infos, err := inParallel(page, func(found *subscription.Subscription) (info SubscriptionInfo, _ error) {
		if info.Definition = found.Definition(); found.Loaded() {
			info, _ = describeSubscription(ctx, found)
		}
		return info, nil
	})
	return infos, next, err
}

func pageOf[Replica any](byName map[string]Replica, include func(Replica) bool, from string, limit int) (page []Replica, next string) {
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if name < from || !include(byName[name]) {
			continue
		}
		if len(page) == limit {
			return page, name
		}
		page = append(page, byName[name])
	}
	return page, ""
}

// inParallel overlaps the round trips to the broker that each item needs.
func inParallel[In, Out any](items []In, describe func(In) (Out, error)) ([]Out, error) {
	var group errgroup.Group
	group.SetLimit(32)
	described := make([]Out, len(items))
	for i, item := range items {
		group.Go(func() (err error) {
			described[i], err = describe(item)
			return err
		})
	}
	return described, group.Wait()
}

// DeleteTopic deletes a topic and its subscriptions. Without force it refuses to lose anything unsettled.
func (s *Service) DeleteTopic(ctx context.Context, name string, force bool) error {
	if err := s.catalog.Sync(ctx); err != nil {
		return err
	}
	found, err := s.Topic(ctx, name)
	if err == nil && !force {
		err = s.sealIfSettled(ctx, found)
	}
	if err == nil {
		err = s.catalog.DeleteTopic(ctx, found.Definition())
	}
	return err
}

// sealIfSettled leaves no moment at which a message could be confirmed and then go with the topic.
func (s *Service) sealIfSettled(ctx context.Context, found *topic.Topic) error {
	if err := found.Sync(ctx); err != nil {
		return err
	}
	name, checked := found.Definition().GetName(), found.End()
	subscriptions := s.catalog.View().SubscriptionsOf(name)
	if held := found.State().Messages; len(subscriptions) == 0 && held > 0 {
		return problem.HoldsUnsettled.Errorf("topic %q holds %d messages and has no subscription; delete it with force to lose them", name, held)
	}
	if _, err := inParallel(subscriptions, func(definition *stored.Subscription) (struct{}, error) {
		return struct{}{}, s.checkSettled(ctx, definition.GetName())
	}); err != nil {
		return err
	}
	return found.Seal(ctx, checked)
}

func (s *Service) checkSettled(ctx context.Context, name string) error {
	info, err := s.DescribeSubscription(ctx, name)
	if err != nil {
		return err
	}
	if state := info.State; state.Backlog+state.Parked+state.Scheduled+state.DeadLetters > 0 {
		return problem.HoldsUnsettled.Errorf("subscription %q holds %d unsettled messages, %d scheduled ones and %d dead letters; delete with force to lose them",
			name, state.Backlog+state.Parked, state.Scheduled, state.DeadLetters)
	}
	return nil
}

// DeleteSubscription deletes a subscription. Without force it refuses to lose anything unsettled.
func (s *Service) DeleteSubscription(ctx context.Context, name string, force bool) error {
	if err := s.catalog.Sync(ctx); err != nil {
		return err
	}
	found, err := s.Subscription(ctx, name)
	if err == nil && !force {
		err = s.checkSettled(ctx, name)
	}
	if err == nil {
		err = s.catalog.DeleteSubscription(ctx, found.Definition())
	}
	return err
}

// SeekToTime moves a subscription to the first message stored at or after a time, and returns its sequence.
func (s *Service) SeekToTime(ctx context.Context, moved *subscription.Subscription, at time.Time) (uint64, error) {
	source := moved.Topic()
	if err := source.Sync(ctx); err != nil {
		return 0, err
	}
	sequence, err := source.SequenceAt(at)
	if err != nil {
		return 0, err
	}
	// A time that reaches back past what is kept also asks for what only the shelf has.
	// The horizon alone does not show that, because a restore moves it past messages that are kept.
	if state := source.State(); sequence <= state.FirstSequence && !at.After(state.Horizon) {
		sequence = 0
	}
	return moved.Seek(ctx, sequence)
}
