package replica

import (
	"context"
	"time"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/publish"
)

// commit decides the tickets and stores the decision, or undoes it. It returns false if the broker needs a rest.
func (r *Replica[Request]) commit(ctx context.Context, tickets []*Ticket[Request]) bool {
	requests := make([]Request, len(tickets))
	for i, ticket := range tickets {
		requests[i] = ticket.request
	}
	record := broker.Record{Sequence: r.next, Next: r.next, Own: true, Data: r.machine.Propose(ctx, r.next, requests)}
	// While an unanswered append could still take this sequence, nothing is certain until some record
	// has taken it, so an empty one is written if need be.
	writes := len(record.Data) > 0 || r.unanswered == r.next
	var roundTrip time.Duration
	if sentAt := time.Now(); !writes {
		r.turns.losses = 0
	} else if ending := r.append(ctx, &record); ending.Stored {
		roundTrip = time.Since(sentAt)
	} else {
		r.machine.Abort()
		r.queue.putBack(tickets, record.Sequence, ending)
		if !ending.Outrun {
			r.trouble(ctx, ending.Failure.Text())
			r.queue.refuseUndoubted(publish.CodeBrokerUnavailable.Failure(ending.Failure.Text()))
		}
		return ending.Outrun && r.Loaded()
	}
	if err := r.machine.Commit(record); err != nil {
		r.trouble(ctx, err.Error())
		r.forget()
	}
	r.queue.finish(tickets, roundTrip)
	if writes && r.Loaded() {
		r.checkpoint(ctx)
	}
	return true
}

// append moves past a record that was stored, and learns what it can from any other ending.
func (r *Replica[Request]) append(ctx context.Context, record *broker.Record) broker.Ending {
	sentAt := time.Now()
	ending := r.log.Append(ctx, *record)
	if ending.InDoubt() {
		r.unanswered = record.Sequence
	}
	switch {
	case ending.Stored:
		record.Next = ending.Head + 1
		r.next, r.unanswered, r.troubled = record.Next, 0, false
		r.checkpoints.count(*record)
		r.turns.won(time.Since(sentAt))
		r.log.Announce(ending.Head, 0)
	case ending.Outrun && ending.HeadKnown && ending.Head+1 < r.next:
		r.forgetLost()
	case ending.Outrun:
		r.head = max(r.next, ending.Head)
		r.turns.losses++
		r.log.Announce(0, r.turns.losses)
	case ending.InDoubt():
		r.suspect = true
	}
	return ending
}
