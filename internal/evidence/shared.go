package evidence

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/internal/replica"
	"github.com/waybill/waybill/internal/stored"
)

// The limits of the shared log.
const (
	MaxSharedDoubts  = 100_000
	MaxSharedHistory = 20_000
)

const (
	copyBatch = 1000
	// copyPause keeps a flood of refusals from loading the broker too.
	copyPause   = 200 * time.Millisecond
	copyTimeout = 5 * time.Second
)

var errSharedFull = errors.New("too many publishes are unresolved")

// shared is this instance's replica of the evidence log.
type shared struct {
	log     *broker.Log
	replica *replica.Replica[*stored.EvidenceChange]

	mu           sync.RWMutex
	doubts       map[key]*stored.Attempt
	history      []*stored.Attempt
	historyByKey index[key, *stored.Attempt]
}

func startShared(conn *broker.Conn, logger *slog.Logger) *shared {
	s := &shared{log: conn.Log("EVIDENCE"), doubts: map[key]*stored.Attempt{}}
	s.replica = replica.New(s.log, s, logger)
	s.replica.Start()
	return s
}

func (s *shared) doubt(k key) *stored.Attempt {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.doubts[k]
}

func (s *shared) allDoubts() []*stored.Attempt {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Values(s.doubts))
}

func (s *shared) room() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return MaxSharedDoubts - len(s.doubts)
}

func (s *shared) find(k key) (attempts []*stored.Attempt) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if doubt := s.doubts[k]; doubt != nil {
		attempts = append(attempts, doubt)
	}
	return append(attempts, s.historyByKey[k]...)
}

func (s *shared) remember(attempts ...*stored.Attempt) {
	for _, attempt := range attempts {
		s.history = append(s.history, attempt)
		s.historyByKey.add(keyOf(attempt), attempt)
		if len(s.history) > MaxSharedHistory {
			s.historyByKey.dropOldest(keyOf(s.history[0]))
			s.history = s.history[1:]
		}
	}
}

func (s *shared) Restart(ctx context.Context, first uint64) (uint64, error) {
	s.mu.Lock()
	s.doubts, s.history, s.historyByKey = map[key]*stored.Attempt{}, nil, index[key, *stored.Attempt]{}
	s.mu.Unlock()
	return max(first, 1), s.log.Create(ctx, "Waybill's evidence of publishes that were not confirmed")
}

func (s *shared) Apply(record broker.Record, _ bool) error {
	var change stored.EvidenceChange
	if err := proto.Unmarshal(record.Data, &change); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, doubt := range change.GetDoubts() {
		if other := s.doubts[keyOf(doubt)]; other != nil {
			if sinceOf(other).Before(sinceOf(doubt)) {
				doubt, other = other, doubt
			}
			s.remember(other)
		}
		s.doubts[keyOf(doubt)] = doubt
	}
	s.remember(change.GetHistory()...)
	for _, resolved := range change.GetResolved() {
		if doubt := s.doubts[keyOf(resolved)]; doubt != nil {
			s.remember(doubt)
			delete(s.doubts, keyOf(resolved))
		}
	}
	return nil
}

// Propose needs no decision: changes only add up, and one that is stored twice shows once.
func (s *shared) Propose(_ context.Context, _ uint64, changes []*stored.EvidenceChange) (record []byte) {
	for _, change := range changes {
		record = stored.Append(record, change)
	}
	return record
}

func (s *shared) Commit(record broker.Record) error { return s.Apply(record, false) }

func (s *shared) Abort() {}

func (s *shared) Due() time.Time { return time.Time{} }

func (s *shared) Snapshot() []byte {
	return stored.Encode(&stored.EvidenceChange{Doubts: s.allDoubts(), History: s.history})
}

func (s *Store) copyToBroker(ctx context.Context) {
	for ctx.Err() == nil {
		more, err := s.copySome(ctx)
		select {
		case <-ctx.Done():
		case <-time.After(copyPause):
		}
		if !more && err == nil {
			select {
			case <-ctx.Done():
			case <-s.copyWanted:
			}
		}
	}
}

// copySome copies a batch of each section, and reports whether doubts or history may be left.
func (s *Store) copySome(ctx context.Context) (more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, copyTimeout)
	defer cancel()
	room := min(s.shared.room(), 10*copyBatch)
	moreDoubts, doubtsErr := s.copySection(ctx, doubts, room)
	moreHistory, historyErr := s.copySection(ctx, history, copyBatch)
	if err = errors.Join(doubtsErr, historyErr); err == nil && room <= 0 {
		err = errSharedFull
	}
	return err == nil && (moreDoubts || moreHistory), err
}

func (s *Store) copySection(ctx context.Context, from section, limit int) (more bool, err error) {
	attempts, last, err := s.journal.uncopied(from, limit)
	if err != nil || len(attempts) == 0 {
		return false, err
	}
	change := &stored.EvidenceChange{History: attempts}
	if from == doubts {
		change = &stored.EvidenceChange{Doubts: attempts}
	}
	if err := s.shared.replica.Enqueue(ctx, change, proto.Size(change), false).Wait().Err(); err != nil {
		return false, err
	}
	return len(attempts) == limit, s.journal.markCopied(from, last)
}
