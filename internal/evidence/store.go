// Package evidence records the publishes that were not confirmed. The broker may be down at that moment,
// so each goes to a journal on the instance first, and to a log that all instances share afterwards.
package evidence

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/publish"
)

// maxWaitingHistory bounds the refusals that wait for the journal. Past it they go unrecorded, so that
// refusing stays quick in an overload. Doubts may wait up to the journal's own limit.
const maxWaitingHistory = 10_000

// Store is one instance's evidence.
type Store struct {
	journal *journal
	shared  *shared
	logger  *slog.Logger
	listing listing

	writeWanted, copyWanted chan struct{}
	stop                    context.CancelFunc
	running                 sync.WaitGroup

	mu sync.Mutex
	// doubts has this instance's unresolved ids, also those that the journal failed to take.
	doubts map[key]*stored.Attempt
	// unjournaled has those that it has not taken yet, so that the next ambiguous attempt takes their place there.
	unjournaled map[key]bool
	// inherited has the doubts that were copied before this start. Many have been resolved since, and the
	// shared log says which, so they count only until it is loaded.
	inherited map[key]bool
	waiting   *group
}

// group is the entries that share one write of the journal.
type group struct {
	entries []*entry
	written chan struct{}
}

// Open opens the journal at path, and begins to follow the shared log.
func Open(path string, conn *broker.Conn, logger *slog.Logger) (*Store, error) {
	journal, err := openJournal(path)
	if err != nil {
		return nil, err
	}
	recorded, allErr := journal.allDoubts()
	uncopied, _, uncopiedErr := journal.uncopied(doubts, MaxJournalEntries)
	if err := errors.Join(allErr, uncopiedErr); err != nil {
		_ = journal.db.Close()
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Store{
		journal: journal, shared: startShared(conn, logger), logger: logger, stop: stop, doubts: map[key]*stored.Attempt{},
		writeWanted: make(chan struct{}, 1), copyWanted: make(chan struct{}, 1), waiting: &group{written: make(chan struct{})},
	}
	s.inherited, s.unjournaled = map[key]bool{}, map[key]bool{}
	for i, attempt := range recorded {
		s.doubts[keyOf(attempt)], s.inherited[keyOf(attempt)] = attempt, i < len(recorded)-len(uncopied)
	}
	s.running.Go(func() { s.writeJournal(ctx) })
	s.running.Go(func() { s.copyToBroker(ctx) })
	return s, nil
}

// Instance is the name that this instance puts on its evidence. It lasts as long as the journal.
func (s *Store) Instance() string { return s.journal.instance }

// Close copies what it can to the broker before ctx ends, and closes the journal.
func (s *Store) Close(ctx context.Context) error {
	s.stop()
	s.running.Wait()
	for more := true; more; {
		more, _ = s.copySome(ctx)
	}
	s.shared.replica.Close(publish.CodeShuttingDown.Failure("the server is shutting down"))
	return s.journal.db.Close()
}

// UnresolvedSince returns when the first ambiguous attempt with the id was made, if one is known to be unresolved.
func (s *Store) UnresolvedSince(topic, id string) time.Time {
	s.mu.Lock()
	s.dropInherited()
	own := s.doubts[key{topic, id}]
	s.mu.Unlock()
	return publish.Earliest(sinceOf(own), sinceOf(s.shared.doubt(key{topic, id})))
}

// Journal returns a publish.Journal that waits for the disk until the deadline.
func (s *Store) Journal(deadline time.Time) publish.Journal {
	return func(attempts []*publish.Attempt) []bool {
		recorded := make([]bool, len(attempts))
		entries, written := s.queue(attempts)
		if written == nil {
			return recorded
		}
		timer := time.NewTimer(time.Until(deadline))
		defer timer.Stop()
		select {
		case <-written:
			for i, e := range entries {
				recorded[i] = e != nil && e.recorded
			}
		case <-timer.C:
		}
		return recorded
	}
}

func (s *Store) queue(attempts []*publish.Attempt) (entries []*entry, written <-chan struct{}) {
	entries = make([]*entry, len(attempts))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropInherited()
	for i, attempt := range attempts {
		seen, k := attempt.Folded(), key{attempt.Topic, attempt.MessageID}
		// An invalid id has no cell, so a doubt about it could never be resolved.
		isDoubt := !seen.ProvesAbsence() && seen.Failure().Code() != publish.CodeInvalidArgument && (s.doubts[k] == nil || s.unjournaled[k])
		switch waiting := len(s.waiting.entries); {
		case isDoubt && waiting < MaxJournalEntries:
			entries[i] = &entry{attempt: encodeAttempt(attempt, s.Instance()), section: doubts}
			if k = keyOf(entries[i].attempt); s.doubts[k] == nil && len(s.doubts) < 2*MaxJournalEntries {
				s.doubts[k], s.unjournaled[k] = entries[i].attempt, true
			}
		case waiting < maxWaitingHistory:
			entries[i] = &entry{attempt: encodeAttempt(attempt, s.Instance()), section: history}
		default:
			continue
		}
		s.waiting.entries, written = append(s.waiting.entries, entries[i]), s.waiting.written
	}
	signal(s.writeWanted)
	return entries, written
}

func (s *Store) dropInherited() {
	if s.inherited != nil && s.shared.replica.Loaded() {
		maps.DeleteFunc(s.doubts, func(k key, _ *stored.Attempt) bool { return s.inherited[k] })
		s.inherited = nil
	}
}

func signal(wanted chan<- struct{}) {
	select {
	case wanted <- struct{}{}:
	default:
	}
}

func (s *Store) writeJournal(ctx context.Context) {
	for failing := false; ctx.Err() == nil; {
		select {
		case <-s.writeWanted:
		case <-ctx.Done():
		}
		err := s.writeWaiting()
		if err != nil && !failing {
			s.logger.Error("the journal cannot be written; results say evidence_recorded false until it can", "error", err)
		}
		failing = err != nil
	}
}

func (s *Store) writeWaiting() error {
	s.mu.Lock()
	taken := s.waiting
	s.waiting = &group{written: make(chan struct{})}
	s.mu.Unlock()
	defer close(taken.written)
	if len(taken.entries) == 0 {
		return nil
	}
	dropped, err := s.journal.append(taken.entries)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range taken.entries {
		if e.recorded && e.section == doubts {
			delete(s.unjournaled, keyOf(e.attempt))
		}
	}
	for _, attempt := range dropped {
		if s.doubts[keyOf(attempt)].GetAttemptedAt() == attempt.GetAttemptedAt() {
			delete(s.doubts, keyOf(attempt))
		}
	}
	signal(s.copyWanted)
	return err
}
