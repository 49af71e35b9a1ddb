package replica

import (
	"sync"
	"time"

	"github.com/waybill/waybill/broker"
)

const (
	minPatience = 2 * time.Millisecond
	maxPatience = 50 * time.Millisecond
)

// turns keeps a busy instance from starving the others. The winner of a race is always ready first for
// the next one, so it stands back for a moment when another says that it has lost more often.
type turns struct {
	// losses and roundTrip belong to the replica's goroutine.
	losses    int
	roundTrip time.Duration

	mu      sync.Mutex
	rival   broker.News
	heardAt time.Time
}

func (t *turns) won(roundTrip time.Duration) {
	t.losses = 0
	t.roundTrip += (min(roundTrip, maxPatience) - t.roundTrip) / 4
}

func (t *turns) hear(news broker.News) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if news.Writer == t.rival.Writer || news.Losses > t.rival.Losses {
		t.rival, t.heardAt = news, time.Now()
	}
}

// yield returns how much longer to stand back.
func (t *turns) yield() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.rival.Losses <= t.losses {
		return 0
	}
	wait := min(minPatience*time.Duration(t.rival.Losses)+3*t.roundTrip, maxPatience) - time.Since(t.heardAt)
	if wait <= 0 {
		t.rival = broker.News{}
	}
	return wait
}
