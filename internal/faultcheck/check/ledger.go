package check

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/waybill/waybill/settlement"
)

// ledger is a subscription's log, folded in order. It keeps the first problem of each kind.
type ledger struct {
	*journeys
	tracked map[uint64]LedgerItem
	// left holds the messages that the log has finished with.
	left map[uint64]bool
	// leases holds, by key, the message that was last handed out.
	leases                                  map[uint64]uint64
	afterSettled, twoWithKey, wrongSnapshot string
}

var ledgerRules = []rule[*ledger]{
	{"log-no-delivery-after-settled", func(l *ledger) string { return l.afterSettled }},
	{"log-one-outstanding-a-key", func(l *ledger) string { return l.twoWithKey }},
	{"log-snapshot-is-true", func(l *ledger) string { return l.wrongSnapshot }},
	{"log-holds-settlements", logHoldsSettlements},
}

func (l *ledger) where() string  { return "log of subscription " + l.subscription.Name }
func (l *ledger) events() string { return "" }

func foldLedger(all *journeys, records []LedgerRecord) *ledger {
	l := &ledger{journeys: all, tracked: map[uint64]LedgerItem{}, left: map[uint64]bool{}, leases: map[uint64]uint64{}}
	next := uint64(1)
	for _, record := range records {
		if record.Snapshot {
			l.adopt(record, record.Position == next)
		}
		for _, item := range record.Items {
			l.change(record.Position, item)
		}
		for _, sequence := range record.Removed {
			l.remove(sequence)
		}
		for _, item := range record.Items {
			l.lease(record.Position, l.tracked[item.Sequence])
		}
		next = record.Next
	}
	return l
}

// adopt starts from a snapshot. After a gap, the messages that it lacks must have left meanwhile.
func (l *ledger) adopt(snapshot LedgerRecord, gapless bool) {
	listed := make(map[uint64]LedgerItem, len(snapshot.Items))
	for _, item := range snapshot.Items {
		listed[item.Sequence] = item
	}
	if gapless && !maps.Equal(listed, l.tracked) {
		l.wrongSnapshot = cmp.Or(l.wrongSnapshot, fmt.Sprintf("snapshot %d differs from the records before it", snapshot.Position))
	}
	for sequence := range l.tracked {
		if _, kept := listed[sequence]; !kept {
			l.remove(sequence)
		}
	}
}

func (l *ledger) remove(sequence uint64) {
	delete(l.tracked, sequence)
	l.left[sequence] = true
}

func (l *ledger) change(position uint64, item LedgerItem) {
	before, problem := l.tracked[item.Sequence], ""
	switch {
	case l.left[item.Sequence]:
		problem = "which had been settled"
	case before.Dead && (!item.Dead || item.HandOuts > before.HandOuts) && !l.at(item.Sequence).redrivenWithin(0, never):
		problem = "a dead letter that nobody redrove"
	case item.HandOuts < before.HandOuts:
		problem = "with fewer hand-outs than before, which revives old receipts"
	}
	if problem != "" && l.afterSettled == "" {
		l.afterSettled = fmt.Sprintf("record %d brings back sequence %d, %s", position, item.Sequence, problem)
	}
	l.tracked[item.Sequence] = item
}

func (l *ledger) lease(position uint64, item LedgerItem) {
	if !item.Leased || item.Key == 0 {
		return
	}
	if other := l.leases[item.Key]; other != item.Sequence && l.tracked[other].Leased {
		l.twoWithKey = cmp.Or(l.twoWithKey, fmt.Sprintf("after record %d, sequences %d and %d are both out", position, other, item.Sequence))
	}
	l.leases[item.Key] = item.Sequence
}

func logHoldsSettlements(l *ledger) string {
	for _, j := range l.inOrder {
		item, tracked := l.tracked[j.sequence]
		acked := find(j.settles, func(s *Settle) bool { return s.Action == settlement.Ack && s.Completion == settlement.Settled })
		if acked != nil && tracked {
			return fmt.Sprintf("sequence %d was SETTLED by an ack, but the log still tracks it", j.sequence)
		}
		if item.Dead != j.finallyDead() {
			return fmt.Sprintf("the log and the last listing disagree on whether sequence %d is a dead letter", j.sequence)
		}
	}
	return ""
}
