package replica

import (
	"context"
	"time"
)

const (
	// maxLedBytes fits the connection's buffer, so that sending cannot hold a caller past its deadline.
	maxLedBytes = 24 << 10
	// After maxLedWait a caller leaves its round to another goroutine, which also notices a broken link.
	maxLedWait = 50 * time.Millisecond
)

// Lead is Enqueue for a caller who will do nothing but wait. If the log is idle, the caller's goroutine
// does the round itself, which saves a lone request two changes of thread. The machine must have nothing
// due by itself, and must not wait in Propose.
func (r *Replica[Request]) Lead(ctx context.Context, request Request, size int) *Ticket[Request] {
	ticket := r.submit(ctx, request, size, false)
	if size > maxLedBytes || !r.working.TryLock() {
		r.Wake()
		return ticket
	}
	var tickets []*Ticket[Request]
	if r.idle() && r.queue.alone(ticket) {
		tickets = r.queue.claim(maxLedBytes, 0)
	}
	if len(tickets) == 0 {
		r.working.Unlock()
		r.Wake()
		return ticket
	}
	round := r.begin(r.lifetime, tickets)
	finish := func() {
		r.finish(r.lifetime, round)
		idle := r.idle()
		r.working.Unlock()
		if !idle || r.queue.waiting() {
			r.Wake()
		}
	}
	if round.appending == nil || round.appending.AnsweredWithin(ctx, maxLedWait) {
		finish()
	} else {
		// The round goes on whatever becomes of this caller.
		go finish()
	}
	return ticket
}

// idle reports whether the replica has nothing to catch up on, to find out or to wait for.
func (r *Replica[Request]) idle() bool {
	current := r.Loaded() && !r.suspect && !r.troubled && !r.reconnected.Load() && max(r.head, r.heardHead.Load()) < r.next
	return current && r.unanswered == 0 && r.turns.losses == 0 && r.turns.yield() <= 0 && r.log.Conn().Unanswered() <= maxLedBytes
}
