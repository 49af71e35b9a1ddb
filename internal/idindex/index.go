// Package idindex finds a topic's entries by id or by sequence, without holding them on the heap.
//
// The index lives in scratch files that are rebuilt from the broker at each start, so they are never
// synced. It is a list of generations, each a hash table over a run of sequences. A table is
// never resized and nothing is deleted from it: a generation goes when all its sequences are forgotten.
package idindex

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"slices"
	"sort"
)

// Hash is the first half of a SHA-256 sum.
type Hash [16]byte

// HashOf hashes an id or a message's content.
func HashOf(data []byte) Hash {
	sum := sha256.Sum256(data)
	return Hash(sum[:16])
}

// Hasher is HashOf for content that is in two pieces. It is not safe for concurrent use.
type Hasher struct {
	state hash.Hash
	sum   [sha256.Size]byte
}

// NewHasher returns a Hasher that can be used again and again.
func NewHasher() *Hasher { return &Hasher{state: sha256.New()} }

// Of hashes the pieces as if they were joined.
func (h *Hasher) Of(first, second []byte) Hash {
	h.state.Reset()
	h.state.Write(first)
	h.state.Write(second)
	return Hash(h.state.Sum(h.sum[:0]))
}

// Cell describes one entry of a topic.
type Cell struct {
	Key         Hash
	Fingerprint Hash
	Kind        uint8
	Sequence    uint64
	// Record is where the topic's log holds the entry.
	Record   uint64
	StoredAt int64
	// MessagesBefore and BytesBefore are totals since the topic was created.
	MessagesBefore, BytesBefore uint64
}

// CellBytes is the size of an encoded cell. stored.IndexSegment gives the layout.
const CellBytes = 64

const kindShift = 56

func (c *Cell) appendTo(out []byte) []byte {
	out = append(append(out, c.Key[:]...), c.Fingerprint[:]...)
	for _, number := range [...]uint64{c.Record | uint64(c.Kind)<<kindShift, uint64(c.StoredAt), c.MessagesBefore, c.BytesBefore} {
		out = binary.LittleEndian.AppendUint64(out, number)
	}
	return out
}

// DecodeCell reads the cell at the start of in.
func DecodeCell(sequence uint64, in []byte) Cell {
	number := func(i int) uint64 { return binary.LittleEndian.Uint64(in[32+8*i:]) }
	return Cell{
		Key: Hash(in[:16]), Fingerprint: Hash(in[16:32]), Sequence: sequence,
		Kind: uint8(number(0) >> kindShift), Record: number(0) & (1<<kindShift - 1),
		StoredAt: int64(number(1)), MessagesBefore: number(2), BytesBefore: number(3),
	}
}

// Index holds the cells of consecutive sequences. Reads may run together, but not with a change.
type Index struct {
	dir         string
	generations []*generation
	first, next uint64
}

// New returns an empty index that keeps its files in dir, and whose first cell will have the given sequence.
func New(dir string, first uint64) *Index { return &Index{dir: dir, first: first, next: first} }

// Add appends cells, which take the next sequences. After an error the index can only be closed.
func (x *Index) Add(cells []Cell) error {
	for len(cells) > 0 {
		if len(x.generations) == 0 || x.generations[len(x.generations)-1].room() == 0 {
			young, err := newGeneration(x.dir, x.next, x.next-min(x.first, x.next))
			if err != nil {
				return fmt.Errorf("id index: %w", err)
			}
			x.generations = append(x.generations, young)
		}
		young := x.generations[len(x.generations)-1]
		fitting := cells[:min(len(cells), young.room())]
		if err := young.add(fitting); err != nil {
			return fmt.Errorf("id index: %w", err)
		}
		x.next += uint64(len(fitting))
		cells = cells[len(fitting):]
	}
	return nil
}

// Find returns the latest cell with the key that is not forgotten.
func (x *Index) Find(key Hash) (Cell, bool, error) {
	mixed := mix(key)
	for _, generation := range slices.Backward(x.generations) {
		if cell, err := generation.find(key, mixed); err != nil || cell.Sequence != 0 {
			return cell, err == nil && cell.Sequence >= x.first, err
		}
	}
	return Cell{}, false, nil
}

// At returns the cell of a sequence.
func (x *Index) At(sequence uint64) (Cell, error) {
	if sequence < x.first || sequence >= x.next {
		return Cell{}, fmt.Errorf("the topic does not hold sequence %d", sequence)
	}
	after := sort.Search(len(x.generations), func(i int) bool { return x.generations[i].first > sequence })
	return x.generations[after-1].at(sequence)
}

// Encoded returns the cells from one sequence up to another, as DecodeCell reads them.
func (x *Index) Encoded(from, to uint64) ([]byte, error) {
	if from < x.first || to > x.next {
		return nil, fmt.Errorf("the topic does not hold all of sequences %d to %d", from, to-1)
	}
	encoded := make([]byte, (to-from)*CellBytes)
	for _, generation := range x.generations {
		if begin, end := max(from, generation.first), min(to, generation.next()); begin < end {
			if err := generation.read(encoded[(begin-from)*CellBytes:(end-from)*CellBytes], begin); err != nil {
				return nil, err
			}
		}
	}
	return encoded, nil
}

// Search returns the first sequence whose cell satisfies reached, or the next one to be added if none
// does. Once reached is true for a cell, it must be for all later ones.
func (x *Index) Search(reached func(Cell) bool) (uint64, error) {
	var failure error
	offset := sort.Search(int(x.next-min(x.first, x.next)), func(i int) bool {
		cell, err := x.At(x.first + uint64(i))
		failure = errors.Join(failure, err)
		return err != nil || reached(cell)
	})
	return x.first + uint64(offset), failure
}

// Forget drops the cells before a sequence.
func (x *Index) Forget(before uint64) {
	x.first = max(x.first, before)
	for len(x.generations) > 0 && x.generations[0].next() <= x.first {
		x.generations[0].close()
		x.generations = slices.Delete(x.generations, 0, 1)
	}
}

// Close deletes the index's files and leaves it empty.
func (x *Index) Close() {
	// After a failed Add the youngest generation reaches past next, so Forget would keep it.
	for _, generation := range x.generations {
		generation.close()
	}
	x.generations, x.first = nil, max(x.first, x.next)
}
