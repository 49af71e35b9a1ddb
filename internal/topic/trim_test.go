package topic

import (
	"testing"
	"time"

	"github.com/waybill/waybill/internal/idindex"
	"github.com/waybill/waybill/internal/stored"
)

var noon = time.Unix(1e9, 0)

// holding returns a topic with that many entries, all stored at noon.
func holding(t *testing.T, definition *stored.Topic, kind Kind, count int) *Topic {
	definition.Start, definition.MaxMessages, definition.MaxBytes = &stored.TopicStart{Record: 1, Sequence: 1}, 1e9, 1e12
	topic := &Topic{definition: definition, index: idindex.New(t.TempDir(), 1), end: End{Sequence: 1, Time: noon.UnixNano()}}
	t.Cleanup(topic.index.Close)
	cells := make([]idindex.Cell, count)
	for i := range cells {
		cells[i] = topic.end.take(kind, idindex.Hash{byte(i), byte(i >> 8), byte(i >> 16)}, idindex.Hash{}, 1, uint64(i+1))
	}
	if err := topic.index.Add(cells); err != nil {
		t.Fatal(err)
	}
	return topic
}

func expectTrimmable(t *testing.T, topic *Topic, after time.Duration, want bool) {
	t.Helper()
	if before, got, err := topic.Trimmable(noon.Add(after)); got != want || err != nil {
		t.Errorf("after %v: trimmable %v before %d, %v", after, got, before, err)
	}
}

func TestAShortenedWindowKeepsItsEarlierPromises(t *testing.T) {
	for shortened, trimmableSoon := range map[time.Duration]bool{time.Second: false, -time.Second: true} {
		topic := holding(t, &stored.Topic{
			RetryWindow: int64(time.Second), Retention: int64(time.Second),
			FormerRetryWindow: int64(time.Hour), ShortenedAt: noon.Add(shortened).UnixNano(),
		}, KindMessage, 1)
		expectTrimmable(t, topic, time.Minute, trimmableSoon)
		expectTrimmable(t, topic, 2*time.Hour, true)
	}
}

func TestCancellationsNearTheirCapAreTrimmedAheadOfRetention(t *testing.T) {
	topic := holding(t, &stored.Topic{RetryWindow: int64(time.Minute), Retention: int64(24 * time.Hour)}, KindCancellation, MaxMarkers*3/4)
	expectTrimmable(t, topic, time.Second, false)
	expectTrimmable(t, topic, time.Hour, true)
}
