package ledger

import (
	"math"
	"time"

	"github.com/waybill/waybill/internal/idindex"
	"github.com/waybill/waybill/publish"
)

// maxPerRound keeps a flood of timers from making one huge record. The rest are due in the next round.
const maxPerRound = 10_000

// startGrace is how long after a start a last delivery, whose lease ran out before it, can still be settled.
const startGrace = 10 * time.Second

// Full reports whether the ledger can track no more messages.
func (l *Ledger) Full() bool { return len(l.items) >= MaxItems }

// Pass moves the cursor to a sequence, over entries that need no tracking.
func (l *Ledger) Pass(to uint64) { l.head.Cursor = max(l.head.Cursor, to) }

// Skips reports whether a seek has skipped the message. It keeps those that were scheduled for after the seek.
func (h Head) Skips(sequence uint64, deliverAt int64) bool {
	return sequence < h.SkipBefore && deliverAt <= h.SkipAt
}

// Admit starts to track a message, which is Queued or Scheduled, and moves the cursor past it.
// One that has a Cause becomes a dead letter when it would have joined the queue.
func (l *Ledger) Admit(item Item) {
	l.Pass(item.Sequence + 1)
	switch {
	case l.items[item.Sequence] != nil:
		// A push that may have arrived keeps its state through a seek.
	case item.State == Scheduled:
		l.replace(item)
	default:
		l.enqueue(item)
	}
}

// enqueue puts an item at the end of the queue.
func (l *Ledger) enqueue(item Item) {
	switch {
	case item.Cause != 0:
		l.kill(item, item.Cause, "")
	case l.expired(&item):
		l.kill(item, Expired, "")
	default:
		l.head.lastTurn++
		item.State, item.Due, item.turn = Queued, 0, l.head.lastTurn
		l.replace(item)
	}
}

func (l *Ledger) expired(item *Item) bool { return item.ExpireAt != 0 && item.ExpireAt <= l.round.now }

func (l *Ledger) kill(item Item, cause Cause, reason string) {
	if l.reasonBytes > maxReasonBytes {
		reason = publish.Clip(reason, shortReasonBytes)
	}
	item.State, item.Due, item.Cause, item.Reason, item.open = Dead, l.round.now, cause, reason, false
	l.replace(item)
}

// Cancel drops the scheduled messages with the id that were not yet due when the cancellation was stored.
func (l *Ledger) Cancel(id idindex.Hash, storedAt int64) {
	for _, item := range l.WithID(id) {
		if item.State == Scheduled && storedAt < item.Due {
			l.finish(item, false)
		}
	}
}

// QueueScheduled queues the scheduled messages that are due by the topic's time, unless a cancellation
// that the cursor has not reached yet says otherwise.
func (l *Ledger) QueueScheduled(topicTime int64, cancelled func(*Item) (bool, error)) error {
	for range maxPerRound {
		item := l.scheduled.first()
		if item == nil || item.Due > topicTime {
			break
		}
		switch gone, err := cancelled(item); {
		case err != nil:
			return err
		case gone:
			l.finish(item, false)
		default:
			l.enqueue(*item)
		}
	}
	return nil
}

// DropCancelled looks through one round's worth of scheduled messages from a sequence on, and returns where to go on.
// It is for a full ledger, whose cursor cannot reach their cancellations.
func (l *Ledger) DropCancelled(from uint64, cancelled func(*Item) bool) (next uint64) {
	items := l.SelectFrom(from, maxPerRound, func(item *Item) bool { return item.State == Scheduled })
	for _, item := range items {
		if cancelled(item) {
			l.finish(item, false)
		}
	}
	if len(items) < maxPerRound {
		return 0
	}
	return items[len(items)-1].Sequence + 1
}

// NextScheduled is when the first scheduled message is due, or 0.
func (l *Ledger) NextScheduled() int64 {
	if item := l.scheduled.first(); item != nil {
		return item.Due
	}
	return 0
}

// RunTimers ends the leases and backoffs that are over, and sets aside what has expired.
func (l *Ledger) RunTimers() {
	for range maxPerRound {
		if item := l.expiries.first(); item != nil && l.expired(item) {
			l.kill(*item, Expired, "")
			continue
		}
		due := l.timers.first()
		if due == nil || due.Due > l.round.now {
			break
		}
		item := *due
		if item.State == Retrying {
			item.State, item.Due = Queued, 0
			l.replace(item)
			continue
		}
		if policy := l.round.policy; item.Deliveries >= policy.MaxDeliveries && policy.StartedAt.After(time.Unix(0, item.Due)) {
			// Its receiver may be done, and has had nobody to tell.
			item.Due = policy.StartedAt.Add(min(policy.Lease, startGrace)).UnixNano()
			l.replace(item)
			continue
		}
		item.remember(item.Due, EndLeaseExpired)
		l.retry(item, item.Due+int64(l.backoff(&item)))
	}
}

// NextTimer is when RunTimers next has something to do, or 0.
func (l *Ledger) NextTimer() (due int64) {
	if item := l.timers.first(); item != nil {
		due = item.Due
	}
	if item := l.expiries.first(); item != nil && (due == 0 || item.ExpireAt < due) {
		due = item.ExpireAt
	}
	return due
}

// retry lets an item be delivered again from the given time, if it has deliveries left.
func (l *Ledger) retry(item Item, at int64) {
	switch {
	case item.Deliveries >= l.round.policy.MaxDeliveries:
		l.kill(item, Exhausted, "")
		return
	case at <= l.round.now:
		item.State, item.Due = Queued, 0
	default:
		item.State, item.Due = Retrying, at
	}
	l.replace(item)
}

// backoff doubles with each delivery up to the cap. Jitter, which is drawn from the id, takes off up to half.
func (l *Ledger) backoff(item *Item) time.Duration {
	policy := l.round.policy
	full := min(math.Ldexp(float64(policy.Backoff), min(int(item.Deliveries)-1, 64)), float64(policy.MaxBackoff))
	mixed := (idPrefix(item.IDHash) + uint64(item.Attempt)) * 0x9e3779b97f4a7c15
	return time.Duration(full * (1 - float64(mixed>>40)/(1<<25)))
}

// Credit is how much a receiver can take at once.
type Credit struct {
	Messages int
	// DataBytes is used up by the messages' data. The last message may overdraw it.
	DataBytes int64
	// EncodedBytes is used up by whole messages. Only the first may exceed it.
	EncodedBytes int
}

// deliveryOverhead is more than a delivery adds to its message on the wire.
const deliveryOverhead = 256

// HandOut leases the first ready messages.
func (l *Ledger) HandOut(credit Credit) []*Item {
	if l.head.Paused {
		return nil
	}
	leased := make([]*Item, 0, min(credit.Messages, l.Ready()))
	for len(leased) < credit.Messages && credit.DataBytes > 0 && l.Ready() > 0 {
		item := *l.ready.first()
		switch {
		case l.expired(&item):
			l.kill(item, Expired, "")
			continue
		case item.Deliveries >= l.round.policy.MaxDeliveries:
			l.kill(item, Exhausted, "")
			continue
		}
		credit.DataBytes -= int64(item.DataSize)
		if credit.EncodedBytes -= int(item.Size) + deliveryOverhead; credit.EncodedBytes < 0 && len(leased) > 0 {
			break
		}
		item.State, item.Due, item.open = Leased, l.round.now+int64(l.round.policy.Lease), true
		item.Attempt++
		item.Deliveries++
		item.released <<= 1
		item.deadLettered <<= 1
		leased = append(leased, l.replace(item))
	}
	return leased
}
