package metrics

import (
	"strconv"
	"testing"
	"time"

	"github.com/waybill/waybill/publish"
)

func confirmed(count int) []publish.Result {
	attempts := make([]publish.Attempt, count)
	for i := range attempts {
		attempts[i] = publish.Attempt{MessageID: "id", Observation: publish.Stored(publish.LevelSynced, publish.Position{Sequence: 1, StoredAt: time.Now()})}
	}
	results := make([]publish.Result, count)
	for i, recorded := range publish.Record(nil, attempts) {
		results[i] = publish.Decide(recorded)
	}
	return results
}

func TestSeriesAreBoundedEvenIfNobodyScrapes(t *testing.T) {
	m, results := New(), confirmed(1)
	for i := range 2 * m.topics.limit {
		m.Published("topic-"+strconv.Itoa(i), results, 0)
	}
	if count := len(m.topics.byName); count != m.topics.limit+1 {
		t.Errorf("%d topics have series", count)
	}
}

func TestCountingAllocatesNothing(t *testing.T) {
	m, results := New(), confirmed(100)
	if allocations := testing.AllocsPerRun(100, func() { m.Published("orders", results, time.Millisecond) }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkPublished(b *testing.B) {
	for _, size := range []int{1, 100} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			m, results := New(), confirmed(size)
			for b.Loop() {
				m.Published("orders", results, time.Millisecond)
			}
		})
	}
}
