package subscription

import (
	"context"
	"math"
	"slices"

	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/ledger"
	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/topic"
)

// deadLettersPerRound lets deliveries go on while many dead letters are cleared.
const deadLettersPerRound = 5000

// SetPaused stops or resumes new deliveries.
func (s *Subscription) SetPaused(ctx context.Context, paused bool) error {
	return s.replica.Do(ctx, func(m *machine) { m.ledger.SetPaused(paused) })
}

// Seek moves the subscription to a sequence, or as near as what is kept allows, and returns where that is.
func (s *Subscription) Seek(ctx context.Context, requested uint64) (uint64, error) {
	if s.Definition().GetName() == catalog.Notifications {
		// Every remembered recipient would be notified again, also after the notification's expiry.
		return 0, problem.WrongState.Errorf("subscription %s cannot be moved; resend single deliveries instead", catalog.Notifications)
	}
	source := s.options.Topic
	var reached uint64
	var proposed ledger.Head
	if err := s.operate(ctx, func(m *machine) {
		// If this very seek was stored without an answer, doing it again would void the deliveries since.
		if head := m.ledger.Head(); reached != 0 && head.Incarnation == proposed.Incarnation && head.SkipAt == proposed.SkipAt {
			return
		}
		reached = m.ledger.Seek(requested, source.Definition().GetStart().GetSequence(), source.End().Sequence)
		proposed = m.ledger.Head()
	}); err != nil {
		return 0, err
	}
	return reached, nil
}

// DeadLetters lists dead letters from a sequence on.
func (s *Subscription) DeadLetters(ctx context.Context, from uint64, limit int) (Page, error) {
	var items []*ledger.Item
	var total int
	if err := s.inspect(ctx, func(m *machine) {
		items, total = m.ledger.DeadLetters(from, limit+1), m.ledger.Count(ledger.Dead)
	}); err != nil {
		return Page{}, err
	}
	page, err := s.load(ctx, items, limit)
	page.Total = uint64(total)
	return page, err
}

// DeadLetter returns the latest dead letter with the id.
func (s *Subscription) DeadLetter(ctx context.Context, id string) (Listed, error) {
	items, err := s.selectDead(ctx, Selection{IDs: []string{id}})
	if err != nil {
		return Listed{}, err
	}
	if len(items) == 0 {
		return Listed{}, problem.MessageNotFound.Errorf("subscription %q has no dead letter with that id", s.Definition().GetName())
	}
	page, err := s.load(ctx, items[len(items)-1:], 1)
	if err != nil {
		return Listed{}, err
	}
	return page.Messages[0], nil
}

// Selection names dead letters: all, or those with the ids.
type Selection struct {
	All bool
	IDs []string
}

func (s *Subscription) selectDead(ctx context.Context, selection Selection) ([]*ledger.Item, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	var selected []*ledger.Item
	ids := slices.Compact(slices.Sorted(slices.Values(selection.IDs)))
	if err := s.inspect(ctx, func(m *machine) {
		if selected = nil; selection.All {
			selected = m.ledger.DeadLetters(0, math.MaxInt)
		}
		for _, id := range ids {
			selected = append(selected, slices.DeleteFunc(m.ledger.WithID(topic.HashID(id)), func(item *ledger.Item) bool { return item.State != ledger.Dead })...)
		}
	}); err != nil {
		return nil, err
	}
	slices.SortFunc(selected, ledger.BySequence)
	return selected, nil
}

// Redrive queues the selected dead letters again, in topic order, and reports after each step.
func (s *Subscription) Redrive(ctx context.Context, selection Selection, progress func(done, total int) error) error {
	return s.clearDead(ctx, selection, (*ledger.Ledger).Redrive, progress)
}

// Discard drops the selected dead letters, and reports after each step.
func (s *Subscription) Discard(ctx context.Context, selection Selection, progress func(done, total int) error) error {
	return s.clearDead(ctx, selection, (*ledger.Ledger).Discard, progress)
}

func (s *Subscription) clearDead(ctx context.Context, selection Selection, act func(*ledger.Ledger, *ledger.Item), progress func(done, total int) error) error {
	selected, err := s.selectDead(ctx, selection)
	if err != nil {
		return err
	}
	if len(selected) == 0 {
		return progress(0, 0)
	}
	done := 0
	for step := range slices.Chunk(selected, deadLettersPerRound) {
		stepCtx, cancel := context.WithTimeout(ctx, checkTimeout)
		err := s.replica.Enqueue(stepCtx, func(m *machine) {
			for _, item := range step {
				act(m.ledger, item)
			}
		}, len(step)*settlementBytes, false).Wait().Err()
		cancel()
		if done += len(step); err == nil {
			err = progress(done, len(selected))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
