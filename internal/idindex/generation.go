package idindex

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"os"

	"github.com/edsrzf/mmap-go"
)

const (
	minCapacity = 1 << 11
	maxCapacity = 1 << 21
	slotBytes   = 4
	// A slot is a tag, which saves most reads of the file, and 1 + the cell's place. Zero is empty.
	placeBits = 22
	placeMask = 1<<placeBits - 1
)

// seed keeps callers from choosing ids that crowd one part of a table.
var seed = maphash.MakeSeed()

// generation is one file: a half-full table of slots, which is mapped, and then the cells in order.
type generation struct {
	file            *os.File
	slots           mmap.MMap
	first           uint64
	count, capacity int
}

// newGeneration makes room for twice what the index holds, so that there are few generations to search.
func newGeneration(dir string, first, held uint64) (*generation, error) {
	capacity := 1 << bits.Len64(min(max(2*held, minCapacity), maxCapacity)-1)
	file, err := os.CreateTemp(dir, "ids-")
	if err != nil {
		return nil, err
	}
	g := &generation{file: file, first: first, capacity: capacity}
	// Writing the table out makes a full disk an error now, and not a fault on some later store to the map.
	zeros := make([]byte, minCapacity*2*slotBytes)
	for written := 0; written < g.tableBytes() && err == nil; written += len(zeros) {
		_, err = file.Write(zeros)
	}
	if err == nil {
		g.slots, err = mmap.MapRegion(file, g.tableBytes(), mmap.RDWR, 0, 0)
	}
	if err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

func (g *generation) tableBytes() int { return 2 * g.capacity * slotBytes }

func (g *generation) room() int { return g.capacity - g.count }

// probe returns the offset of the key's first slot, and its tag.
func (g *generation) probe(key Hash) (offset int, tag uint32) {
	mixed := maphash.Comparable(seed, key)
	return int(mixed&uint64(2*g.capacity-1)) * slotBytes, uint32(mixed>>32) &^ placeMask
}

func (g *generation) slot(offset int) uint32 { return binary.LittleEndian.Uint32(g.slots[offset:]) }

func (g *generation) after(offset int) int { return (offset + slotBytes) & (g.tableBytes() - 1) }

func (g *generation) add(cells []Cell, encoded []byte) error {
	if _, err := g.file.WriteAt(encoded, int64(g.tableBytes()+g.count*cellBytes)); err != nil {
		return err
	}
	for i := range cells {
		offset, tag := g.probe(cells[i].Key)
		for g.slot(offset) != 0 {
			offset = g.after(offset)
		}
		g.count++
		binary.LittleEndian.PutUint32(g.slots[offset:], tag|uint32(g.count))
	}
	return nil
}

// find returns the zero Cell if the key is absent. Of several cells with the key, the latest is probed last.
func (g *generation) find(key Hash) (Cell, error) {
	var found Cell
	for offset, tag := g.probe(key); g.slot(offset) != 0; offset = g.after(offset) {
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
	var encoded [cellBytes]byte
	if _, err := g.file.ReadAt(encoded[:], int64(g.tableBytes())+int64(sequence-g.first)*cellBytes); err != nil {
		return Cell{}, err
	}
	return decodeCell(sequence, &encoded), nil
}

// close gives up on errors: the directory is emptied at the next start.
func (g *generation) close() {
	if g.slots != nil {
		_ = g.slots.Unmap()
	}
	_ = g.file.Close()
	_ = os.Remove(g.file.Name())
}
