package service

import (
	"context"
	"sync/atomic"

	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/internal/subscription"
	"github.com/waybill/waybill/internal/topic"
	"github.com/waybill/waybill/publish"
)

// running has a replica for each definition of one view of the catalog. Its maps never change.
type running struct {
	receiptKey    []byte
	topics        map[string]*topic.Topic
	subscriptions map[string]*subscription.Subscription
	byUID         map[uint64]*subscription.Subscription
	// wasLoaded keeps a topic that is created later, or one that breaks, from making the whole instance unready.
	wasLoaded atomic.Bool
}

func (r *running) loaded() bool {
	if r.wasLoaded.Load() {
		return true
	}
	for _, t := range r.topics {
		if !t.Loaded() {
			return false
		}
	}
	for _, s := range r.subscriptions {
		if !s.Loaded() {
			return false
		}
	}
	r.wasLoaded.Store(true)
	return true
}

// reconcile starts, reconfigures and stops replicas to match a new view. Topics go first, so that a new
// subscription never sees a start that the catalog has already moved.
func (s *Service) reconcile(view *catalog.View) {
	old := s.running.Load()
	next := &running{
		receiptKey: view.ReceiptKey, topics: map[string]*topic.Topic{},
		subscriptions: map[string]*subscription.Subscription{}, byUID: map[uint64]*subscription.Subscription{},
	}
	next.wasLoaded.Store(old.receiptKey != nil && old.loaded())
	for name, definition := range view.Topics {
		next.topics[name] = s.runTopic(old.topics[name], definition)
	}
	for name, definition := range view.Subscriptions {
		replica := s.runSubscription(old.byUID[definition.GetUid()], definition, next.topics[definition.GetTopic()])
		next.subscriptions[name], next.byUID[definition.GetUid()] = replica, replica
	}
	s.running.Store(next)

	// Stopping waits for a replica, which may be waiting for the catalog.
	for name, replica := range old.subscriptions {
		if next.subscriptions[name] != replica {
			text := "subscription " + name + " was deleted"
			s.closing.Go(func() {
				replica.Close(publish.CodeReceiptStale.Failure(text), problem.SubscriptionNotFound.Errorf("%s", text))
			})
		}
	}
	for name, replica := range old.topics {
		if next.topics[name] != replica {
			s.closing.Go(func() { replica.Close(publish.CodeTopicNotFound.Failure("topic " + name + " was deleted")) })
		}
	}
}

func (s *Service) runTopic(existing *topic.Topic, definition *stored.Topic) *topic.Topic {
	if existing != nil && existing.Definition().GetUid() == definition.GetUid() {
		if existing.Definition() != definition {
			existing.Configure(definition)
		}
		return existing
	}
	return topic.Start(definition, topic.Options{
		Log: s.options.Conn.Log(catalog.TopicLog(definition.GetUid())), Cache: s.cache, IndexDir: s.indexDir,
		Logger: s.options.Logger.With("topic", definition.GetName()), Refresh: s.catalog.Sync,
		IndexLog: s.options.Conn.Log(catalog.IndexLog(definition.GetUid())),
	})
}

func (s *Service) runSubscription(existing *subscription.Subscription, definition *stored.Subscription, source *topic.Topic) *subscription.Subscription {
	if existing != nil {
		existing.Configure(definition)
		return existing
	}
	conn, uid := s.options.Conn, definition.GetUid()
	started := subscription.Start(definition, subscription.Options{
		Log: conn.Log(catalog.SubscriptionLog(uid)), Shelf: conn.Log(catalog.ShelfLog(uid)), Topic: source, Cache: s.cache,
		Logger: s.options.Logger.With("subscription", definition.GetName()), Signer: s.signer, Rider: s.options.Rider,
	})
	if s.draining.Load() {
		started.StopReceiving(problem.ShuttingDown.Errorf(shuttingDown))
	}
	return started
}

// Topic returns a topic's replica.
func (s *Service) Topic(ctx context.Context, name string) (*topic.Topic, error) {
	return find(ctx, s, func(r *running) *topic.Topic { return r.topics[name] }, func() error { return catalog.NoTopic(name) })
}

// Subscription returns a subscription's replica.
func (s *Service) Subscription(ctx context.Context, name string) (*subscription.Subscription, error) {
	return find(ctx, s, func(r *running) *subscription.Subscription { return r.subscriptions[name] }, func() error { return catalog.NoSubscription(name) })
}

// find asks the broker before it says that something is absent, since another instance may just have created it.
func find[Replica any](ctx context.Context, s *Service, pick func(*running) *Replica, absent func() error) (*Replica, error) {
	if found := pick(s.running.Load()); found != nil {
		return found, nil
	}
	if err := absent(); problem.InvalidArgument.Is(err) {
		return nil, err
	}
	declaring := s.declaring.Load()
	if err := s.catalog.Sync(ctx); err != nil {
		return nil, err
	}
	if found := pick(s.running.Load()); found != nil {
		return found, nil
	}
	if declaring {
		return nil, problem.BrokerUnavailable.Errorf("the topics and subscriptions of the configuration are still being created")
	}
	return nil, absent()
}
