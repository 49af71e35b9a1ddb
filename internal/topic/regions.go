package topic

import (
	"maps"
	"sync"
	"time"
)

// To read one record, the broker loads a whole block of the stream's file and keeps it for some seconds.
const (
	regionBytes    = 8 << 20
	regionLifetime = 10 * time.Second
	maxRegions     = 32
)

type region struct {
	log   string
	place uint64
}

// regions bounds the blocks that optional reads make the broker hold. Without it, lookups from all over
// a large topic would pull the whole topic into the broker's memory.
type regions struct {
	mu     sync.Mutex
	usedAt map[region]time.Time
}

// admit reports whether the entry that has this many bytes before it may be read now.
func (r *regions) admit(log string, bytesBefore uint64, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.usedAt, func(_ region, at time.Time) bool { return now.Sub(at) > regionLifetime })
	wanted := region{log, bytesBefore / regionBytes}
	if _, loaded := r.usedAt[wanted]; !loaded && len(r.usedAt) >= maxRegions {
		return false
	}
	if r.usedAt == nil {
		r.usedAt = map[region]time.Time{}
	}
	r.usedAt[wanted] = now
	return true
}
