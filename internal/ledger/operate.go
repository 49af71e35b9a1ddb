package ledger

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// SetPaused stops or resumes hand-outs.
func (l *Ledger) SetPaused(paused bool) { l.head.Paused = paused }

// Seek moves the subscription to the requested sequence, or as near as what is kept allows, and returns
// where that is. Messages from there on are read again; earlier ones are skipped unless they are parked.
func (l *Ledger) Seek(requested, firstKept, topicEnd uint64) uint64 {
	target := max(min(requested, topicEnd), firstKept, l.head.Yielded)
	for _, sequence := range slices.Sorted(maps.Keys(l.items)) {
		switch item := *l.items[sequence]; {
		case sequence >= target, item.active() && sequence < requested:
			l.put(sequence, nil)
		case item.active():
			// It was asked for, and only the shelf still has it.
			item.State, item.Due, item.Deliveries, item.open = Queued, 0, 0, false
			l.replace(item)
		}
	}
	clear(l.round.ended)
	l.head.Incarnation++
	// Going forward, the cursor still reads what is skipped, to find scheduled messages and their cancellations.
	l.head.Cursor, l.head.SkipBefore, l.head.SkipAt = min(l.head.Cursor, target), target, l.round.now
	return target
}

// DeadLetters returns up to limit dead letters, from a sequence on.
func (l *Ledger) DeadLetters(from uint64, limit int) (found []*Item) {
	for _, item := range l.dead.from(from) {
		if len(found) == limit {
			break
		}
		found = append(found, item)
	}
	return found
}

// Redrive queues a dead letter again, with a fresh count and no expiry, if it is still the same dead letter.
func (l *Ledger) Redrive(dead *Item) {
	if current := l.stillDead(dead); current != nil {
		item := *current
		item.Deliveries, item.ExpireAt, item.Cause, item.Reason, item.QueuedAt = 0, 0, 0, "", l.round.now
		l.enqueue(item)
	}
}

// Discard drops a dead letter, if it is still the same dead letter.
func (l *Ledger) Discard(dead *Item) {
	if current := l.stillDead(dead); current != nil {
		l.finish(current, false)
	}
}

// stillDead does not match a message that was redriven and has died again since.
func (l *Ledger) stillDead(dead *Item) *Item {
	if item := l.items[dead.Sequence]; item != nil && item.State == Dead && item.Due == dead.Due {
		return item
	}
	return nil
}

// SelectFrom is Select from a sequence on. Where items lie close together it visits only the page's own,
// so that paging through all of them takes time in proportion to their number.
func (l *Ledger) SelectFrom(from uint64, limit int, matches func(*Item) bool) (found []*Item) {
	for sequence := from; sequence-from < uint64(len(l.items)); sequence++ {
		if item := l.items[sequence]; item != nil && matches(item) {
			if found = append(found, item); len(found) == limit {
				return found
			}
		}
	}
	return l.Select(limit, func(item *Item) bool { return item.Sequence >= from && matches(item) })
}

// Select returns the first items that match, by sequence, up to limit.
func (l *Ledger) Select(limit int, matches func(*Item) bool) (found []*Item) {
	// Dropping the later half now and then spares a short page the sorting of everything.
	last := uint64(math.MaxUint64)
	for sequence, item := range l.items {
		if sequence > last || !matches(item) {
			continue
		}
		if found = append(found, item); len(found) == 2*limit {
			slices.SortFunc(found, BySequence)
			found, last = found[:limit], found[limit-1].Sequence
		}
	}
	slices.SortFunc(found, BySequence)
	return found[:min(len(found), limit)]
}

// BySequence orders items as their topic does.
func BySequence(a, b *Item) int { return cmp.Compare(a.Sequence, b.Sequence) }

// OldestActive is the earliest time since which an unsettled item has been in the queue, or 0.
func (l *Ledger) OldestActive() (oldest int64) {
	if l.Active() == 0 {
		return 0
	}
	for _, item := range l.items {
		if item.active() && (oldest == 0 || item.QueuedAt < oldest) {
			oldest = item.QueuedAt
		}
	}
	return oldest
}

// Floor is the first topic sequence that the subscription needs. Parked items count only if asked for,
// since they can be shelved.
func (l *Ledger) Floor(withParked bool) uint64 {
	floor := l.head.Cursor
	if !withParked && l.Active() == 0 {
		return floor
	}
	for _, item := range l.items {
		if !item.Shelved && (withParked || item.active()) {
			floor = min(floor, item.Sequence)
		}
	}
	return floor
}

// Yield gives up as much of the topic before the sequence as is not needed, and returns how far that goes.
func (l *Ledger) Yield(before uint64) uint64 {
	l.head.Yielded = max(l.head.Yielded, min(before, l.Floor(true)))
	return l.head.Yielded
}

// FitShelf returns as many of the first items as leave the shelf within its limit.
func (l *Ledger) FitShelf(items []*Item, limit uint64) []*Item {
	bytes := uint64(l.shelvedBytes)
	for i, item := range items {
		if bytes += uint64(item.Size); bytes > limit {
			return items[:i]
		}
	}
	return items
}

// Shelve points items to their copies in a shelf record, which spans the sequences from record up to next.
// An earlier record gains no references, so one that has none can be purged without a race.
func (l *Ledger) Shelve(copied []*Item, record, next uint64) {
	if record < l.head.ShelfNext {
		return
	}
	l.head.ShelfNext = next
	for _, original := range copied {
		// One that was redriven meanwhile holds its place in the topic again.
		if current := l.items[original.Sequence]; current != nil && (current.Shelved || current.Parked()) {
			item := *current
			item.Shelved, item.Record = true, record
			l.replace(item)
		}
	}
}
