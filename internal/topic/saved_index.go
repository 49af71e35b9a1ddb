package topic

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/internal/idindex"
	"github.com/waybill/waybill/internal/stored"
)

const (
	// The index is saved whenever the log has grown by saveAfterBytes, where a record counts
	// recordReplayBytes more than its size. That much takes about half a second to replay.
	saveAfterBytes    = 192 << 20
	recordReplayBytes = 6 << 10
	segmentReadBytes  = 4 << 20
)

// savedIndex is a copy of a topic's cells in a log of its own, in segments. It spares a starting instance
// from reading every message. It is never needed: it is believed only if it agrees with the topic's log,
// and any failure to save or to load it costs only time.
type savedIndex struct {
	log *broker.Log
	// unsaved belongs to the replica's goroutine.
	unsaved int
	saving  atomic.Bool
	running sync.WaitGroup
	ctx     context.Context
	stop    context.CancelFunc
}

type segment struct {
	record uint64
	*stored.IndexSegment
}

func (s segment) next() uint64 {
	return s.GetFirstSequence() + uint64(len(s.GetCells())/idindex.CellBytes)
}

func (s segment) cell(sequence uint64) idindex.Cell {
	return idindex.DecodeCell(sequence, s.GetCells()[(sequence-s.GetFirstSequence())*idindex.CellBytes:])
}

// each visits the segments from one record up to another, until visit returns false.
func (s *savedIndex) each(ctx context.Context, from, through uint64, readBytes int, visit func(segment) bool) error {
	for from <= through {
		records, err := s.log.ReadRun(ctx, from, readBytes)
		if trimmed, ok := errors.AsType[*broker.TrimmedError](err); ok {
			from = trimmed.First
			continue
		}
		if err != nil || len(records) == 0 {
			return err
		}
		for _, record := range records {
			read := segment{record.Sequence, &stored.IndexSegment{}}
			if err := proto.Unmarshal(record.Data, read.IndexSegment); err != nil || !visit(read) {
				return err
			}
			from = record.Next
		}
	}
	return nil
}

// noteGrowth saves the index in the background, once enough has been added since the last time.
func (t *Topic) noteGrowth(recordBytes int) {
	s := &t.saved
	if s.unsaved += recordBytes + recordReplayBytes; s.unsaved < t.saveAfter || !t.Loaded() || !s.saving.CompareAndSwap(false, true) {
		return
	}
	s.unsaved = 0
	s.running.Go(func() {
		defer s.saving.Store(false)
		if err := t.saveIndex(s.ctx); err != nil && s.ctx.Err() == nil {
			t.options.Logger.Warn("the id index was not saved, so the next start may take longer", "error", err)
		}
	})
}

func (t *Topic) saveIndex(ctx context.Context) error {
	s, definition, end := &t.saved, t.Definition(), t.End().Sequence
	if err := s.log.Create(ctx, "Waybill id index of topic "+definition.GetName()); err != nil {
		return err
	}
	head, err := s.log.Head(ctx)
	if err != nil {
		return err
	}
	// Segments that do not match this index are left behind by beginning again at the topic's start.
	from := definition.GetStart().GetSequence()
	if err := s.each(ctx, max(head, 1), head, 1, func(last segment) bool {
		if len(last.GetCells()) >= idindex.CellBytes {
			if own, err := t.CellAt(last.next() - 1); last.next() > end || err == nil && own == last.cell(own.Sequence) {
				from = last.next()
			}
		}
		return false
	}); err != nil {
		return err
	}
	for from < end {
		to := min(end, from+uint64(s.log.Conn().RecordBytes()/idindex.CellBytes)-1)
		t.mu.RLock()
		cells, err := t.index.Encoded(from, to)
		t.mu.RUnlock()
		if err != nil {
			return err
		}
		ending := s.log.Append(ctx, broker.Record{Sequence: head + 1, Data: stored.Encode(&stored.IndexSegment{FirstSequence: from, Cells: cells})})
		if ending.Outrun {
			// Another instance is saving it.
			return nil
		}
		if !ending.Stored {
			return errors.New(ending.Failure.Text())
		}
		from, head = to, ending.Head
	}
	return s.purgeBefore(ctx, definition.GetStart().GetSequence(), head)
}

func (s *savedIndex) purgeBefore(ctx context.Context, sequence, head uint64) error {
	var keep uint64
	if err := s.each(ctx, 1, head, 1, func(oldest segment) bool {
		keep = oldest.record
		return oldest.next() <= sequence
	}); err != nil {
		return err
	}
	return s.log.Purge(ctx, keep)
}

// restored is an index that is being filled from segments.
type restored struct {
	index *idindex.Index
	// held is the cells of the last record seen. It may go on in the next segment, and the last of all is read from the log.
	held []idindex.Cell
	next uint64
	err  error
}

func (r *restored) add(from segment) {
	cells := r.held
	for ; r.next < from.next(); r.next++ {
		cells = append(cells, from.cell(r.next))
	}
	whole := len(cells)
	for whole > 0 && cells[whole-1].Record == cells[len(cells)-1].Record {
		whole--
	}
	r.err = errors.Join(r.err, r.index.Add(cells[:whole]))
	r.held = slices.Delete(cells, 0, whole)
}

// loadIndex returns an index from the topic's start on, and where the log has to be read from to complete it.
func (t *Topic) loadIndex(ctx context.Context, start End) (*idindex.Index, End) {
	begin := func() restored {
		return restored{index: idindex.New(t.options.IndexDir, start.Sequence), next: start.Sequence}
	}
	loaded := begin()
	head, err := t.saved.log.Head(ctx)
	if err == nil {
		err = t.saved.each(ctx, 1, head, segmentReadBytes, func(read segment) bool {
			if read.GetFirstSequence() <= start.Sequence {
				loaded.index.Close()
				loaded = begin()
			}
			if first := read.GetFirstSequence(); first == loaded.next || first < loaded.next && loaded.next == start.Sequence {
				loaded.add(read)
			}
			return true
		})
	}
	if err != nil || loaded.err != nil || len(loaded.held) == 0 || !t.logAgrees(ctx, loaded.held[0]) {
		loaded.index.Close()
		return begin().index, start
	}
	resume := loaded.held[0]
	return loaded.index, End{Sequence: resume.Sequence, Messages: resume.MessagesBefore, Bytes: resume.BytesBefore, Time: resume.StoredAt - 1, nextRecord: resume.Record}
}

// logAgrees checks the last saved record. Its time is unique, so a log that has it has all the earlier ones too.
func (t *Topic) logAgrees(ctx context.Context, first idindex.Cell) bool {
	records, err := t.options.Log.ReadRun(ctx, first.Record, 1)
	if err != nil || len(records) == 0 {
		return false
	}
	group, err := DecodeGroup(records[0])
	return err == nil && group.First == first.Sequence && group.StoredAt == first.StoredAt
}
