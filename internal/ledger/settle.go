package ledger

import (
	"cmp"
	"time"

	"github.com/waybill/waybill/internal/receipt"
	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

// Refusal says why a receipt could not be used. The zero value means that the ledger holds the request's effect.
type Refusal struct {
	Failure publish.Failure
	// MessageSettled says that the message was settled some other way.
	MessageSettled bool
}

var (
	beforeSeek  = publish.CodeReceiptStale.Failure("the subscription was moved by a seek after this delivery")
	superseded  = publish.CodeReceiptStale.Failure("the lease ran out, and the message was handed out again or became a dead letter")
	forgotten   = publish.CodeReceiptStale.Failure("the message is settled, and the receipt is too old to tell whether this delivery settled it")
	otherAction = publish.CodeAlreadySettled.Failure("this delivery was already ended by another action")
	notLogged   = publish.CodeBrokerUnavailable.Failure("the subscription's log does not show this delivery yet")
	otherID     = publish.CodeReceiptInvalid.Failure("the receipt is for a message that the broker has lost")
)

// HidesPast reports whether the refusal leaves open that the same request took effect before.
func (r Refusal) HidesPast() bool { return r.Failure == beforeSeek || r.Failure == forgotten }

// Claim returns what the receipt for an item that was just handed out says.
func (l *Ledger) Claim(item *Item, record uint64) receipt.Claim {
	return receipt.Claim{Incarnation: l.head.Incarnation, Record: record, Sequence: item.Sequence, IDHash: [8]byte(item.IDHash[:]), Attempt: item.Attempt}
}

// examine returns the item if the claim can still act on it. Otherwise it returns the action with which
// the claim's holder ended the delivery, if any, and the refusal for any other action.
func (l *Ledger) examine(claim receipt.Claim) (open *Item, ended settlement.Action, refusal Refusal) {
	item := l.items[claim.Sequence]
	var past ending
	switch {
	case claim.Record >= l.round.record:
		return nil, 0, Refusal{Failure: notLogged}
	case claim.Incarnation != l.head.Incarnation:
		return nil, 0, Refusal{Failure: beforeSeek}
	case item == nil && claim.Sequence >= l.head.Cursor, item != nil && [8]byte(item.IDHash[:]) != claim.IDHash:
		return nil, 0, Refusal{Failure: otherID}
	case item == nil:
		var known bool
		if past, known = l.endingOf(claim.Sequence, claim.Record); !known {
			return nil, 0, Refusal{forgotten, true}
		}
	case item.open && item.Attempt == claim.Attempt:
		return item, 0, Refusal{}
	default:
		past = ending{attempt: item.Attempt, released: item.released, deadLettered: item.deadLettered}
	}
	refusal = Refusal{otherAction, item == nil || item.State == Dead}
	switch age := past.attempt - claim.Attempt; {
	case age == 0 && past.acked:
		return nil, settlement.Ack, refusal
	case past.released>>age&1 == 1:
		return nil, settlement.Release, refusal
	case past.deadLettered>>age&1 == 1:
		return nil, settlement.DeadLetter, refusal
	}
	refusal.Failure = superseded
	return nil, 0, refusal
}

// Settle ends a delivery. A repeat changes nothing, and gets the same answer.
func (l *Ledger) Settle(claim receipt.Claim, request *settlement.Request) Refusal {
	open, ended, refusal := l.examine(claim)
	if open == nil {
		if ended == request.Action {
			return Refusal{}
		}
		return refusal
	}
	switch request.Action {
	case settlement.Ack:
		l.finish(open, true)
	case settlement.DeadLetter:
		item := *open
		item.deadLettered |= 1
		item.remember(l.round.now, EndDeadLettered)
		l.kill(item, ByReceiver, request.Reason)
	case settlement.Release:
		l.release(*open, request)
	}
	return Refusal{}
}

func (l *Ledger) release(item Item, request *settlement.Request) {
	item.open = false
	item.released |= 1
	var delay time.Duration
	if request.Unprocessed {
		item.Deliveries--
	} else {
		delay = l.backoff(&item)
		if item.State == Leased {
			item.remember(l.round.now, EndReleased)
		}
	}
	if request.Delay != nil {
		delay = *request.Delay
	}
	l.retry(item, l.round.now+int64(delay))
}

// Extend makes a lease last at least the given time from now, and returns when it ends.
// A lease that has run out is taken up again, if nobody else has had the message.
func (l *Ledger) Extend(claim receipt.Claim, lease time.Duration) (until int64, failure publish.Failure) {
	open, _, refusal := l.examine(claim)
	if open == nil {
		return 0, refusal.Failure
	}
	until = l.round.now + int64(cmp.Or(lease, l.round.policy.Lease))
	if open.State == Leased && open.Due >= until {
		return open.Due, publish.Failure{}
	}
	item := *open
	item.State, item.Due = Leased, until
	l.replace(item)
	return until, publish.Failure{}
}
