package service

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/internal/subscription"
	"github.com/waybill/waybill/internal/topic"
)

const (
	houseInterval = 250 * time.Millisecond
	// Doubts are retired every second, which is within the shortest retry window.
	roundsPerRetire = 4
	roundsPerSweep  = 20
	choreTimeout    = time.Minute
)

// keepHouse trims topics and clears away what is no longer needed. Every instance does, and each step is
// safe to repeat, so none has to be chosen. A step that fails is tried again in a later round.
func (s *Service) keepHouse(ctx context.Context) {
	ticker := time.NewTicker(houseInterval)
	defer ticker.Stop()
	purged := map[*topic.Topic]uint64{}
	var lastTrouble string
	for round := 1; ; round++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if s.options.Conn.Err() != nil || !s.catalog.Loaded() {
			continue
		}
		roundCtx, cancel := context.WithTimeout(ctx, choreTimeout)
		var err error
		purged, err = s.doChores(roundCtx, round, purged)
		cancel()
		if err != nil && ctx.Err() == nil && err.Error() != lastTrouble {
			lastTrouble = err.Error()
			s.options.Logger.Warn("housekeeping is behind; retrying", "error", lastTrouble)
		}
	}
}

// doChores takes and returns how far each topic's log is known to be purged.
func (s *Service) doChores(ctx context.Context, round int, wasPurged map[*topic.Topic]uint64) (map[*topic.Topic]uint64, error) {
	current, purged := s.running.Load(), make(map[*topic.Topic]uint64, len(wasPurged))
	troubles := []error{s.catalog.DeleteDoomedLogs(ctx)}
	if round%roundsPerRetire == 0 {
		troubles = append(troubles, s.retireDoubts(ctx))
	}
	for _, t := range current.topics {
		if purged[t] = wasPurged[t]; !t.Loaded() {
			continue
		}
		err := s.trim(ctx, t)
		if start := t.Definition().GetStart().GetRecord(); err == nil && start > purged[t] {
			if err = t.Purge(ctx); err == nil {
				purged[t] = start
			}
		}
		troubles = append(troubles, err)
	}
	for _, sub := range current.subscriptions {
		if round%roundsPerSweep == 0 && sub.Loaded() {
			troubles = append(troubles, sub.SweepShelf(ctx))
		}
	}
	return purged, errors.Join(troubles...)
}

func (s *Service) retireDoubts(ctx context.Context) error {
	synced := false
	return s.evidence.Retire(ctx, func(topicName, id string) bool {
		if s.running.Load().topics[topicName] != nil {
			return s.resolved(topicName, id)
		}
		// A topic that is gone holds nothing to be in doubt about.
		synced = synced || s.catalog.Sync(ctx) == nil
		return synced && s.running.Load().topics[topicName] == nil
	})
}

// trim drops what every subscription has settled and the topic's settings let go.
func (s *Service) trim(ctx context.Context, t *topic.Topic) error {
	before, worthwhile, err := t.Trimmable(time.Now())
	if err != nil || !worthwhile {
		return err
	}
	definitions := s.catalog.View().SubscriptionsOf(t.Definition().GetName())
	if len(definitions) == 0 {
		return nil
	}
	// Asking first keeps the others from yielding, which a seek cannot undo, what a slow one still needs.
	if before, err = s.least(before, definitions, func(sub *subscription.Subscription) (uint64, error) { return sub.Floor(ctx) }); err != nil {
		return err
	}
	start, _, err := t.CutBefore(before)
	if err != nil || start == nil {
		return err
	}
	target := start.GetSequence()
	if before, err = s.least(target, definitions, func(sub *subscription.Subscription) (uint64, error) { return sub.Yield(ctx, target) }); err != nil {
		return err
	}
	start, horizon, err := t.CutBefore(before)
	if err != nil || start == nil {
		return err
	}
	return s.catalog.Trim(ctx, t.Definition(), definitions, start, horizon)
}

// least is the lowest of limit and what each subscription says. One that is not loaded holds everything back.
func (s *Service) least(limit uint64, definitions []*stored.Subscription, ask func(*subscription.Subscription) (uint64, error)) (uint64, error) {
	answers, err := inParallel(definitions, func(definition *stored.Subscription) (uint64, error) {
		if sub := s.running.Load().byUID[definition.GetUid()]; sub != nil && sub.Loaded() {
			return ask(sub)
		}
		return 0, nil
	})
	return slices.Min(append(answers, limit)), err
}
