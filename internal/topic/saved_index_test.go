package topic

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/internal/idindex"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/publish"
)

// bench runs topics on one embedded broker, and saves their index after every record.
type bench struct {
	t    *testing.T
	conn *broker.Conn
}

func newBench(t *testing.T) bench {
	conn, err := broker.Embed(t.TempDir(), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	return bench{t, conn}
}

func (b bench) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b bench) open(log string, from *stored.TopicStart) *Topic {
	b.check(b.conn.Log(log).Create(b.t.Context(), ""))
	opened := start(&stored.Topic{Name: "t", RetryWindow: int64(time.Minute), MaxMessages: 1e6, MaxBytes: 1e9, Start: from}, Options{
		Log: b.conn.Log(log), IndexLog: b.conn.Log("IDS"), Cache: NewCache(), IndexDir: b.t.TempDir(), Logger: slog.New(slog.DiscardHandler),
		Refresh: func(context.Context) error { return nil },
	}, 1)
	b.t.Cleanup(func() { opened.Close(publish.CodeShuttingDown.Failure("")) })
	b.check(opened.Sync(b.t.Context()))
	return opened
}

// fill stores records of 700 messages and a tombstone each, and waits for each to be saved.
func (b bench) fill(topic *Topic, prefix string, records int) {
	for record := range records {
		submissions := make([]Submission, 700)
		for i := range submissions {
			submissions[i] = Submission{&publish.Message{ID: fmt.Sprint(prefix, record, "-", i)}, &publish.Attempt{}}
		}
		topic.Publish(b.t.Context(), submissions, false).Wait()
		topic.saved.running.Wait()
		topic.Withdraw(b.t.Context(), fmt.Sprint(prefix, record), time.Time{})
		topic.saved.running.Wait()
	}
}

// skipped is how many sequences a start would take from the saved index.
func (b bench) skipped(topic *Topic) uint64 {
	first := topic.Definition().GetStart().GetSequence()
	index, end := topic.loadIndex(b.t.Context(), End{Sequence: first})
	index.Close()
	return end.Sequence - first
}

func (b bench) same(got, want *Topic) {
	b.t.Helper()
	if got.End() != want.End() {
		b.t.Fatalf("it ends at %+v, not %+v", got.End(), want.End())
	}
	for sequence := got.Definition().GetStart().GetSequence(); sequence < want.End().Sequence; sequence++ {
		cell, err := want.CellAt(sequence)
		b.check(err)
		var found idindex.Cell
		if found, _, err = got.index.Find(cell.Key); err != nil || found != cell {
			b.t.Fatalf("sequence %d is %+v, not %+v (%v)", sequence, found, cell, err)
		}
	}
}

var beginning = &stored.TopicStart{Record: 1, Sequence: 1}

func TestASavedIndexStandsInForAllButTheLastRecord(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	original := b.open("A", beginning)
	b.fill(original, "a", 6)
	if got := b.skipped(original); got != 6*701-1 {
		t.Errorf("%d sequences came from the saved index", got)
	}
	b.same(b.open("A", beginning), original)

	cut, _, err := original.CutBefore(2000)
	b.check(err)
	trimmed := b.open("A", cut)
	b.same(trimmed, original)
	b.fill(trimmed, "b", 1)
	if got := b.skipped(trimmed); got != 5*701-1 {
		t.Errorf("after a trim, %d sequences came from the saved index", got)
	}
	if _, err := b.conn.Log("IDS").Read(t.Context(), 1, 1, true); err == nil {
		t.Error("the segments of what was trimmed are still there")
	}
}

// A broker that loses writes can leave a topic's log with another history than the one that was indexed.
func TestASavedIndexOfAnotherHistoryIsIgnoredAndReplaced(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.fill(b.open("A", beginning), "a", 2)
	other := b.open("B", beginning)
	b.fill(other, "b", 1)
	if got := b.skipped(other); got != 0 {
		t.Errorf("%d sequences came from the wrong index", got)
	}
	b.fill(other, "c", 3)
	if got := b.skipped(other); got != 4*701-1 {
		t.Errorf("%d sequences came from the new index", got)
	}
	b.same(b.open("B", beginning), other)
}
