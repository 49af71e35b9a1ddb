package service

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/waybill/waybill/internal/ledger"
	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/internal/topic"
)

// Standing is where a message stands on one subscription.
type Standing struct {
	Subscription string
	// Item is nil if the subscription is done with the message.
	Item *ledger.Item
}

// Trace returns where a message stands on each subscription of its topic, or nothing if its id is not known.
func (s *Service) Trace(ctx context.Context, topicName, id string) ([]Standing, error) {
	_, sequence, err := s.locate(ctx, topicName, id)
	if err != nil {
		return nil, err
	}
	standings, err := s.standings(ctx, topicName, id, sequence)
	if sequence == 0 && !slices.ContainsFunc(standings, func(standing Standing) bool { return standing.Item != nil }) {
		return nil, err
	}
	return standings, err
}

func (s *Service) standings(ctx context.Context, topicName, id string, sequence uint64) ([]Standing, error) {
	if err := s.catalog.Sync(ctx); err != nil {
		return nil, err
	}
	return inParallel(s.catalog.View().SubscriptionsOf(topicName), func(definition *stored.Subscription) (Standing, error) {
		found, err := s.Subscription(ctx, definition.GetName())
		if err != nil {
			return Standing{}, err
		}
		item, err := found.Find(ctx, topic.HashID(id), sequence)
		return Standing{definition.GetName(), item}, err
	})
}

// Cancel cancels a scheduled message on every subscription.
func (s *Service) Cancel(ctx context.Context, topicName, id string) error {
	found, sequence, err := s.locate(ctx, topicName, id)
	if err != nil {
		return err
	}
	if sequence != 0 {
		entry, _, err := found.Read(ctx, sequence)
		if err != nil {
			return err
		}
		if entry.DeliverAt == 0 {
			return problem.NotScheduled.Errorf("the message was published without deliver_at, so it cannot be cancelled")
		}
		return found.Cancel(ctx, id, sequence, entry.DeliverAt)
	}
	// A message that is scheduled far ahead outlives its topic's memory of it.
	standings, err := s.standings(ctx, topicName, id, 0)
	if err != nil {
		return err
	}
	for _, standing := range standings {
		if item := standing.Item; item != nil && item.State == ledger.Scheduled {
			return found.Cancel(ctx, id, item.Sequence, item.Due)
		}
	}
	if cancelled, _ := found.Cancelled(topic.HashID(id), 0, math.MaxInt64); cancelled {
		return nil
	}
	return problem.MessageNotFound.Errorf("topic %q has no message with that id that is still scheduled", topicName)
}

// locate returns the sequence of the message with an id, or 0 if the topic keeps none.
func (s *Service) locate(ctx context.Context, topicName, id string) (*topic.Topic, uint64, error) {
	if err := validateID(id); err != nil {
		return nil, 0, err
	}
	found, err := s.Topic(ctx, topicName)
	if err != nil {
		return nil, 0, err
	}
	cell := found.Look(ctx, id, time.Time{}).Cell
	if cell.Unread.Valid() {
		return nil, 0, problem.BrokerUnavailable.Errorf("%s", cell.Unread.Text())
	}
	return found, cell.Position.Sequence, nil
}
