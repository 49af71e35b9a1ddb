// Package heappace fits Go's garbage collector to a server whose heap is either tiny or mostly payloads.
//
// By default Go collects when the heap has doubled. With a few MiB live that takes a quarter of the
// processor, and with a full cache of records, which cost nothing to scan, it wastes memory.
package heappace

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	headroomBytes = 32 << 20
	// Go never collects below 4 MiB times the percentage.
	smallestHeap = 4 << 20
)

// Start sets the room for garbage after each collection: 32 MiB, or twice what has to be scanned if that
// is more. It does nothing if GOGC is set.
func Start() {
	if os.Getenv("GOGC") == "" {
		adjust(struct{}{})
	}
}

func adjust(struct{}) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	metrics.Read(samples)
	live, scanned := max(samples[0].Value.Uint64(), smallestHeap), samples[1].Value.Uint64()
	debug.SetGCPercent(int(max(100*headroomBytes/live, 200*min(scanned, live)/live, 25)))
	// The next collection finds this garbage, and so calls again.
	runtime.AddCleanup(new([32]byte), adjust, struct{}{})
}
