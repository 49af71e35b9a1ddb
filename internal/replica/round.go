package replica

import (
	"context"
	"time"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/publish"
)

// round is a decision on its way into the log.
type round[Request any] struct {
	tickets []*Ticket[Request]
	record  broker.Record
	// appending is nil if the decision changed nothing.
	appending *broker.Appending
}

// begin decides the tickets and sends the decision. Finish must follow.
func (r *Replica[Request]) begin(ctx context.Context, tickets []*Ticket[Request]) *round[Request] {
	requests := make([]Request, len(tickets))
	for i, ticket := range tickets {
		requests[i] = ticket.request
	}
	begun := &round[Request]{tickets: tickets, record: broker.Record{Sequence: r.next, Next: r.next, Own: true, Data: r.machine.Propose(ctx, r.next, requests)}}
	// While an unanswered append could still take this sequence, nothing is certain until some record
	// has taken it, so an empty one is written if need be.
	if len(begun.record.Data) > 0 || r.unanswered == r.next {
		begun.appending = r.log.Send(begun.record)
	}
	return begun
}

// finish waits for the broker, and commits or undoes the decision. It returns false if the broker needs a rest.
func (r *Replica[Request]) finish(ctx context.Context, begun *round[Request]) bool {
	var roundTrip time.Duration
	if begun.appending == nil {
		r.turns.losses = 0
	} else if ending := r.await(ctx, begun.appending, &begun.record); ending.Stored {
		roundTrip = time.Since(begun.appending.SentAt)
	} else {
		r.machine.Abort()
		r.queue.putBack(begun.tickets, begun.record.Sequence, ending)
		if !ending.Outrun {
			r.trouble(ctx, ending.Failure.Text())
			r.queue.refuseUndoubted(publish.CodeBrokerUnavailable.Failure(ending.Failure.Text()))
		}
		return ending.Outrun && r.Loaded()
	}
	if err := r.machine.Commit(begun.record); err != nil {
		r.trouble(ctx, err.Error())
		r.forget()
	}
	r.queue.finish(begun.tickets, roundTrip)
	if begun.appending != nil && r.Loaded() {
		r.checkpoint(ctx)
	}
	return true
}

// await moves past a record that was stored, and learns what it can from any other ending.
func (r *Replica[Request]) await(ctx context.Context, appending *broker.Appending, record *broker.Record) broker.Ending {
	ending := appending.Ending(ctx)
	if ending.InDoubt() {
		r.unanswered = record.Sequence
	}
	switch {
	case ending.Stored:
		record.Next = ending.Head + 1
		r.next, r.unanswered, r.troubled = record.Next, 0, false
		r.checkpoints.count(*record)
		r.turns.won(time.Since(appending.SentAt))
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
