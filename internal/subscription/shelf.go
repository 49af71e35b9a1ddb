package subscription

import (
	"context"
	"errors"
	"slices"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/internal/ledger"
	"github.com/waybill/waybill/internal/topic"
)

const (
	shelfRecordBytes = 512 << 10
	// shelfFraming is about what the shelf adds to a message.
	shelfFraming = 24
	// shelfSlack is how many records may pile up, beyond three for each that the copies in use would fill.
	shelfSlack = 16
	// A shelf holds as much as its topic may, and at least minShelfBytes.
	minShelfBytes = 1 << 30
)

// shelf is the state of a subscription's shelf that belongs to the one goroutine that trims.
type shelf struct {
	// unused is the sequence before which the last sweep found no references, and purged how far that has been freed.
	unused, purged uint64
}

// Floor is the first topic sequence that the subscription needs, leaving aside what it can shelve.
func (s *Subscription) Floor(ctx context.Context) (uint64, error) {
	var floor uint64
	if err := s.replica.Enqueue(ctx, func(m *machine) { floor = m.ledger.Floor(false) }, 0, false).Wait().Err(); err != nil {
		return 0, err
	}
	return floor, nil
}

// Yield gives up what the subscription can of the topic before a sequence, after copying dead letters and
// scheduled messages there to its shelf. It returns how far it has yielded.
func (s *Subscription) Yield(ctx context.Context, before uint64) (uint64, error) {
	var parked []*ledger.Item
	var yielded uint64
	yield := func(m *machine) {
		parked = m.ledger.Select(ledger.MaxItems, func(item *ledger.Item) bool { return item.Parked() && !item.Shelved && item.Sequence < before })
		// What does not fit stays in the topic, which then fills up and refuses.
		parked = m.ledger.FitShelf(parked, max(s.options.Topic.Definition().GetMaxBytes(), minShelfBytes))
		yielded = m.ledger.Yield(before)
	}
	err := s.replica.Do(ctx, yield)
	if err == nil && len(parked) > 0 {
		if err = s.shelve(ctx, parked); err == nil {
			err = s.replica.Do(ctx, yield)
		}
	}
	if err != nil {
		return 0, err
	}
	return yielded, nil
}

// shelve stores copies of the items, and only then points the ledger to them.
func (s *Subscription) shelve(ctx context.Context, items []*ledger.Item) error {
	log := s.options.Shelf
	if err := log.Create(ctx, "Waybill shelf of subscription "+s.Definition().GetName()); err != nil {
		return err
	}
	head, err := log.Head(ctx)
	load := loader{options: &s.options}
	for err == nil && len(items) > 0 {
		record, count := broker.Record{Sequence: head + 1}, 0
		for ; count < len(items) && len(record.Data) < shelfRecordBytes; count++ {
			entry, err := load.entry(ctx, items[count])
			if err != nil {
				return err
			}
			record.Data = topic.AppendToShelf(record.Data, &entry)
		}
		ending := log.Append(ctx, record)
		if ending.Outrun {
			// Another instance is at the same work.
			return nil
		}
		if !ending.Stored {
			return errors.New("copy to the shelf: " + ending.Failure.Text())
		}
		copied := items[:count]
		head, items = ending.Head, items[count:]
		err = s.replica.Do(ctx, func(m *machine) { m.ledger.Shelve(copied, record.Sequence, ending.Head+1) })
	}
	return err
}

// SweepShelf frees the shelf's unused records. If the copies in use are spread thinly, it moves them up.
func (s *Subscription) SweepShelf(ctx context.Context) error {
	// Purging what the previous sweep found unused gives reads that were under way time to finish.
	if s.shelf.unused > s.shelf.purged {
		if err := s.options.Shelf.Purge(ctx, s.shelf.unused); err != nil {
			return err
		}
		s.shelf.purged = s.shelf.unused
	}
	var shelved []*ledger.Item
	var next uint64
	if err := s.replica.Enqueue(ctx, func(m *machine) {
		if shelved, next = nil, m.ledger.Head().ShelfNext; next > 0 {
			shelved = m.ledger.Select(ledger.MaxItems, func(item *ledger.Item) bool { return item.Shelved })
		}
	}, 0, false).Wait().Err(); err != nil || next == 0 {
		return err
	}
	oldest, bytes := next, 0
	for _, item := range shelved {
		oldest, bytes = min(oldest, item.Record), bytes+int(item.Size)+shelfFraming
	}
	// The last record stays, so that the broker always has one to recover its sequence from.
	s.shelf.unused = min(oldest, next-1)
	// A record takes a sequence for each NATS message, so this is about how many a packed shelf would span.
	needed := bytes / min(shelfRecordBytes, s.options.Shelf.Conn().RecordBytes())
	if int(next-oldest) <= 3*needed+shelfSlack {
		return nil
	}
	middle := oldest + (next-oldest)/2
	return s.shelve(ctx, slices.DeleteFunc(shelved, func(item *ledger.Item) bool { return item.Record >= middle }))
}
