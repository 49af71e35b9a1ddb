package ledger

import (
	"encoding/binary"
	"iter"

	"github.com/google/btree"

	"github.com/waybill/waybill/internal/idindex"
)

// place is an item's position in one ordering.
type place struct {
	major, minor uint64
	item         *Item
}

type ordering struct{ tree *btree.BTreeG[place] }

func newOrdering() ordering {
	return ordering{btree.NewG(16, func(a, b place) bool { return a.major < b.major || a.major == b.major && a.minor < b.minor })}
}

// set returns the item that had the place, or nil.
func (o ordering) set(present bool, major, minor uint64, item *Item) *Item {
	var old place
	if present {
		old, _ = o.tree.ReplaceOrInsert(place{major, minor, item})
	} else {
		old, _ = o.tree.Delete(place{major, minor, nil})
	}
	return old.item
}

func (o ordering) first() *Item {
	least, _ := o.tree.Min()
	return least.item
}

func (o ordering) from(major uint64) iter.Seq2[uint64, *Item] {
	return func(yield func(uint64, *Item) bool) {
		o.tree.AscendGreaterOrEqual(place{major: major}, func(p place) bool { return yield(p.major, p.item) })
	}
}

// table holds the items, and keeps every ordering of them in step. The orderings depend only on which
// items it holds, not on the order in which they were put, so undoing and replaying need no care.
type table struct {
	items        map[uint64]*Item
	counts       [stateCount]int
	reasonBytes  int
	shelvedBytes int64
	readyBytes   int64

	// ready has the queued items that no earlier one with the same key holds up, by turn.
	ready ordering
	// keyed has the active items that have a key, by key and turn.
	keyed ordering
	// timers has leases and retries, and scheduled has scheduled items, by when they are due.
	timers, scheduled ordering
	expiries          ordering
	dead              ordering
	// byID has the items whose id the topic may forget while they are tracked.
	byID ordering
}

func newTable() table {
	return table{
		items: map[uint64]*Item{}, ready: newOrdering(), keyed: newOrdering(), timers: newOrdering(),
		scheduled: newOrdering(), expiries: newOrdering(), dead: newOrdering(), byID: newOrdering(),
	}
}

// set replaces the item at a sequence, or removes it if item is nil, and returns what was there.
func (t *table) set(sequence uint64, item *Item) *Item {
	old := t.items[sequence]
	if old != nil {
		t.order(old, false)
	}
	if item == nil {
		delete(t.items, sequence)
	} else {
		t.items[sequence] = item
		t.order(item, true)
	}
	if old.waitsOnKey() && item.waitsOnKey() && old.KeyHash == item.KeyHash && old.turn == item.turn {
		t.keepPlace(old, item)
	} else {
		t.queue(old, false)
		t.queue(item, true)
	}
	return old
}

func (t *table) order(item *Item, present bool) {
	step := -1
	if present {
		step = 1
	}
	t.counts[item.State] += step
	t.reasonBytes += step * len(item.Reason)
	if item.Shelved {
		t.shelvedBytes += int64(step) * int64(item.Size)
	}
	switch item.State {
	case Leased, Retrying:
		t.timers.set(present, uint64(item.Due), item.Sequence, item)
	case Scheduled:
		t.scheduled.set(present, uint64(item.Due), item.Sequence, item)
	case Dead:
		t.dead.set(present, item.Sequence, 0, item)
	case Queued, Suspended, stateCount:
	}
	// A scheduled item expires only once it is queued, since it may have been cancelled.
	if item.ExpireAt != 0 && (item.State == Queued || item.State == Retrying) {
		t.expiries.set(present, uint64(item.ExpireAt), item.Sequence, item)
	}
	if item.Parked() || item.Shelved {
		t.byID.set(present, idPrefix(item.IDHash), item.Sequence, item)
	}
}

func (i *Item) waitsOnKey() bool { return i != nil && i.KeyHash != 0 && i.active() }

// queue adds an item, which may be nil, to the ready and keyed orderings, or takes it out of them.
func (t *table) queue(item *Item, present bool) {
	if !item.waitsOnKey() {
		t.setReady(item, present)
		return
	}
	if !present {
		t.keyed.set(false, item.KeyHash, item.turn, nil)
	}
	if other := t.headOf(item.KeyHash); other == nil || other.turn > item.turn {
		t.setReady(item, present)
		t.setReady(other, !present)
	}
	if present {
		t.keyed.set(true, item.KeyHash, item.turn, item)
	}
}

// keepPlace is a shorter way to replace a keyed item whose place in the queue stays the same.
func (t *table) keepPlace(old, item *Item) {
	t.keyed.set(true, item.KeyHash, item.turn, item)
	t.setReady(old, false)
	if item.State == Queued && t.headOf(item.KeyHash) == item {
		t.setReady(item, true)
	}
}

func (t *table) setReady(item *Item, present bool) {
	if item == nil || item.State != Queued {
		return
	}
	if old := t.ready.set(present, item.turn, item.Sequence, item); old != nil {
		t.readyBytes -= int64(old.Size)
	}
	if present {
		t.readyBytes += int64(item.Size)
	}
}

func (t *table) headOf(keyHash uint64) (head *Item) {
	t.keyed.tree.AscendGreaterOrEqual(place{major: keyHash}, func(p place) bool {
		if p.major == keyHash {
			head = p.item
		}
		return false
	})
	return head
}

func idPrefix(id idindex.Hash) uint64 { return binary.BigEndian.Uint64(id[:]) }

// WithID returns the parked or shelved items that have the id, oldest first. There is more than one
// only if the id was published again after its topic had forgotten it.
func (t *table) WithID(id idindex.Hash) (found []*Item) {
	for prefix, item := range t.byID.from(idPrefix(id)) {
		if prefix != idPrefix(id) {
			break
		}
		if item.IDHash == id {
			found = append(found, item)
		}
	}
	return found
}

// Item returns the item at a sequence, or nil.
func (t *table) Item(sequence uint64) *Item { return t.items[sequence] }

// Count is the number of items in a state.
func (t *table) Count(state State) int { return t.counts[state] }

// Ready is the number of items that could be handed out at once.
func (t *table) Ready() int { return t.ready.tree.Len() }

// ReadyBytes is the size of the messages that could be handed out at once.
func (t *table) ReadyBytes() int64 { return t.readyBytes }

// Active is the number of items that have a place in the queue, those in flight included.
func (t *table) Active() int { return t.counts[Queued] + t.counts[Leased] + t.counts[Retrying] }
