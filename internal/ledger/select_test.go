package ledger_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/waybill/waybill/internal/ledger"
)

func scheduledAt(sequences ...uint64) *player {
	p := newPlayer()
	p.begin()
	for _, sequence := range sequences {
		p.Admit(ledger.Item{Sequence: sequence, IDHash: idOf(sequence), State: ledger.Scheduled, Due: p.after("1h").UnixNano(), Size: 10})
	}
	return p
}

func TestPagesAreTheSameHoweverItemsAreSpread(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	even := func(item *ledger.Item) bool { return item.Sequence%2 == 0 }
	for _, gap := range []uint64{1, 3, 1000} {
		sequences := []uint64{1}
		for range 300 {
			sequences = append(sequences, sequences[len(sequences)-1]+1+random.Uint64N(gap))
		}
		p := scheduledAt(sequences...)
		var paged []*ledger.Item
		for page := p.SelectFrom(0, 7, even); len(page) > 0; page = p.SelectFrom(page[len(page)-1].Sequence+1, 7, even) {
			paged = append(paged, page...)
		}
		if whole := p.Select(len(sequences), even); !slices.Equal(paged, whole) {
			t.Errorf("gaps up to %d: %d items in pages, %d at once", gap, len(paged), len(whole))
		}
	}
}

func TestAShelfTakesNoMoreThanItsLimit(t *testing.T) {
	p := scheduledAt(1, 2, 3)
	p.Shelve([]*ledger.Item{p.Item(1)}, 1, 2)
	waiting := []*ledger.Item{p.Item(2), p.Item(3)}
	if fitting := len(p.FitShelf(waiting, 25)); fitting != 1 {
		t.Errorf("%d fit beside one that is there", fitting)
	}
	p.Cancel(idOf(1), 0)
	if fitting := len(p.FitShelf(waiting, 25)); fitting != 2 {
		t.Errorf("%d fit after it has gone", fitting)
	}
}
