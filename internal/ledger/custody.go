package ledger

import (
	"iter"
	"math"
)

// These methods are for a subscription that pushes. Its messages have no receipts and no lease here:
// the record that moves an item also holds the attempt that explains why.

// Changed yields the sequences that the round has changed so far, each with the item that it began with.
func (l *Ledger) Changed() iter.Seq2[uint64, *Item] {
	return func(yield func(uint64, *Item) bool) {
		for _, sequence := range l.round.touched {
			if !yield(sequence, l.round.before[sequence]) {
				return
			}
		}
	}
}

// Next returns the first ready item, or nil.
func (l *Ledger) Next() *Item { return l.ready.first() }

// Keep leases an item for good. It holds up later ones with its key.
func (l *Ledger) Keep(item Item) {
	item.State, item.Due, item.Cause, item.Reason = Leased, math.MaxInt64, 0, ""
	l.replace(item)
}

// Requeue puts an item at the end of the queue, behind any other with its key.
func (l *Ledger) Requeue(item Item) {
	item.ExpireAt, item.Cause, item.Reason = 0, 0, ""
	l.enqueue(item)
}

// Suspend sets an item aside without making it a dead letter.
func (l *Ledger) Suspend(item Item) {
	item.State, item.Due, item.ExpireAt, item.Cause, item.Reason = Suspended, 0, 0, 0, ""
	l.replace(item)
}

// Fail makes an item a dead letter.
func (l *Ledger) Fail(item Item, cause Cause, reason string) { l.kill(item, cause, reason) }

// Finish stops tracking an item.
func (l *Ledger) Finish(item *Item) { l.finish(item, true) }
