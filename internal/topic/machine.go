package topic

import (
	"context"
	"fmt"
	"time"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/internal/idindex"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/publish"
)

// machine folds a topic's log into its index.
type machine struct {
	topic *Topic
	draft draft
	// rescued is the last record that this instance wrote without hearing so.
	rescued uint64
}

// draft is the record being decided. Requests see it on top of the index.
type draft struct {
	definition *stored.Topic
	index      *idindex.Index
	level      publish.Level
	now        time.Time
	record     uint64
	rescued    uint64
	first      uint64
	end        End
	cells      []idindex.Cell
	entries    []encodedEntry
	places     map[idindex.Hash]int
}

func (d *draft) find(key idindex.Hash) (idindex.Cell, bool, error) {
	if place, found := d.places[key]; found {
		return d.cells[place], true, nil
	}
	return d.index.Find(key)
}

func (d *draft) add(kind Kind, key, fingerprint idindex.Hash, encoded encodedEntry) idindex.Cell {
	cell := d.end.take(kind, key, fingerprint, encoded.size(), d.record)
	d.places[key] = len(d.cells)
	d.cells, d.entries = append(d.cells, cell), append(d.entries, encoded)
	return cell
}

// undoTo takes back the entries that were added since the draft ended there.
func (d *draft) undoTo(end End) {
	kept := int(end.Sequence - d.first)
	for _, cell := range d.cells[kept:] {
		delete(d.places, cell.Key)
	}
	clear(d.entries[kept:])
	d.end, d.cells, d.entries = end, d.cells[:kept], d.entries[:kept]
}

// take gives the next sequence to an entry.
func (e *End) take(kind Kind, key, fingerprint idindex.Hash, size int, record uint64) idindex.Cell {
	cell := idindex.Cell{
		Key: key, Fingerprint: fingerprint, Kind: uint8(kind), Sequence: e.Sequence, Record: record,
		StoredAt: e.Time, MessagesBefore: e.Messages, BytesBefore: e.Bytes,
	}
	e.Sequence++
	e.Bytes += uint64(size)
	if kind == KindMessage {
		e.Messages++
	}
	return cell
}

func (d *draft) encode() []byte {
	size := 48
	for _, entry := range d.entries {
		size += entryFraming + entry.size()
	}
	data := stored.AppendNumber(make([]byte, 0, size), fieldFirstSequence, d.first)
	data = stored.AppendNumber(stored.AppendNumber(data, fieldStoredAt, uint64(d.end.Time)), fieldLevel, uint64(d.level))
	if d.end.sealed() {
		// Every record repeats the seal, since loading can begin at any.
		data = stored.AppendNumber(data, fieldSealedUntil, uint64(d.end.sealedUntil))
	}
	for _, entry := range d.entries {
		data = append(append(stored.AppendLength(data, fieldEntry, entry.size()), entry.head...), entry.data...)
	}
	return data
}

func (m *machine) Restart(ctx context.Context, first uint64) (uint64, error) {
	if first != 0 {
		if err := m.topic.options.Refresh(ctx); err != nil {
			return 0, err
		}
	}
	return m.topic.reset(ctx, first)
}

func (m *machine) Apply(record broker.Record, rescued bool) error {
	if rescued {
		m.rescued = record.Sequence
	}
	end := m.topic.End()
	end.lastRecord, end.nextRecord = record.Sequence, record.Next
	if len(record.Data) == 0 {
		return m.topic.extend(nil, end, nil)
	}
	group, err := DecodeGroup(record)
	if err != nil {
		return err
	}
	if group.First != end.Sequence {
		return fmt.Errorf("it begins at sequence %d, not %d", group.First, end.Sequence)
	}
	end.Time, end.sealedUntil = group.StoredAt, group.sealedUntil
	cells := m.draft.cells[:0]
	for end.Sequence < group.Next() {
		entry, err := group.Entry(end.Sequence)
		if err != nil {
			return err
		}
		key := idindex.HashOf(entry.ID)
		if entry.Kind == KindCancellation {
			key = cancellationKey(key)
		}
		cells = append(cells, end.take(entry.Kind, key, entry.fingerprint, entry.Size(), record.Sequence))
	}
	m.draft.cells = cells[:0]
	return m.topic.extend(cells, end, group)
}

func (m *machine) Propose(_ context.Context, sequence uint64, requests []func(*draft)) []byte {
	t, d := m.topic, &m.draft
	t.mu.RLock()
	defer t.mu.RUnlock()
	*d = draft{
		definition: t.definition, index: t.index, level: t.options.Log.Conn().Level(), now: time.Now(), record: sequence,
		rescued: m.rescued, first: t.end.Sequence, end: t.end, cells: d.cells[:0], entries: d.entries[:0], places: d.places,
	}
	if d.places == nil {
		d.places = map[idindex.Hash]int{}
	}
	wanted := t.wantedTime.Load()
	d.end.Time = max(d.now.UnixNano(), t.end.Time+1, wanted)
	for _, decide := range requests {
		decide(d)
	}
	// Clearing takes time in proportion to the most that the map ever held.
	if len(d.cells) > 64 {
		clear(d.places)
	} else {
		for _, cell := range d.cells {
			delete(d.places, cell.Key)
		}
	}
	if len(d.cells) == 0 && wanted <= t.end.Time && d.end.sealedUntil == t.end.sealedUntil {
		return nil
	}
	return d.encode()
}

func (m *machine) Commit(record broker.Record) error {
	d := &m.draft
	defer m.Abort()
	switch {
	case record.Next == record.Sequence:
		return nil
	case len(record.Data) == 0:
		return m.Apply(record, false)
	}
	d.end.lastRecord, d.end.nextRecord = record.Sequence, record.Next
	group, err := DecodeGroup(record)
	if err != nil {
		return err
	}
	return m.topic.extend(d.cells, d.end, group)
}

func (m *machine) Abort() { clear(m.draft.entries) }

func (m *machine) Due() time.Time { return time.Time{} }
