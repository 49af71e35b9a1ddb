package ledger_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/waybill/waybill/internal/idindex"
	"github.com/waybill/waybill/internal/ledger"
	"github.com/waybill/waybill/internal/receipt"
	"github.com/waybill/waybill/settlement"
)

const (
	tick      = time.Minute
	topicSize = 60
)

func nanos(ticks int64) int64 { return ticks * int64(tick) }

func idOf(sequence uint64) idindex.Hash { return idindex.HashOf(fmt.Append(nil, sequence)) }

type issued struct {
	holder
	claim receipt.Claim
}

// trial makes the same random moves on a ledger and on the model.
type trial struct {
	t      testing.TB
	random *rand.Rand
	ledger *ledger.Ledger
	// follower only ever reads the records.
	follower *ledger.Ledger
	model    model
	record   uint64
	records  [][]byte
	// receipts are those of committed rounds.
	receipts, pending []issued
}

func newTrial(t testing.TB, seed uint64) *trial {
	r := &trial{t: t, random: rand.New(rand.NewPCG(seed, 0)), ledger: ledger.New(), follower: ledger.New(), record: 1}
	r.model = model{messages: make([]message, topicSize+1), now: 1, lease: 2, backoff: r.random.Int64N(2), maxDeliveries: 3}
	return r
}

func TestLedgerAgreesWithNaiveModel(t *testing.T) {
	t.Parallel()
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			r := newTrial(t, seed)
			for range 120 {
				r.round()
			}
		})
	}
}

func (r *trial) oneIn(n int) bool { return r.random.IntN(n) == 0 }

func (r *trial) round() {
	m := &r.model
	if r.oneIn(2) {
		m.now++
	}
	if r.oneIn(30) {
		m.maxDeliveries = 1 + r.random.Uint32N(5)
	}
	before := m.clone()
	r.ledger.Begin(r.record, time.Unix(0, nanos(m.now)), ledger.Policy{
		Lease: time.Duration(m.lease) * tick, Backoff: time.Duration(m.backoff) * time.Second, MaxBackoff: tick, MaxDeliveries: m.maxDeliveries,
	})
	moves := []func(){r.admit, r.admit, r.handOut, r.handOut, r.settle, r.settle, r.settle, r.extend, r.runTimers, r.operate}
	for range r.random.IntN(10) {
		moves[r.random.IntN(len(moves))]()
	}
	r.compare()
	if change := r.ledger.Change(); r.oneIn(5) {
		r.ledger.Rollback()
		r.model = before
	} else {
		r.commit(change)
	}
	r.pending = nil
	r.compare()
	r.sameState("the follower", r.follower)
	r.failOver()
}

func (r *trial) commit(change []byte) {
	r.ledger.Commit()
	if change == nil {
		return
	}
	if _, err := r.follower.Apply(change); err != nil {
		r.t.Fatal(err)
	}
	r.record, r.records, r.receipts = r.record+1, append(r.records, change), append(r.receipts, r.pending...)
}

// failOver goes on with a ledger that was read back, which shows that what no method reveals was stored too.
func (r *trial) failOver() {
	if r.oneIn(10) {
		r.ledger, r.follower = r.follower, r.ledger
	}
	if r.oneIn(10) {
		restored := ledger.New()
		if _, err := restored.Apply(r.ledger.Snapshot()); err != nil {
			r.t.Fatal(err)
		}
		r.sameState("the snapshot", restored)
		r.ledger = restored
	}
}

func (r *trial) expect(what string, got, want any) {
	if !reflect.DeepEqual(got, want) {
		r.t.Fatalf("record %d, %s: got %+v, want %+v", r.record, what, got, want)
	}
}

func (r *trial) sameState(what string, other *ledger.Ledger) {
	everything := func(*ledger.Item) bool { return true }
	r.expect(what+"'s head", other.Head(), r.ledger.Head())
	r.expect(what+"'s items", other.Select(topicSize, everything), r.ledger.Select(topicSize, everything))
	r.expect(what+"'s orderings", []int64{int64(other.Ready()), other.NextTimer(), other.NextScheduled()},
		[]int64{int64(r.ledger.Ready()), r.ledger.NextTimer(), r.ledger.NextScheduled()})
}

func sequences(items []*ledger.Item) (found []uint64) {
	for _, item := range items {
		found = append(found, item.Sequence)
	}
	return found
}

func (r *trial) compare() {
	type summary struct {
		state      ledger.State
		cause      ledger.Cause
		due        int64
		deliveries uint32
		shelved    bool
	}
	var dead, active []uint64
	for sequence, x := range r.model.messages {
		var got, want summary
		if item := r.ledger.Item(uint64(sequence)); item != nil {
			got = summary{item.State, item.Cause, (item.Due + nanos(1) - 1) / nanos(1), item.Deliveries, item.Shelved}
		}
		if x.state != 0 {
			want = summary{x.state, x.cause, x.due, x.deliveries, x.shelved}
		}
		if x.state == ledger.Queued {
			want.due = 0
		}
		if got != want {
			r.expect(fmt.Sprint("message ", sequence), got, want)
		}
		if x.state == ledger.Dead {
			dead = append(dead, x.sequence)
		} else if x.active() {
			active = append(active, x.sequence)
		}
	}
	r.expect("cursor", r.ledger.Head().Cursor, r.model.cursor)
	r.expect("ready", r.ledger.Ready(), len(r.model.ready()))
	var readyBytes int64
	for _, sequence := range r.model.ready() {
		readyBytes += int64(sequence)
	}
	r.expect("ready bytes", r.ledger.ReadyBytes(), readyBytes)
	r.expect("active", r.ledger.Active(), len(active))
	r.expect("dead letters", sequences(r.ledger.DeadLetters(0, topicSize)), dead)
	r.expect("first active", sequences(r.ledger.Select(2, func(item *ledger.Item) bool { return !item.Parked() })), active[:min(2, len(active))])
}

func (r *trial) admit() {
	x := message{sequence: max(r.model.cursor, 1), key: r.random.Uint64N(4), state: ledger.Queued}
	if x.sequence > topicSize {
		return
	}
	if r.oneIn(5) {
		x.state, x.due = ledger.Scheduled, r.model.now+1+r.random.Int64N(8)
	}
	if r.oneIn(4) {
		x.expireAt = max(r.model.now-1, x.due) + 1 + r.random.Int64N(6)
	}
	if r.oneIn(20) {
		x.cause = ledger.FilterFailed
	}
	r.model.admit(x)
	r.ledger.Admit(ledger.Item{
		Sequence: x.sequence, IDHash: idOf(x.sequence), KeyHash: x.key, State: x.state, Cause: x.cause, Due: nanos(x.due), ExpireAt: nanos(x.expireAt),
		Size: uint32(x.sequence),
	})
}

func (r *trial) handOut() {
	count := 1 + r.random.IntN(3)
	items := r.ledger.HandOut(ledger.Credit{Messages: count, DataBytes: 1, EncodedBytes: 1 << 20})
	r.expect("handed out", sequences(items), r.model.handOut(count))
	for _, item := range items {
		to := holder{r.model.seeks, item.Sequence, len(r.model.at(item.Sequence).handOuts)}
		r.pending = append(r.pending, issued{to, r.ledger.Claim(item, r.record)})
	}
}

// receipt favours the latest, which are the most likely to be good.
func (r *trial) receipt() (issued, bool) {
	if len(r.receipts) == 0 {
		return issued{}, false
	}
	return r.receipts[max(0, len(r.receipts)-1-int(r.random.ExpFloat64()*5))], true
}

func (r *trial) settle() {
	chosen, found := r.receipt()
	if !found {
		return
	}
	requests := []settlement.Request{
		{Action: settlement.Ack}, {Action: settlement.Ack}, {Action: settlement.DeadLetter, Reason: "why"}, {Action: settlement.Release},
		{Action: settlement.Release, Unprocessed: true}, {Action: settlement.Release, Delay: new(time.Duration(r.random.IntN(4)) * tick)},
	}
	request := &requests[r.random.IntN(len(requests))]
	refusal := r.ledger.Settle(chosen.claim, request)
	r.expect(fmt.Sprint("settling ", chosen.holder), refusal.Failure.Code(), r.model.settle(chosen.holder, request))
	if x := r.model.at(chosen.sequence); refusal.MessageSettled && x.active() {
		r.t.Fatalf("message %d is said to be settled, and can be delivered", chosen.sequence)
	}
}

func (r *trial) extend() {
	if chosen, found := r.receipt(); found {
		ticks := r.random.Int64N(4)
		_, failure := r.ledger.Extend(chosen.claim, time.Duration(ticks)*tick)
		r.expect(fmt.Sprint("extending ", chosen.holder), failure.Code(), r.model.extend(chosen.holder, cmp.Or(ticks, r.model.lease)))
	}
}

func (r *trial) runTimers() {
	r.ledger.RunTimers()
	r.model.runTimers()
	cancelled := func(sequence uint64) bool { return sequence%3 == 0 }
	r.model.queueScheduled(cancelled)
	r.expect("scheduling", r.ledger.QueueScheduled(nanos(r.model.now), func(item *ledger.Item) (bool, error) { return cancelled(item.Sequence), nil }), nil)
	if due := r.ledger.NextTimer(); due != 0 && due <= nanos(r.model.now) {
		r.t.Fatal("a timer is still due after the timers ran")
	}
}

func (r *trial) operate() {
	m := &r.model
	sequence := r.random.Uint64N(max(m.cursor, 1))
	x, item := m.at(sequence), r.ledger.Item(sequence)
	switch {
	case r.oneIn(15):
		r.expect("seek", r.ledger.Seek(sequence, 1, m.cursor), m.seek(sequence))
	case m.paused || r.oneIn(15):
		m.paused = !m.paused
		r.ledger.SetPaused(m.paused)
	case x.state == ledger.Dead && r.oneIn(3):
		r.ledger.Discard(item)
		m.leave(x, 0, 0)
	case x.state == ledger.Dead:
		r.ledger.Redrive(item)
		x.deliveries, x.expireAt, x.cause = 0, 0, 0
		m.join(x)
	case x.state == ledger.Scheduled:
		r.ledger.Cancel(idOf(sequence), nanos(m.now))
		if m.now < x.due {
			m.leave(x, 0, 0)
		}
	default:
		r.trim(sequence)
	}
}

func (r *trial) trim(before uint64) {
	copied := r.ledger.Select(topicSize, func(item *ledger.Item) bool { return item.Sequence < before })
	next := r.ledger.Head().ShelfNext
	r.ledger.Shelve(copied, next, next+1)
	for i := range r.model.messages {
		x := &r.model.messages[i]
		x.shelved = x.shelved || !x.active() && slices.Contains(sequences(copied), x.sequence)
	}
	r.expect("yield", r.ledger.Yield(before), r.model.yield(before))
}

// FuzzApply checks that no record makes a ledger panic, and that whatever is accepted survives a snapshot.
func FuzzApply(f *testing.F) {
	r := newTrial(f, 1)
	for range 40 {
		r.round()
	}
	for _, record := range r.records[:8] {
		f.Add(r.ledger.Snapshot(), record)
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		r := newTrial(t, 1)
		for _, record := range [][]byte{first, second} {
			if _, err := r.ledger.Apply(record); err != nil {
				return
			}
		}
		restored, everything := ledger.New(), func(*ledger.Item) bool { return true }
		_, err := restored.Apply(r.ledger.Snapshot())
		r.expect("reading the snapshot", err, nil)
		r.ledger.Begin(1, time.Unix(0, nanos(30)), ledger.Policy{Lease: tick, MaxDeliveries: 3})
		r.ledger.RunTimers()
		r.ledger.HandOut(ledger.Credit{Messages: 100, DataBytes: 1 << 40, EncodedBytes: 1 << 30})
		r.ledger.Seek(5, 1, topicSize)
		r.ledger.Rollback()
		r.expect("head", r.ledger.Head(), restored.Head())
		r.expect("items", r.ledger.Select(ledger.MaxItems, everything), restored.Select(ledger.MaxItems, everything))
	})
}
