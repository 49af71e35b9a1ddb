package evidence

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/publish"
)

// MaxAttempts is how many attempts with one id are reported: the first, and the latest.
const MaxAttempts = 100

// Sync brings in what other instances have shared. If it fails, queries answer from what this one has.
func (s *Store) Sync(ctx context.Context) error { return s.shared.replica.Do(ctx, nil) }

func oldestFirst(a, b *stored.Attempt) int {
	return cmp.Or(cmp.Compare(a.GetAttemptedAt(), b.GetAttemptedAt()), cmp.Compare(a.GetTopic(), b.GetTopic()),
		cmp.Compare(a.GetMessageId(), b.GetMessageId()), cmp.Compare(a.GetInstance(), b.GetInstance()))
}

// Attempts returns the recorded attempts with an id, oldest first.
func (s *Store) Attempts(topic, id string) []publish.PastAttempt {
	k := key{topic, id}
	found, err := s.journal.find(k, MaxAttempts)
	if err != nil {
		s.logger.Error("the journal cannot be read", "error", err)
	}
	found = append(found, s.shared.find(k)...)
	slices.SortFunc(found, oldestFirst)
	found = slices.CompactFunc(found, func(a, b *stored.Attempt) bool { return oldestFirst(a, b) == 0 })
	if len(found) > MaxAttempts {
		found = slices.Delete(found, 1, 1+len(found)-MaxAttempts)
	}
	attempts := make([]publish.PastAttempt, len(found))
	for i, attempt := range found {
		attempts[i] = decodeAttempt(attempt)
	}
	return attempts
}

// Resolved reports whether the doubt about an id has ended.
type Resolved func(topic, id string) bool

// Cursor is a place in the list of unresolved publishes. The zero value is its start.
type Cursor struct {
	AttemptedAt      int64
	Topic, MessageID string
}

// allDoubts has the first ambiguous attempt with each id, whichever instance recorded it.
func (s *Store) allDoubts() map[key]*stored.Attempt {
	s.mu.Lock()
	s.dropInherited()
	all := maps.Clone(s.doubts)
	s.mu.Unlock()
	for _, doubt := range s.shared.allDoubts() {
		if own := all[keyOf(doubt)]; own == nil || oldestFirst(doubt, own) < 0 {
			all[keyOf(doubt)] = doubt
		}
	}
	return all
}

// listing is the doubts in order, as of some moment. Sorting them for every page would make a long list quadratic.
type listing struct {
	mu     sync.Mutex
	doubts []*stored.Attempt
	madeAt time.Time
}

// sortedDoubts is current for a first page. For later ones it may be a second old.
func (s *Store) sortedDoubts(current bool) []*stored.Attempt {
	s.listing.mu.Lock()
	defer s.listing.mu.Unlock()
	if current || time.Since(s.listing.madeAt) > time.Second {
		s.listing.doubts = slices.SortedFunc(maps.Values(s.allDoubts()), oldestFirst)
		s.listing.madeAt = time.Now()
	}
	return s.listing.doubts
}

// Unresolved lists doubts from the cursor on, oldest first, passing over those that skip names. It also
// returns where the next page begins, which is the zero Cursor after the last.
func (s *Store) Unresolved(from Cursor, limit int, skip Resolved) (page []publish.PastAttempt, next Cursor) {
	start := &stored.Attempt{AttemptedAt: from.AttemptedAt, Topic: from.Topic, MessageId: from.MessageID}
	sorted := s.sortedDoubts(from == Cursor{})
	first, _ := slices.BinarySearchFunc(sorted, start, oldestFirst)
	for _, doubt := range sorted[first:] {
		if skip(doubt.GetTopic(), doubt.GetMessageId()) {
			continue
		}
		if len(page) == limit {
			return page, Cursor{doubt.GetAttemptedAt(), doubt.GetTopic(), doubt.GetMessageId()}
		}
		page = append(page, decodeAttempt(doubt))
	}
	return page, Cursor{}
}

// CountUnresolved returns how many ids are in doubt, by topic.
func (s *Store) CountUnresolved(skip Resolved) map[string]int {
	counts := map[string]int{}
	for k := range s.allDoubts() {
		if !skip(k.topic, k.id) {
			counts[k.topic]++
		}
	}
	return counts
}

// Retire ends the doubts that are resolved. It has to see each before its topic forgets the id.
func (s *Store) Retire(ctx context.Context, resolved Resolved) error {
	change := &stored.EvidenceChange{}
	for k := range s.allDoubts() {
		if !resolved(k.topic, k.id) {
			continue
		}
		s.mu.Lock()
		delete(s.doubts, k)
		delete(s.unjournaled, k)
		s.mu.Unlock()
		if s.shared.doubt(k) != nil {
			change.Resolved = append(change.Resolved, &stored.Attempt{Topic: k.topic, MessageId: k.id})
		}
	}
	if len(change.GetResolved()) == 0 {
		return nil
	}
	return s.shared.replica.Do(ctx, change)
}
