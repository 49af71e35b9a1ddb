package idindex

import (
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
)

// The oracle is a map. Keys come from a small set, so that they are reused after being forgotten.
func TestTheIndexAgreesWithAMap(t *testing.T) {
	random, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	const start = 1000
	index, latest := New(dir, start), map[Hash]Cell{}
	first, all := uint64(start), []Cell(nil)
	someKey := func() Hash { return HashOf(fmt.Append(nil, random.IntN(60_000))) }
	for range 120 {
		cells := make([]Cell, random.IntN(1500))
		for i := range cells {
			sequence := start + uint64(len(all))
			cells[i] = Cell{someKey(), someKey(), uint8(random.IntN(3)), sequence, sequence / 7, int64(sequence) * 10, random.Uint64(), random.Uint64()}
			all, latest[cells[i].Key] = append(all, cells[i]), cells[i]
		}
		if err := index.Add(cells); err != nil {
			t.Fatal(err)
		}
		next := start + uint64(len(all))
		if random.IntN(12) == 0 {
			first += random.Uint64N(next - first + 1)
			index.Forget(first)
		}
		for range 300 {
			key := someKey()
			want, known := latest[key]
			got, found, err := index.Find(key)
			if err != nil || found != (known && want.Sequence >= first) || found && got != want {
				t.Fatalf("found %v %+v, want %+v from %d on (%v)", found, got, want, first, err)
			}
		}
		probe := start + random.Uint64N(next-start+1)
		if got, err := index.At(probe); (err == nil) != (probe >= first && probe < next) || err == nil && got != all[probe-start] {
			t.Fatalf("at %d: %+v, %v", probe, got, err)
		}
		if got, err := index.Search(func(cell Cell) bool { return cell.StoredAt >= int64(probe)*10 }); err != nil || got != max(probe, first) {
			t.Fatalf("search for %d from %d on: %d, %v", probe, first, got, err)
		}
	}
	index.Close()
	if files, _ := os.ReadDir(dir); len(files) != 0 {
		t.Errorf("%d files are left", len(files))
	}
}

// An instance can learn of a trim before it has read what was trimmed.
func TestForgettingAheadOfWhatWasAdded(t *testing.T) {
	index := New(t.TempDir(), 1)
	defer index.Close()
	cell := func(id string) []Cell { return []Cell{{Key: HashOf([]byte(id))}} }
	for i, id := range []string{"a", "b", "c"} {
		if err := index.Add(cell(id)); err != nil {
			t.Fatal(err)
		}
		index.Forget(3)
		if _, found, _ := index.Find(cell(id)[0].Key); found != (i == 2) {
			t.Errorf("%s: found %v", id, found)
		}
	}
}
