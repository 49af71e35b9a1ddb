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

func (o ordering) set(present bool, major, minor uint64, item *Item) {
	if present {
		o.tree.ReplaceOrInsert(place{major, minor, item})
	} else {
		o.tree.Delete(place{major, minor, nil})
	}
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
	items       map[uint64]*Item
	counts      [stateCount]int
	reasonBytes int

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
		return old
	}
	t.items[sequence] = item
	t.order(item, true)
	return old
}

func (t *table) order(item *Item, present bool) {
	step := -1
	if present {
		step = 1
	}
	t.counts[item.State] += step
	t.reasonBytes += step * len(item.Reason)
	switch item.State {
	case Leased, Retrying:
		t.timers.set(present, uint64(item.Due), item.Sequence, item)
	case Scheduled:
		t.scheduled.set(present, uint64(item.Due), item.Sequence, item)
	case Dead:
		t.dead.set(present, item.Sequence, 0, item)
	case Queued, stateCount:
	}
	if item.ExpireAt != 0 && item.State != Leased && item.State != Dead {
		t.expiries.set(present, uint64(item.ExpireAt), item.Sequence, item)
	}
	if item.Parked() || item.Shelved {
		t.byID.set(present, idPrefix(item.IDHash), item.Sequence, item)
	}
	if item.KeyHash == 0 || !item.active() {
		t.setReady(item, present)
		return
	}
	before := t.headOf(item.KeyHash)
	t.keyed.set(present, item.KeyHash, item.turn, item)
	if after := t.headOf(item.KeyHash); after != before {
		t.setReady(before, false)
		t.setReady(after, true)
	}
}

func (t *table) setReady(item *Item, present bool) {
	if item != nil && item.State == Queued {
		t.ready.set(present, item.turn, item.Sequence, item)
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
