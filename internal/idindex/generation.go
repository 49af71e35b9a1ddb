package idindex

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"os"

	"github.com/edsrzf/mmap-go"
)

const (
	minCapacity = 1 << 10
	maxCapacity = 1 << 21
	// A table up to this capacity is on the heap, where filling it costs the file system nothing.
	maxHeapCapacity = 1 << 15
	slotBytes       = 4
	// A slot is a tag, which saves most reads of the file, and 1 + the cell's place. Zero is empty.
	placeBits = 22
	placeMask = 1<<placeBits - 1
	// tailBytes of cells are gathered before they are written, so that a lone publish makes no system call here.
	tailBytes = 32 << 10
)

// seed keeps callers from choosing ids that crowd one part of a table.
var seed = maphash.MakeSeed()

// generation is a half-full table of slots, and a file of cells in order. A large table is mapped from the start of that file.
type generation struct {
	file            *os.File
	slots           []byte
	mapped          mmap.MMap
	first           uint64
	count, capacity int
	// tail is the last cells, which the file does not have yet.
	tail []byte
}

// newGeneration makes room for twice what the index holds, so that there are few generations to search.
func newGeneration(dir string, first, held uint64) (*generation, error) {
	capacity := 1 << bits.Len64(min(max(2*held, minCapacity), maxCapacity)-1)
	file, err := os.CreateTemp(dir, "ids-")
	if err != nil {
		return nil, err
	}
	g, tableBytes := &generation{file: file, first: first, capacity: capacity}, 2*capacity*slotBytes
	if capacity <= maxHeapCapacity {
		g.slots = make([]byte, tableBytes)
		return g, nil
	}
	// Writing the table out makes a full disk an error now, and not a fault on some later store to the map.
	zeros := make([]byte, maxHeapCapacity*2*slotBytes)
	for written := 0; written < tableBytes && err == nil; written += len(zeros) {
		_, err = file.Write(zeros)
	}
	if err == nil {
		g.mapped, err = mmap.MapRegion(file, tableBytes, mmap.RDWR, 0, 0)
	}
	if err != nil {
		g.close()
		return nil, err
	}
	g.slots = g.mapped
	return g, nil
}

func (g *generation) room() int { return g.capacity - g.count }

func (g *generation) next() uint64 { return g.first + uint64(g.count) }

// probe returns the offset of the first slot for a key's mix, and its tag.
func (g *generation) probe(mixed uint64) (offset int, tag uint32) {
	return int(mixed&uint64(2*g.capacity-1)) * slotBytes, uint32(mixed>>32) &^ placeMask
}

func mix(key Hash) uint64 { return maphash.Comparable(seed, key) }

func (g *generation) slot(offset int) uint32 { return binary.LittleEndian.Uint32(g.slots[offset:]) }

func (g *generation) after(offset int) int { return (offset + slotBytes) & (len(g.slots) - 1) }

// written is how many cells the file has.
func (g *generation) written() int { return g.count - len(g.tail)/CellBytes }

func (g *generation) add(cells []Cell) error {
	for i := range cells {
		offset, tag := g.probe(mix(cells[i].Key))
		for g.slot(offset) != 0 {
			offset = g.after(offset)
		}
		g.count++
		binary.LittleEndian.PutUint32(g.slots[offset:], tag|uint32(g.count))
		if g.tail = cells[i].appendTo(g.tail); len(g.tail) < tailBytes && g.room() > 0 {
			continue
		}
		if _, err := g.file.WriteAt(g.tail, int64(len(g.mapped)+g.written()*CellBytes)); err != nil {
			return err
		}
		g.tail = g.tail[:0]
	}
	if g.room() == 0 {
		g.tail = nil
	}
	return nil
}

// find returns the zero Cell if the key is absent. Of several cells with the key, the latest is probed last.
func (g *generation) find(key Hash, mixed uint64) (Cell, error) {
	var found Cell
	for offset, tag := g.probe(mixed); g.slot(offset) != 0; offset = g.after(offset) {
		if slot := g.slot(offset); slot&^placeMask == tag {
			cell, err := g.at(g.first + uint64(slot&placeMask) - 1)
			if err != nil {
				return Cell{}, err
			}
			if cell.Key == key {
				found = cell
			}
		}
	}
	return found, nil
}

func (g *generation) at(sequence uint64) (Cell, error) {
	var encoded [CellBytes]byte
	if err := g.read(encoded[:], sequence); err != nil {
		return Cell{}, err
	}
	return DecodeCell(sequence, encoded[:]), nil
}

// read fills out with the encoded cells from a sequence on.
func (g *generation) read(out []byte, sequence uint64) error {
	place := int(sequence - g.first)
	inFile := min(len(out), max(0, g.written()-place)*CellBytes)
	copy(out[inFile:], g.tail[max(0, place-g.written())*CellBytes:])
	if inFile == 0 {
		return nil
	}
	_, err := g.file.ReadAt(out[:inFile], int64(len(g.mapped)+place*CellBytes))
	return err
}

// close gives up on errors: the directory is emptied at the next start.
func (g *generation) close() {
	if g.mapped != nil {
		_ = g.mapped.Unmap()
	}
	_ = g.file.Close()
	_ = os.Remove(g.file.Name())
}
