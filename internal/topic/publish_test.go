package topic

import (
	"testing"

	"github.com/waybill/waybill/internal/idindex"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/publish"
)

// A batch is decided again whenever another instance wins the race for the log.
func TestWhatFitsStillFitsWhenDecidedAgain(t *testing.T) {
	batch := &part{verdicts: make([]verdict, 3)}
	for i, size := range []int{10, 200, 10} {
		batch.writes = append(batch.writes, write{key: idindex.Hash{byte(i)}, encoded: encodedEntry{data: make([]byte, size)}})
	}
	p := &Publication{fitting: len(batch.writes)}
	for round := range 2 {
		p.decide(&draft{
			definition: &stored.Topic{MaxMessages: 10, MaxBytes: 100}, index: idindex.New(t.TempDir(), 1), level: publish.LevelSynced,
			first: 1, end: End{Sequence: 1, Time: 1}, places: map[idindex.Hash]int{},
		}, batch)
		for i, got := range batch.verdicts {
			if got.seen.Accepted() != (i == 0) {
				t.Errorf("round %d, message %d: %+v", round, i, got.seen)
			}
		}
	}
}
