package subscription

import (
	"context"
	"time"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/internal/ledger"
	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/replica"
	"github.com/waybill/waybill/internal/topic"
	"github.com/waybill/waybill/publish"
)

// Rider takes the place of a subscription's receivers, and keeps state of its own in the subscription's
// log, so that it and the ledger change together or not at all. Its part of a record is protobuf fields
// that stored.LedgerChange does not use. Only the replica's goroutine calls it, but for Close.
type Rider interface {
	Restart()
	Apply(record []byte) error
	// Step does the rider's part of a round, after the round's requests.
	Step(*Round)
	// AppendChange adds what the round changed to its record. Commit or Abort follows.
	AppendChange(record []byte) []byte
	Commit(*Round)
	Abort()
	// Due is when Step will next have something to do. Zero means never.
	Due() time.Time
	AppendSnapshot(record []byte) []byte
	Describe(*State)
	// Close comes once the replica has stopped.
	Close()
}

// Rider returns the subscription's rider, or nil.
func (s *Subscription) Rider() Rider { return s.rider }

// Ride runs a request of the rider's before the Step of a round, perhaps of several, and waits until that is stored.
func (s *Subscription) Ride(ctx context.Context, request func(), fresh bool) replica.Outcome {
	return s.replica.Enqueue(ctx, func(*machine) { request() }, settlementBytes, fresh).Wait()
}

func (s *Subscription) newMachine() replica.Machine[func(*machine)] {
	m := &machine{Subscription: s}
	if s.options.Rider != nil {
		s.rider = s.options.Rider(s)
	}
	if s.rider == nil {
		return m
	}
	s.StopReceiving(problem.WrongState.Errorf("subscription %q is pushed by Waybill, and cannot be received from", s.Definition().GetName()))
	return ridden{m}
}

// ridden is the machine of a subscription that has a rider.
type ridden struct{ *machine }

func (r ridden) Restart(ctx context.Context, first uint64) (uint64, error) {
	r.rider.Restart()
	return r.machine.Restart(ctx, first)
}

func (r ridden) Apply(record broker.Record, _ bool) error {
	if err := r.machine.Apply(record, false); err != nil {
		return err
	}
	return r.rider.Apply(record.Data)
}

func (r ridden) Propose(ctx context.Context, record uint64, requests []func(*machine)) []byte {
	step := func(m *machine) {
		// The rider must not be handed a message that has expired.
		m.runTimers()
		r.rider.Step(m.round())
	}
	return r.rider.AppendChange(r.machine.Propose(ctx, record, append(requests, step)))
}

func (r ridden) Commit(record broker.Record) error {
	err := r.machine.Commit(record)
	r.rider.Commit(r.round())
	return err
}

func (r ridden) Abort() {
	r.machine.Abort()
	r.rider.Abort()
}

func (r ridden) Due() time.Time { return publish.Earliest(r.machine.Due(), r.rider.Due()) }

func (r ridden) Snapshot() []byte { return r.rider.AppendSnapshot(r.machine.Snapshot()) }

// Round is a rider's view of the round under way.
type Round struct {
	Ledger *ledger.Ledger
	Now    time.Time

	machine *machine
	load    loader
	// spent says that the round has read as far as it should.
	spent bool
}

func (m *machine) round() *Round {
	return &Round{Ledger: m.ledger, Now: m.now, machine: m, load: loader{options: &m.options}}
}

// Fill reads the topic until that many messages are ready, as far as one round can.
func (r *Round) Fill(ready int) {
	if !r.spent && r.machine.trouble == nil {
		r.machine.readTopic(func() bool { return r.Ledger.Ready() < ready })
		r.spent = r.Ledger.Ready() < ready
	}
}

// Supply is about how many messages Fill could make ready. It is 0 while the topic cannot be read.
func (r *Round) Supply() int {
	source := r.machine.options.Topic
	if r.machine.trouble != nil || !source.Loaded() {
		return 0
	}
	end, next := source.End().Sequence, max(r.Ledger.Head().Cursor, source.Definition().GetStart().GetSequence())
	if r.Ledger.Full() || next >= end {
		return r.Ledger.Ready()
	}
	return r.Ledger.Ready() + int(min(end-next, maxDemand))
}

// Entry reads an item's message. After a failure the round reads no more, and the next comes after a pause.
func (r *Round) Entry(item *ledger.Item) (entry topic.Entry, err error) {
	if err = r.machine.trouble; err == nil {
		entry, err = r.load.entry(r.machine.ctx, item)
		r.machine.trouble = err
	}
	return entry, err
}

// Reclaim keeps a message again that the ledger has finished with, unless it has been given up for trimming.
func (r *Round) Reclaim(sequence uint64) error {
	if r.Ledger.Item(sequence) != nil || sequence < r.Ledger.Head().Yielded {
		return nil
	}
	m := r.machine
	_, err := m.scanTopic(m.ctx, sequence, sequence+1, func(entry *topic.Entry, record uint64) (bool, error) {
		item, wanted, err := m.appraise(entry, record, ledger.Head{}, m.options.Topic.End().Time)
		if wanted {
			r.Ledger.Keep(item)
		}
		return false, err
	})
	return err
}
