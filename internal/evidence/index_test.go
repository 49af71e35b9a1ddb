package evidence

import (
	"log/slog"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/publish"
)

func TestSharedHistoryForgetsItsIndexWithItsEntries(t *testing.T) {
	s := &shared{historyByKey: index[key, *stored.Attempt]{}}
	for i := range MaxSharedHistory + 1 {
		s.remember(&stored.Attempt{MessageId: strconv.Itoa(i)})
	}
	s.remember(&stored.Attempt{MessageId: "2"})
	if gone, twice := s.find(key{id: "1"}), s.find(key{id: "2"}); len(gone) != 0 || len(twice) != 2 || len(s.historyByKey) != MaxSharedHistory-1 {
		t.Errorf("found %d and %d attempts among %d ids", len(gone), len(twice), len(s.historyByKey))
	}
}

func TestARetryJournalsADoubtThatTheFirstAttemptCouldNot(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal.db")
	s := &Store{logger: slog.New(slog.DiscardHandler), doubts: map[key]*stored.Attempt{}, unjournaled: map[key]bool{}, waiting: &group{written: make(chan struct{})}}
	lost := publish.Failed(publish.MayHaveBeenTransmitted, publish.CodeBrokerSilent.Failure(""))
	for attempt, writable := range []bool{false, true, true} {
		var err error
		if s.journal, err = openJournal(path); err != nil {
			t.Fatal(err)
		}
		if !writable {
			_ = s.journal.db.Close()
		}
		s.queue([]*publish.Attempt{{Topic: "t", MessageID: "m", At: time.Now(), Observation: lost}})
		if err := s.writeWaiting(); (err == nil) != writable {
			t.Fatalf("attempt %d: %v", attempt, err)
		}
		journaled, _ := s.journal.allDoubts()
		found, _ := s.journal.find(key{"t", "m"}, MaxAttempts)
		if writable && (len(journaled) != 1 || len(found) != attempt) {
			t.Errorf("attempt %d: the journal has %d doubts and %d attempts", attempt, len(journaled), len(found))
		}
		_ = s.journal.db.Close()
	}
}
