// Package ledger is a subscription's state: where it stands in its topic, and what has become of each
// message under way. It is pure: time comes in as an argument, and records go out as bytes.
//
// Changes are made in rounds. A round is tentative from Begin until Commit or Rollback, and its record
// lists the items that changed as they stand afterwards. Replaying a log therefore repeats no decision,
// and does not depend on the settings or the version that made it.
package ledger

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/waybill/waybill/internal/stored"
)

const (
	// MaxItems bounds the messages that are in flight, waiting to be retried, held up by their key,
	// scheduled or dead. At the limit the subscription reads no further in its topic.
	MaxItems = 500_000
	// maxReasonBytes bounds all dead letters' reasons together. Past it, new ones are cut to shortReasonBytes.
	maxReasonBytes   = 32 << 20
	shortReasonBytes = 64
)

// Policy is a subscription's settings.
type Policy struct {
	Lease, Backoff, MaxBackoff time.Duration
	MaxDeliveries              uint32
	// StartedAt is since when this instance could have taken a settlement.
	StartedAt time.Time
}

// Head is the part of the state that is not about one message. stored.LedgerHead describes the fields.
type Head struct {
	Incarnation uint64
	Paused      bool
	Cursor      uint64
	SkipBefore  uint64
	SkipAt      int64
	Yielded     uint64
	ShelfNext   uint64

	lastTurn uint64
}

// Ledger is one subscription's state.
type Ledger struct {
	table
	head    Head
	endings endings
	round   round
}

type round struct {
	record uint64
	now    int64
	policy Policy
	// head and before are what Rollback restores.
	head    Head
	before  map[uint64]*Item
	touched []uint64
	ended   map[uint64]ending
}

// New returns the state of a subscription that has done nothing yet.
func New() *Ledger {
	return &Ledger{table: newTable(), endings: newEndings(), round: round{before: map[uint64]*Item{}, ended: map[uint64]ending{}}}
}

// Head returns where the subscription stands.
func (l *Ledger) Head() Head { return l.head }

// Begin starts the round that is to be stored as the given record.
func (l *Ledger) Begin(record uint64, now time.Time, policy Policy) {
	l.round.record, l.round.now, l.round.policy, l.round.head = record, now.UnixNano(), policy, l.head
}

func (l *Ledger) put(sequence uint64, item *Item) {
	old := l.set(sequence, item)
	if _, seen := l.round.before[sequence]; !seen {
		l.round.before[sequence] = old
		l.round.touched = append(l.round.touched, sequence)
	}
}

// replace puts a changed copy of an item in its place.
func (l *Ledger) replace(item Item) *Item {
	l.put(item.Sequence, &item)
	return &item
}

// Change returns the round's record, or nil if it changed nothing.
func (l *Ledger) Change() []byte {
	if len(l.round.touched) == 0 && l.head == l.round.head {
		return nil
	}
	var items []*Item
	change := &stored.LedgerChange{}
	for _, sequence := range l.round.touched {
		if item := l.items[sequence]; item != nil {
			items = append(items, item)
		} else {
			change.Removed = append(change.Removed, sequence)
		}
		if ended, found := l.round.ended[sequence]; found {
			change.Endings = append(change.Endings, ended.encode(sequence))
		}
	}
	return l.encode(change, items, 0)
}

// Snapshot returns a record that stands for all earlier ones. It is taken between rounds.
func (l *Ledger) Snapshot() []byte {
	items := make([]*Item, 0, len(l.items))
	for _, item := range l.items {
		items = append(items, item)
	}
	return l.encode(&stored.LedgerChange{Endings: l.endings.encode()}, items, l.endings.lostThrough)
}

func (l *Ledger) encode(change *stored.LedgerChange, items []*Item, endingsLostThrough uint64) []byte {
	head := l.head
	change.Head = &stored.LedgerHead{
		Incarnation: head.Incarnation, Paused: head.Paused, Cursor: head.Cursor, SkipBefore: head.SkipBefore, SkipAt: head.SkipAt,
		Yielded: head.Yielded, LastTurn: head.lastTurn, ShelfNext: head.ShelfNext, EndingsLostThrough: endingsLostThrough,
	}
	record := append(make([]byte, 0, 80*len(items)+4*len(change.GetRemoved())+128), stored.Encode(change)...)
	const fieldItems = 2
	var encoded []byte
	for _, item := range items {
		encoded = item.appendTo(encoded[:0])
		record = stored.AppendText(record, fieldItems, encoded)
	}
	return record
}

// Commit makes the round final.
func (l *Ledger) Commit() {
	if l.head.Incarnation != l.round.head.Incarnation {
		l.endings = newEndings()
	}
	if len(l.round.ended) > 0 {
		for _, sequence := range l.round.touched {
			if ended, found := l.round.ended[sequence]; found {
				l.endings.add(sequence, ended)
			}
		}
	}
	l.endRound()
}

// Rollback undoes the round.
func (l *Ledger) Rollback() {
	// Emptying first means that two items never share a turn on the way.
	for _, sequence := range l.round.touched {
		l.set(sequence, nil)
	}
	for _, sequence := range l.round.touched {
		l.set(sequence, l.round.before[sequence])
	}
	l.head = l.round.head
	l.endRound()
}

func (l *Ledger) endRound() {
	// Clearing takes time in proportion to the most that the map ever held.
	switch touched := l.round.touched; {
	case len(touched) > 20_000:
		l.round.before, l.round.touched = map[uint64]*Item{}, nil
	case len(touched) > 256:
		clear(l.round.before)
	default:
		for _, sequence := range touched {
			delete(l.round.before, sequence)
		}
	}
	l.round.touched = l.round.touched[:0]
	clear(l.round.ended)
}

// Apply folds in a stored record, between rounds, and returns the items that it handed out.
func (l *Ledger) Apply(record []byte) (handedOut []*Item, err error) {
	var change stored.LedgerChange
	if err := proto.Unmarshal(record, &change); err != nil || change.GetHead() == nil {
		return nil, err
	}
	head := change.GetHead()
	if head.GetIncarnation() != l.head.Incarnation {
		l.endings = newEndings()
	}
	l.head = Head{
		Incarnation: head.GetIncarnation(), Paused: head.GetPaused(), Cursor: head.GetCursor(), SkipBefore: head.GetSkipBefore(),
		SkipAt: head.GetSkipAt(), Yielded: head.GetYielded(), ShelfNext: head.GetShelfNext(), lastTurn: head.GetLastTurn(),
	}
	l.endings.lostThrough = max(l.endings.lostThrough, head.GetEndingsLostThrough())
	for _, sequence := range change.GetRemoved() {
		l.set(sequence, nil)
	}
	for _, encoded := range change.GetItems() {
		item, err := decodeItem(encoded)
		if err != nil {
			return nil, err
		}
		if old := l.set(item.Sequence, item); item.State == Leased && (old == nil || old.Attempt != item.Attempt) {
			handedOut = append(handedOut, item)
		}
	}
	for _, ended := range change.GetEndings() {
		l.endings.add(ended.GetSequence(), decodeEnding(ended))
	}
	return handedOut, nil
}
