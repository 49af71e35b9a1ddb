package replica

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/publish"
)

const (
	// MaxQueuedBytes bounds what may wait for one log, however fast it is.
	MaxQueuedBytes = 64 << 20
	ticketCost     = 256
	// bulkFactor is how many times larger a record may grow if it needs an atomic batch anyway, whose fixed cost is high.
	bulkFactor = 6
)

var overloaded = publish.CodeOverloaded.Failure("too much is waiting for the broker")

// Outcome is how a request ended. As an error, it describes one that was not decided.
type Outcome struct {
	// Decided says that the machine decided the request, and that the log holds whatever it changed.
	// Otherwise the request's own results are meaningless, and the replica may still be writing to them.
	Decided bool
	// Repeated says that an earlier decision of the request may be in the log too.
	Repeated bool
	// Transmission says how far the request got, over all appends that carried it.
	Transmission publish.Transmission
	Failure      publish.Failure
}

// InDoubt reports whether the request may take effect, now or later.
func (o Outcome) InDoubt() bool {
	return !o.Decided && !publish.Failed(o.Transmission, o.Failure).ProvesAbsence()
}

// Err is nil if the request was decided.
func (o Outcome) Err() error {
	if o.Decided {
		return nil
	}
	return &o
}

func (o *Outcome) Error() string { return o.Failure.Text() }

type ticketState uint8

const (
	queued ticketState = iota
	claimed
	ended
)

// Ticket follows one request.
type Ticket[Request any] struct {
	ctx     context.Context
	queue   *queue[Request]
	request Request
	size    int
	fresh   bool
	done    chan struct{}

	// The rest is guarded by the queue's mutex.
	number uint64
	state  ticketState
	// outcome is, until the ticket ends, the first append that left it in doubt.
	outcome Outcome
	// doubtAt is the sequence that all its doubtful appends went for, or 0 if there were several.
	doubtAt uint64
}

// Wait returns when the request has ended, or at once when its context does.
func (t *Ticket[Request]) Wait() Outcome {
	select {
	case <-t.done:
		return t.outcome
	case <-t.ctx.Done():
	}
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	if t.state == claimed {
		t.fail(publish.MayHaveBeenTransmitted, publish.CodeBrokerSilent.Failure("the broker had not answered when the deadline came"))
	}
	t.expire()
	return t.outcome
}

func (t *Ticket[Request]) doubted() bool { return t.outcome.Failure.Valid() }

func (t *Ticket[Request]) end(outcome Outcome) {
	if t.state != ended {
		t.state, t.outcome = ended, outcome
		close(t.done)
	}
}

// fail ends the ticket. Earlier doubt outweighs whatever went wrong since.
func (t *Ticket[Request]) fail(transmission publish.Transmission, failure publish.Failure) {
	if t.doubted() {
		t.end(t.outcome)
		return
	}
	t.end(Outcome{Transmission: transmission, Failure: failure})
}

func (t *Ticket[Request]) expire() {
	t.fail(publish.NotTransmitted, publish.CodeDeadlineExceeded.Failure("the deadline came before the request's turn"))
}

// live ends the ticket if its context has ended, and reports whether it is still wanted.
func (t *Ticket[Request]) live() bool {
	if t.state != ended && t.ctx.Err() != nil {
		t.expire()
	}
	return t.state != ended
}

// queue holds a log's requests in order of arrival.
type queue[Request any] struct {
	mu         sync.Mutex
	tickets    []*Ticket[Request]
	bytes      int
	lastNumber uint64
	closed     publish.Failure
	pace       pace
}

func (q *queue[Request]) push(ticket *Ticket[Request]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed.Valid():
		ticket.fail(publish.NotTransmitted, q.closed)
	case q.bytes > 0 && q.bytes+ticket.size > q.pace.queueLimit():
		ticket.fail(publish.NotTransmitted, overloaded)
	default:
		q.lastNumber++
		ticket.number = q.lastNumber
		q.tickets = append(q.tickets, ticket)
		q.bytes += ticket.size + ticketCost
	}
}

func (q *queue[Request]) refuse(ticket *Ticket[Request], failure publish.Failure) {
	q.mu.Lock()
	defer q.mu.Unlock()
	ticket.fail(publish.NotTransmitted, failure)
}

func (q *queue[Request]) waiting() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.tickets) > 0
}

// freshness returns the last ticket's number, and whether any that waits asks for a fresh state.
func (q *queue[Request]) freshness() (lastNumber uint64, wanted bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.lastNumber, slices.ContainsFunc(q.tickets, func(ticket *Ticket[Request]) bool { return ticket.fresh })
}

// claim takes the oldest tickets that fit one record, and at least one if it can.
func (q *queue[Request]) claim(maxBytes int, freshThrough uint64) []*Ticket[Request] {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.tickets) == 0 {
		return nil
	}
	q.shedExcess()
	if q.tickets[0].size > maxBytes {
		maxBytes *= bulkFactor
	}
	var taken []*Ticket[Request]
	passed, tooLate := 0, q.pace.tooLateBy(time.Now())
	for _, ticket := range q.tickets {
		if deadline, set := ticket.ctx.Deadline(); set && deadline.Before(tooLate) && !ticket.doubted() {
			ticket.fail(publish.NotTransmitted, overloaded)
		}
		if ticket.live() {
			if ticket.fresh && ticket.number > freshThrough || len(taken) > 0 && ticket.size > maxBytes {
				break
			}
			ticket.state = claimed
			taken, maxBytes = append(taken, ticket), maxBytes-ticket.size
		}
		q.bytes -= ticket.size + ticketCost
		passed++
	}
	q.tickets = slices.Delete(q.tickets, 0, passed)
	return taken
}

// shedExcess refuses the latest tickets if the log has turned out much slower than when they were let in.
func (q *queue[Request]) shedExcess() {
	for limit := 2 * q.pace.queueLimit(); q.bytes > limit && len(q.tickets) > 1; {
		last := len(q.tickets) - 1
		q.tickets[last].fail(publish.NotTransmitted, overloaded)
		q.bytes -= q.tickets[last].size + ticketCost
		q.tickets = slices.Delete(q.tickets, last, last+1)
	}
}

// crowdWait is how long to put off the next record, for more tickets to join it.
func (q *queue[Request]) crowdWait(maxBytes int) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes >= maxBytes/4 {
		return 0
	}
	return q.pace.crowdWait(len(q.tickets))
}

// finish ends tickets that were decided. The round trip is zero if nothing had to be stored.
func (q *queue[Request]) finish(tickets []*Ticket[Request], roundTrip time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if roundTrip > 0 {
		bytes := 0
		for _, ticket := range tickets {
			bytes += ticket.size + ticketCost
		}
		q.pace.stored(bytes, roundTrip, len(tickets)+len(q.tickets))
	}
	for _, ticket := range tickets {
		ticket.end(Outcome{Decided: true, Repeated: ticket.doubted()})
	}
}

// putBack handles tickets whose record was not acknowledged. Those that were outrun or left in doubt go
// first in the queue, because deciding them again shows what became of them.
func (q *queue[Request]) putBack(tickets []*Ticket[Request], sequence uint64, ending broker.Ending) {
	q.mu.Lock()
	defer q.mu.Unlock()
	var again []*Ticket[Request]
	for _, ticket := range tickets {
		switch {
		case ticket.state == ended:
			continue
		case ticket.doubted():
			if ticket.doubtAt != sequence {
				ticket.doubtAt = 0
			}
		case ending.InDoubt():
			ticket.outcome, ticket.doubtAt = Outcome{Transmission: ending.Transmission, Failure: ending.Failure}, sequence
		case !ending.Outrun:
			ticket.fail(ending.Transmission, ending.Failure)
			continue
		}
		ticket.state = queued
		q.bytes += ticket.size + ticketCost
		again = append(again, ticket)
	}
	q.tickets = append(again, q.tickets...)
}

// acquit ends the doubt about appends at a sequence that another writer's record has taken.
func (q *queue[Request]) acquit(sequence uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, ticket := range q.tickets {
		if ticket.state == queued && ticket.doubtAt == sequence {
			ticket.outcome = Outcome{}
		}
	}
}

// refuseUndoubted ends the tickets that can get a definite answer now. The others wait for the broker until their deadline.
func (q *queue[Request]) refuseUndoubted(failure publish.Failure) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.tickets = slices.DeleteFunc(q.tickets, func(ticket *Ticket[Request]) bool {
		if ticket.live() && ticket.doubted() {
			return false
		}
		ticket.fail(publish.NotTransmitted, failure)
		q.bytes -= ticket.size + ticketCost
		return true
	})
}

func (q *queue[Request]) close(failure publish.Failure) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, ticket := range q.tickets {
		ticket.fail(publish.NotTransmitted, failure)
	}
	q.tickets, q.bytes, q.closed = nil, 0, failure
}
