package topic

import (
	"fmt"
	"sync/atomic"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/publish"
)

// The fields of stored.TopicRecord.
const (
	fieldFirstSequence protowire.Number = iota + 1
	fieldStoredAt
	fieldLevel
	fieldEntry
	fieldSealedUntil
)

// entryFraming is the most that a record adds to an entry.
const entryFraming = 5

// span is where an entry lies in its record.
type span struct{ start, end uint32 }

// Group is a decoded record of a topic's log or of a shelf.
type Group struct {
	// Record is where the log holds it.
	Record uint64
	// First is the sequence of the first entry. It is 0 on a shelf, where each entry has its own.
	First    uint64
	StoredAt int64
	Level    publish.Level

	sealedUntil int64
	data        []byte
	// entries holds no pointers, so that the garbage collector need not scan a full cache.
	entries []span
	shelved map[uint64]int
	// afterRun is set on the first of the records that were read together, to the one that follows them.
	afterRun   uint64
	runReached atomic.Bool
}

// DecodeGroup splits a record into its entries, without copying them.
func DecodeGroup(record broker.Record) (*Group, error) {
	group := &Group{Record: record.Sequence, data: record.Data}
	err := scan(record.Data, func(field protowire.Number, number uint64, data []byte) {
		switch field { //nolint:exhaustive // Field numbers are an open set.
		case fieldFirstSequence:
			group.First = number
		case fieldStoredAt:
			group.StoredAt = int64(number)
		case fieldLevel:
			group.Level = publish.Level(number)
		case fieldSealedUntil:
			group.sealedUntil = int64(number)
		case fieldEntry:
			// scan passes slices that keep the record's capacity, which tells where they begin.
			start := cap(record.Data) - cap(data)
			group.entries = append(group.entries, span{uint32(start), uint32(start + len(data))})
		default:
		}
	})
	if err != nil || group.First != 0 {
		return group, err
	}
	group.shelved = make(map[uint64]int, len(group.entries))
	for place := range group.entries {
		var entry Entry
		if err := entry.parse(group.encoded(place)); err != nil {
			return nil, err
		}
		group.shelved[entry.Sequence] = place
	}
	return group, nil
}

// Bytes is the size of the record.
func (g *Group) Bytes() int { return len(g.data) }

func (g *Group) encoded(place int) []byte { return g.data[g.entries[place].start:g.entries[place].end] }

// Next is the sequence after the last entry of a topic's record.
func (g *Group) Next() uint64 { return g.First + uint64(len(g.entries)) }

// Entry decodes the entry with the given sequence.
func (g *Group) Entry(sequence uint64) (Entry, error) {
	place, found := g.shelved[sequence]
	if g.First != 0 {
		place, found = int(sequence-g.First), sequence >= g.First && sequence < g.Next()
	}
	if !found {
		return Entry{}, fmt.Errorf("record %d does not hold sequence %d", g.Record, sequence)
	}
	entry := Entry{Sequence: sequence, StoredAt: g.StoredAt}
	err := entry.parse(g.encoded(place))
	return entry, err
}

// AppendToShelf adds a copy of an entry to a shelf's record.
func AppendToShelf(record []byte, entry *Entry) []byte {
	var origin []byte
	if !entry.onShelf {
		origin = stored.AppendNumber(stored.AppendNumber(nil, fieldShelvedSequence, entry.Sequence), fieldShelvedStoredAt, uint64(entry.StoredAt))
	}
	return append(append(stored.AppendLength(record, fieldEntry, len(entry.encoded)+len(origin)), entry.encoded...), origin...)
}
