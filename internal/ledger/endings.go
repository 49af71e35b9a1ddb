package ledger

import "github.com/waybill/waybill/internal/stored"

// MaxEndings is how many unusual endings a subscription remembers, to answer repeated settlements.
const MaxEndings = 50_000

// ending is how a message left the ledger. The usual way, an ack of its first hand-out, needs no record:
// only one receipt was ever signed for such a message.
type ending struct {
	record                 uint64
	attempt                uint32
	acked                  bool
	released, deadLettered uint64
}

func (e ending) encode(sequence uint64) *stored.LedgerEnding {
	return &stored.LedgerEnding{Sequence: sequence, Record: e.record, Attempt: e.attempt, Acked: e.acked, Released: e.released, DeadLettered: e.deadLettered}
}

func decodeEnding(in *stored.LedgerEnding) ending {
	return ending{in.GetRecord(), in.GetAttempt(), in.GetAcked(), in.GetReleased(), in.GetDeadLettered()}
}

type endings struct {
	bySequence  map[uint64]ending
	oldestFirst []uint64
	// lostThrough is the record of the latest ending that was dropped.
	lostThrough uint64
}

func newEndings() endings { return endings{bySequence: map[uint64]ending{}} }

func (e *endings) add(sequence uint64, ended ending) {
	e.bySequence[sequence] = ended
	if e.oldestFirst = append(e.oldestFirst, sequence); len(e.oldestFirst) > MaxEndings {
		e.lostThrough = max(e.lostThrough, e.bySequence[e.oldestFirst[0]].record)
		delete(e.bySequence, e.oldestFirst[0])
		e.oldestFirst = e.oldestFirst[1:]
	}
}

func (e *endings) encode() []*stored.LedgerEnding {
	encoded := make([]*stored.LedgerEnding, len(e.oldestFirst))
	for i, sequence := range e.oldestFirst {
		encoded[i] = e.bySequence[sequence].encode(sequence)
	}
	return encoded
}

// finish removes an item, and remembers how it ended if a receipt could not tell.
func (l *Ledger) finish(item *Item, acked bool) {
	l.put(item.Sequence, nil)
	if item.Attempt > 1 || item.Attempt == 1 && !acked {
		l.round.ended[item.Sequence] = ending{l.round.record, item.Attempt, acked, item.released, item.deadLettered}
	}
}

// endingOf says how the message of a receipt, which is no longer tracked, ended.
func (l *Ledger) endingOf(sequence, receiptRecord uint64) (ending, bool) {
	if ended, found := l.round.ended[sequence]; found {
		return ended, true
	}
	if ended, found := l.endings.bySequence[sequence]; found {
		return ended, true
	}
	return ending{attempt: 1, acked: true}, receiptRecord > l.endings.lostThrough
}
