// Package load publishes to and receives from the systems under comparison. Anything but success is an error.
package load

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill/waybill/bench/result"
)

// Meter bounds one round, hands out message numbers and records what succeeded. It is safe for concurrent use.
type Meter struct {
	began        time.Time
	duration     time.Duration
	first, limit int
	reserved     atomic.Int64

	mu        sync.Mutex
	count     int
	latencies []float64
	ended     time.Time
}

// Start begins a round that ends after the duration or at limit messages. Their numbers start at first.
func Start(duration time.Duration, first, limit int) *Meter {
	return &Meter{began: time.Now(), duration: duration, first: first, limit: limit}
}

// StartAtFirst is Start for receivers. Its clock begins with the first delivery, because the peers create their
// consumer only when a receiver connects.
func StartAtFirst(duration time.Duration, limit int) *Meter {
	return &Meter{duration: duration, limit: limit}
}

// Until begins a round that only ends at limit messages.
func Until(first, limit int) *Meter { return Start(time.Hour, first, limit) }

// Reserve returns the numbers of up to wanted further messages. The count is 0 once the round is over.
func (m *Meter) Reserve(wanted int) (first, count int) {
	offset := int(m.reserved.Add(int64(wanted))) - wanted
	if offset > 0 && time.Since(m.began) >= m.duration {
		return 0, 0
	}
	return m.first + offset, max(0, min(wanted, m.limit-offset))
}

// Record notes that count messages, begun at start, have succeeded. It reports whether the round goes on.
func (m *Meter) Record(count int, start time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.began.IsZero() {
		m.began = start
	}
	m.ended = time.Now()
	m.count += count
	m.latencies = append(m.latencies, Millis(m.ended.Sub(start)))
	return m.count < m.limit && m.ended.Sub(m.began) < m.duration
}

// Count is how many messages have succeeded.
func (m *Meter) Count() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.count
}

// Figures has the rate up to the last success, so the wait for the last answers counts too.
func (m *Meter) Figures() (result.Figures, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.count == 0 {
		return nil, errors.New("no message succeeded")
	}
	p50, p99 := result.Percentiles(m.latencies)
	return result.Figures{result.Rate: float64(m.count) / m.ended.Sub(m.began).Seconds(), result.P50: p50, result.P99: p99}, nil
}

// Millis is a duration in milliseconds.
func Millis(duration time.Duration) float64 { return float64(duration) / float64(time.Millisecond) }
