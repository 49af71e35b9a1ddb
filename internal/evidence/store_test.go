package evidence

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/publish"
)

func newJournal(t *testing.T) (*journal, string) {
	path := filepath.Join(t.TempDir(), "journal.db")
	j, err := openJournal(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = j.db.Close() })
	return j, path
}

func fill(t *testing.T, j *journal, into section, prefix string, count int) (recorded int) {
	entries := make([]*entry, count)
	for i := range entries {
		entries[i] = &entry{attempt: &stored.Attempt{Topic: "t", MessageId: fmt.Sprint(prefix, i)}, section: into}
	}
	if _, err := j.append(entries); err != nil {
		t.Fatal(err)
	}
	for _, e := range entries {
		if e.recorded {
			recorded++
		}
	}
	return recorded
}

func has(j *journal, id string) bool {
	found, _ := j.find(key{"t", id}, 1)
	return len(found) > 0
}

func TestTheJournalIsBoundedAndNeverDropsAnUncopiedDoubt(t *testing.T) {
	t.Parallel()
	j, _ := newJournal(t)
	if got := fill(t, j, doubts, "doubt-", MaxJournalEntries+5); got != MaxJournalEntries {
		t.Errorf("%d doubts were recorded", got)
	}
	if got := fill(t, j, history, "refusal-", MaxJournalEntries) + fill(t, j, history, "later-", 1); got != MaxJournalEntries+1 {
		t.Errorf("%d refusals were recorded", got)
	}
	if !has(j, "doubt-0") || has(j, "refusal-0") || !has(j, "refusal-1") {
		t.Error("the wrong entry made way")
	}
	if err := j.markCopied(doubts, 2); err != nil {
		t.Fatal(err)
	}
	if got := fill(t, j, doubts, "new-", 3); got != 2 || has(j, "doubt-1") || !has(j, "doubt-2") {
		t.Errorf("after two were copied, %d more were recorded", got)
	}
}

func TestANewerJournalIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	j, path := newJournal(t)
	if err := j.db.Update(func(tx *bbolt.Tx) error { return tx.Bucket(metaBucket).Put(formatKey, []byte("2")) }); err != nil {
		t.Fatal(err)
	}
	_ = j.db.Close()
	before, _ := os.ReadFile(path)
	_, err := openJournal(path)
	if after, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), "format") || !bytes.Equal(before, after) {
		t.Errorf("got %v; unchanged: %v", err, bytes.Equal(before, after))
	}
}

func TestAnUnwritableJournalChangesNoVerdictAndForgetsNoDoubt(t *testing.T) {
	t.Parallel()
	logger := slog.New(slog.DiscardHandler)
	conn, err := broker.Embed(t.TempDir(), logger)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	store, err := Open(filepath.Join(t.TempDir(), "journal.db"), conn, logger)
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close(t.Context())
	_ = store.journal.db.Close()

	now := time.Now()
	records := publish.Record(store.Journal(now.Add(time.Minute)), []publish.Attempt{
		{Topic: "t", MessageID: "refused", At: now, Observation: publish.NotQueued(publish.CodeOverloaded.Failure(""))},
		{Topic: "t", MessageID: "lost", At: now, Observation: publish.Failed(publish.MayHaveBeenTransmitted, publish.CodeBrokerSilent.Failure(""))},
	})
	for i, want := range []publish.Completion{publish.Rejected, publish.Ambiguous} {
		if result := publish.Decide(records[i]); result.Completion() != want || result.EvidenceRecorded() {
			t.Errorf("%v with recorded %v, want %v", result.Completion(), result.EvidenceRecorded(), want)
		}
	}
	if !store.UnresolvedSince("t", "lost").Equal(now) || !store.UnresolvedSince("t", "refused").IsZero() {
		t.Error("the doubt is not remembered as it was")
	}
}

func FuzzJournalEntry(f *testing.F) {
	attempt := &publish.Attempt{Topic: "t", MessageID: "a", At: time.Unix(1, 0), Observation: publish.NotQueued(publish.CodeTopicFull.Failure("full"))}
	f.Add(stored.Append(make([]byte, 4), encodeAttempt(attempt, "instance")))
	f.Fuzz(func(t *testing.T, value []byte) {
		if result := decodeAttempt(decodeEntry(value)).Result; !result.Valid() || result.Completion() == publish.Confirmed {
			t.Errorf("it reads as %v", result.Completion())
		}
	})
}
