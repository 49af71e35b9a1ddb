package check

import (
	"fmt"
	"slices"

	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

var journeyRules = []rule[*journey]{
	{"delivered-is-stored", deliveredIsStored},
	{"reaches-every-subscription", ifStored(reachesSubscription)},
	{"filter-holds", ifStored(filterHolds)},
	{"no-delivery-after-settled", noDeliveryAfterSettled},
	{"settled-once", settledOnce},
	{"settling-repeats", settlingRepeats},
	{"deliveries-are-counted", deliveriesAreCounted},
	{"lease-is-exclusive", leaseIsExclusive},
	{"key-order", keyOrder},
	{"dead-letter-is-kept", deadLetterIsKept},
	{"dead-letter-has-cause", deadLetterHasCause},
	{"on-schedule", onSchedule},
	{"cancelled-is-not-delivered", ifStored(cancelledIsNotDelivered)},
}

func ifStored(judge func(*journey) string) func(*journey) string {
	return func(j *journey) string {
		if j.message == nil {
			return ""
		}
		return judge(j)
	}
}

func (j *journey) seen() bool { return len(j.deliveries) > 0 || len(j.deadLetters) > 0 }

func deliveredIsStored(j *journey) string {
	differs := func(seen Stored) bool { return j.message == nil || seen != *j.message }
	if slices.ContainsFunc(j.deliveries, func(d *Delivery) bool { return differs(d.Stored) }) ||
		slices.ContainsFunc(j.deadLetters, func(d *DeadLetter) bool { return differs(d.Stored) }) {
		return "the subscription showed a message that the topic does not hold at this sequence"
	}
	return ""
}

func reachesSubscription(j *journey) string {
	cancelled := j.cell.cancelled || j.cell.forgettable() && (j.cell.wasCancelled(Done) || j.cell.wasCancelled(Unknown))
	switch {
	case cancelled || !j.passesFilter() || j.mayHave(settlement.Ack) || j.finallyDead():
		return ""
	case j.seen():
		return "the message is gone, though it was never acked and is no dead letter"
	}
	return "the message was never delivered"
}

func filterHolds(j *journey) string {
	if j.seen() && !j.passesFilter() {
		return "the filter should have skipped this message"
	}
	return ""
}

func noDeliveryAfterSettled(j *journey) string {
	for _, s := range j.settles {
		if s.Completion != settlement.Settled {
			continue
		}
		settled := find(j.deliveries, func(d *Delivery) bool { return d.Receipt == s.Receipt })
		for _, d := range j.deliveries {
			if d.Start > s.End && !j.revivedBy(s, d.End) {
				return fmt.Sprintf("a receive that began at %s got the message, which was SETTLED by %s", d.Start, s.End)
			}
			if settled != nil && d.Count > settled.Count && j.countsAreKnown() {
				return fmt.Sprintf("delivery %d was SETTLED, yet there was a delivery %d", settled.Count, d.Count)
			}
		}
	}
	return ""
}

func settledOnce(j *journey) string {
	for i, a := range j.settles {
		for _, b := range j.settles[:i] {
			if a.Completion != settlement.Settled || b.Completion != settlement.Settled {
				continue
			}
			if a.Receipt == b.Receipt && a.Action != b.Action {
				return "one delivery was SETTLED both as an ack and as a dead letter"
			}
			if a.Receipt != b.Receipt && !j.revivedBy(a, b.End) && !j.revivedBy(b, a.End) {
				return "two deliveries were SETTLED"
			}
		}
	}
	return ""
}

func settlingRepeats(j *journey) string {
	for _, repeat := range j.settles {
		if repeat.Code == publish.CodeReceiptInvalid {
			return "a receipt that the server issued was called invalid"
		}
		if repeat.Code != publish.CodeReceiptStale && repeat.Code != publish.CodeAlreadySettled {
			continue
		}
		if slices.ContainsFunc(j.settles, func(s *Settle) bool {
			return s.Completion == settlement.Settled && s.Receipt == repeat.Receipt && s.Action == repeat.Action
		}) {
			return fmt.Sprintf("one request was answered both SETTLED and %s", repeat.Code)
		}
	}
	return ""
}

func deliveriesAreCounted(j *journey) string {
	for i, d := range j.deliveries {
		if d.Count < 1 || d.Count > j.subscription.MaxDeliveries {
			return fmt.Sprintf("delivery %d of at most %d", d.Count, j.subscription.MaxDeliveries)
		}
		for _, other := range j.deliveries[:i] {
			if other.Receipt == d.Receipt || other.Count == d.Count && j.countsAreKnown() {
				return fmt.Sprintf("delivery %d was handed out twice", d.Count)
			}
		}
	}
	return ""
}

func leaseIsExclusive(j *journey) string {
	if !j.countsAreKnown() {
		return ""
	}
	for _, held := range j.deliveries {
		for _, next := range j.deliveries {
			if next.Count <= held.Count || next.End >= held.LeaseUntil {
				continue
			}
			if !slices.ContainsFunc(j.settles, func(s *Settle) bool {
				return s.Receipt == held.Receipt && s.Action == settlement.Release && s.Completion != settlement.Rejected && s.Start < next.End
			}) {
				return fmt.Sprintf("delivery %d came while delivery %d still had its lease", next.Count, held.Count)
			}
		}
	}
	return ""
}

func keyOrder(j *journey) string {
	if len(j.deliveries) == 0 {
		return ""
	}
	// An expired message dies without its turn, so the one before it may still hold the key.
	for ahead := j.ahead; ahead != nil; ahead = ahead.ahead {
		for _, d := range j.deliveries {
			if d.End < ahead.earliestEnd() {
				return fmt.Sprintf("delivered at %s, while sequence %d still held the key", d.End, ahead.sequence)
			}
			for _, late := range ahead.deliveries {
				if late.Start > d.End && !ahead.redrivenWithin(0, late.End) {
					return fmt.Sprintf("sequence %d was delivered again after this one", ahead.sequence)
				}
			}
		}
		if ahead.message.ExpireAt == 0 {
			break
		}
	}
	return ""
}

func deadLetterIsKept(j *journey) string {
	for _, s := range j.settles {
		switch {
		case s.Completion != settlement.Settled:
		case s.Action == settlement.DeadLetter && !j.finallyDead() && !j.revivedBy(s, never):
			return "dead-lettered and not redriven, but not listed"
		case s.Action == settlement.Ack && j.finallyDead():
			return "acked, but listed as a dead letter"
		}
	}
	for _, d := range j.deadLetters {
		if d.Final && slices.ContainsFunc(j.redrives, func(r *Redrive) bool { return r.Effect == Done && j.listedBefore(r, d) }) {
			return "redriven, but still the same dead letter"
		}
	}
	return ""
}

// listedBefore reports whether the death had committed when the redrive was made. Its time alone does not show that.
func (j *journey) listedBefore(r *Redrive, final *DeadLetter) bool {
	return slices.ContainsFunc(j.deadLetters, func(d *DeadLetter) bool { return d.DiedAt == final.DiedAt && d.ListedAt < r.Start })
}

func deadLetterHasCause(j *journey) string {
	for _, d := range j.deadLetters {
		justified := false
		switch d.Cause {
		case ByReceiver:
			justified = j.mayHave(settlement.DeadLetter)
		case Exhausted:
			justified = d.Deliveries == j.subscription.MaxDeliveries
		case Expired:
			justified = d.ExpireAt != 0 && d.ExpireAt <= d.DiedAt
		}
		if !justified {
			return fmt.Sprintf("nothing justifies a dead letter with the cause %q", d.Cause)
		}
	}
	return ""
}

func onSchedule(j *journey) string {
	for _, d := range j.deliveries {
		if d.End < d.DeliverAt {
			return fmt.Sprintf("delivered at %s, before its time, %s", d.End, d.DeliverAt)
		}
		if d.ExpireAt != 0 && d.Start > d.ExpireAt && !j.redrivenWithin(0, d.End) {
			return fmt.Sprintf("a receive that began at %s got the message, which expired at %s", d.Start, d.ExpireAt)
		}
	}
	return ""
}

func cancelledIsNotDelivered(j *journey) string {
	if j.seen() && (j.cell.cancelled || j.cell.wasCancelled(Done)) {
		return "cancelled, but delivered"
	}
	return ""
}
