package book

import (
	"cmp"
	"hash/maphash"
	"iter"
	"maps"
	"slices"

	"github.com/google/btree"
)

// place is a delivery's position in one ordering.
type place struct {
	rank uint64
	key  Key
}

type ordering struct{ tree *btree.BTreeG[place] }

func newOrdering() ordering {
	return ordering{btree.NewG(16, func(a, b place) bool {
		if a.rank != b.rank {
			return a.rank < b.rank
		}
		return a.key.Sequence < b.key.Sequence || a.key.Sequence == b.key.Sequence && a.key.Index < b.key.Index
	})}
}

func (o ordering) set(present bool, rank uint64, key Key) {
	if present {
		o.tree.ReplaceOrInsert(place{rank, key})
	} else {
		o.tree.Delete(place{rank, key})
	}
}

func (o ordering) from(rank uint64, key Key) iter.Seq[place] {
	return func(yield func(place) bool) { o.tree.AscendGreaterOrEqual(place{rank, key}, yield) }
}

// Tally counts deliveries by state.
type Tally [stateCount]int32

// Moving counts those that will go on without an operator.
func (t Tally) Moving() int { return int(t[Waiting] + t[Sending] + t[Reconciling]) }

// message is the deliveries of one message, by index.
type message struct {
	deliveries []*Delivery
	tally      Tally
	present    int
	// finishedAt is its rank among the finished messages, or 0.
	finishedAt uint64
}

// table holds the deliveries, and keeps every ordering of them in step.
type table struct {
	// keepsFailed says that a failed delivery is a dead letter, and so is not finished.
	keepsFailed bool
	messages    map[uint64]*message
	tally       Tally
	unreported  map[uint64]Key
	lastSending map[string]int64
	seed        maphash.Seed

	lanes                             map[Lane]ordering
	timers, byState, byRevision, byID ordering
	// finished has the messages that may be forgotten, by when they finished.
	finished           ordering
	finishedDeliveries int
}

func newTable(keepsFailed bool) table {
	return table{
		keepsFailed: keepsFailed, messages: map[uint64]*message{}, unreported: map[uint64]Key{}, seed: maphash.MakeSeed(), lanes: map[Lane]ordering{},
		lastSending: map[string]int64{}, timers: newOrdering(), byState: newOrdering(), byRevision: newOrdering(), byID: newOrdering(), finished: newOrdering(),
	}
}

// set replaces the delivery with a key, or removes it if d is nil, and returns what was there.
func (t *table) set(key Key, d *Delivery) (old *Delivery) {
	m, whole := t.messages[key.Sequence], Key{Sequence: key.Sequence}
	switch {
	case d == nil && t.Get(key) == nil:
		return nil
	case m == nil:
		m = &message{}
		t.messages[key.Sequence] = m
		t.byID.set(true, maphash.String(t.seed, d.MessageID), whole)
	case m.finishedAt != 0:
		t.finished.set(false, m.finishedAt, whole)
		t.finishedDeliveries, m.finishedAt = t.finishedDeliveries-m.present, 0
	}
	if missing := int(key.Index) + 1 - len(m.deliveries); missing > 0 {
		m.deliveries = append(m.deliveries, make([]*Delivery, missing)...)
	}
	old, m.deliveries[key.Index] = m.deliveries[key.Index], d
	t.order(m, old, -1)
	t.order(m, d, +1)
	switch {
	case m.present == 0:
		delete(t.messages, key.Sequence)
		t.byID.set(false, maphash.String(t.seed, old.MessageID), whole)
	case t.unfinished(m.tally) == 0:
		m.finishedAt = cmp.Or(d, old).Revision
		t.finished.set(true, m.finishedAt, whole)
		t.finishedDeliveries += m.present
	}
	return old
}

func (t *table) unfinished(tally Tally) int {
	count := tally.Moving() + int(tally[Parked])
	if t.keepsFailed {
		count += int(tally[Failed])
	}
	return count
}

func (t *table) order(m *message, d *Delivery, step int32) {
	if d == nil {
		return
	}
	present := step > 0
	m.present += int(step)
	m.tally[d.State] += step
	t.tally[d.State] += step
	t.byState.set(present, uint64(d.State), d.Key)
	t.byRevision.set(present, d.Revision, d.Key)
	if wake := d.wake(); wake != 0 {
		t.timers.set(present, uint64(wake), d.Key)
	}
	if d.State == Waiting && !d.Queued {
		lane, exists := t.lanes[d.lane()]
		if !exists {
			lane = newOrdering()
			t.lanes[d.lane()] = lane
		}
		lane.set(present, uint64(d.Due), d.Key)
	}
	if present && d.State == Sending && len(d.Contacts) > 0 {
		t.lastSending[d.Provider()] = max(t.lastSending[d.Provider()], d.UpdatedAt)
	}
	if delete(t.unreported, d.Unreported); present && d.Unreported != 0 {
		t.unreported[d.Unreported] = d.Key
	}
}

// Get returns the delivery with a key, or nil.
func (t *table) Get(key Key) *Delivery {
	if m := t.messages[key.Sequence]; m != nil && int(key.Index) < len(m.deliveries) {
		return m.deliveries[key.Index]
	}
	return nil
}

// Of returns a message's deliveries.
func (t *table) Of(sequence uint64) []*Delivery {
	if m := t.messages[sequence]; m != nil {
		return slices.Clone(m.deliveries)
	}
	return nil
}

// TallyOf counts a message's deliveries.
func (t *table) TallyOf(sequence uint64) Tally {
	if m := t.messages[sequence]; m != nil {
		return m.tally
	}
	return Tally{}
}

// LastSending is when a notification was last seen on its way to the provider, or 0. It is a hint, and is not stored.
func (t *table) LastSending(provider string) int64 { return t.lastSending[provider] }

// Tally counts all deliveries.
func (t *table) Tally() Tally { return t.tally }

// WithID returns the deliveries of the messages with an id, in order. There is more than one such message
// only if the id was used again after its topic had forgotten it.
func (t *table) WithID(id string) (found []*Delivery) {
	hash := maphash.String(t.seed, id)
	for p := range t.byID.from(hash, Key{}) {
		if p.rank != hash {
			break
		}
		if deliveries := t.Of(p.key.Sequence); deliveries[0].MessageID == id {
			found = append(found, deliveries...)
		}
	}
	return found
}

// Unreported returns the delivery whose last attempt has this nonce and no word from its sender, or nil.
func (t *table) Unreported(nonce uint64) *Delivery {
	if key, found := t.unreported[nonce]; found {
		return t.Get(key)
	}
	return nil
}

func (t *table) first(o ordering) *Delivery {
	if o.tree != nil {
		if p, found := o.tree.Min(); found {
			return t.Get(p.key)
		}
	}
	return nil
}

// First returns the delivery in a lane that is due first, or nil.
func (t *table) First(lane Lane) *Delivery { return t.first(t.lanes[lane]) }

// Lanes yields the lanes that have been used.
func (t *table) Lanes() iter.Seq[Lane] { return maps.Keys(t.lanes) }

// CountDue counts up to limit of a lane's deliveries that are due, and returns when the next one is, or 0.
func (t *table) CountDue(lane Lane, now int64, limit int) (count int, next int64) {
	if o, used := t.lanes[lane]; used {
		for p := range o.from(0, Key{}) {
			if int64(p.rank) > now {
				return count, int64(p.rank)
			}
			if count++; count == limit {
				break
			}
		}
	}
	return count, 0
}

// NextTimer returns the delivery that the policy must next be asked about, and when, or nil.
func (t *table) NextTimer() (*Delivery, int64) {
	if d := t.first(t.timers); d != nil {
		return d, d.wake()
	}
	return nil, 0
}

// InState yields the deliveries in a state, in order from a key on.
func (t *table) InState(state State, from Key) iter.Seq[*Delivery] {
	return func(yield func(*Delivery) bool) {
		for p := range t.byState.from(uint64(state), from) {
			if p.rank != uint64(state) || !yield(t.Get(p.key)) {
				return
			}
		}
	}
}

// ChangedAfter returns up to limit deliveries, in the order of their last change.
func (t *table) ChangedAfter(revision uint64, limit int) (found []*Delivery) {
	for p := range t.byRevision.from(revision+1, Key{}) {
		if found = append(found, t.Get(p.key)); len(found) == limit {
			break
		}
	}
	return found
}
