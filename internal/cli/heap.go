package cli

import "os"

// heapFloorBytes is about how much garbage may pile up between collections, however small the live heap.
const heapFloorBytes = 48 << 20

// heapFloor returns memory that the server keeps and never touches, so that it takes up no RAM. The
// server's live heap is a few MiB, and Go would otherwise spend a quarter of its time collecting.
// An operator who sets GOGC has the last word.
func heapFloor() []byte {
	if os.Getenv("GOGC") != "" {
		return nil
	}
	return make([]byte, heapFloorBytes)
}
