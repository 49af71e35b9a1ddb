// Package book is what a subscription that pushes remembers: each delivery with its history, and the
// contact points that were found invalid. It is pure, and changes in rounds as a ledger does: a round is
// tentative until Commit or Rollback, and its record lists what changed, so replaying repeats no decision.
package book

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/waybill/waybill/internal/stored"
)

const (
	version = 1
	// MaxRecipients bounds the deliveries of one message.
	MaxRecipients = 1000
	// MaxUnfinished bounds the deliveries that are moving, parked or dead letters. At the limit no more begin.
	MaxUnfinished = 500_000
)

// Options tells the two kinds of book apart.
type Options struct {
	// KeepsFailed says that failed deliveries are dead letters, which are never forgotten.
	KeepsFailed bool
	// MaxFinished is how many finished deliveries are remembered.
	MaxFinished int
	// MaxUnfinished defaults to the constant of that name.
	MaxUnfinished int
}

// Head is the part of the state that is not about one delivery. stored.PushHead describes the fields.
type Head struct {
	Revision   uint64
	DisabledAt int64
}

// Book is the push state of one subscription.
type Book struct {
	table
	maxFinished, maxUnfinished int
	head                       Head
	contacts                   contacts
	round                      round
}

// round has what Rollback restores.
type round struct {
	head     Head
	touched  []Key
	before   map[Key]*Delivery
	contacts map[ContactHash]*stored.InvalidContact
}

// New returns an empty book.
func New(options Options) *Book {
	b := &Book{table: newTable(options.KeepsFailed), contacts: newContacts()}
	b.maxFinished, b.maxUnfinished = options.MaxFinished, cmp.Or(options.MaxUnfinished, MaxUnfinished)
	b.round = round{before: map[Key]*Delivery{}, contacts: map[ContactHash]*stored.InvalidContact{}}
	return b
}

// Head returns the state that is not about one delivery.
func (b *Book) Head() Head { return b.head }

// SetDisabledAt records when the endpoint said that it is gone. 0 clears it.
func (b *Book) SetDisabledAt(at int64) { b.head.DisabledAt = at }

// Full reports whether the book can take no more messages.
func (b *Book) Full() bool { return b.unfinished(b.tally) >= b.maxUnfinished }

// Put stores a delivery under a new revision. A message's deliveries are first put in one round.
func (b *Book) Put(d Delivery) *Delivery {
	b.head.Revision++
	d.Revision = b.head.Revision
	b.put(d.Key, &d)
	return &d
}

func (b *Book) put(key Key, d *Delivery) {
	old := b.set(key, d)
	if _, seen := b.round.before[key]; !seen {
		b.round.before[key] = old
		b.round.touched = append(b.round.touched, key)
	}
}

// Trim forgets the messages that finished first, down to the limit. It must be a round's last change.
func (b *Book) Trim() {
	for b.finishedDeliveries > b.maxFinished {
		oldest, _ := b.finished.tree.Min()
		for _, d := range b.Of(oldest.key.Sequence) {
			b.put(d.Key, nil)
		}
	}
}

// AppendChange adds the round's changes to a record.
func (b *Book) AppendChange(record []byte) []byte {
	if len(b.round.touched) == 0 && len(b.round.contacts) == 0 && b.head == b.round.head {
		return record
	}
	change, encoder := &stored.PushChange{}, newEncoder(record)
	for _, key := range b.round.touched {
		if d := b.Get(key); d != nil {
			encoder.add(d, b.round.before[key])
		} else if key.Index == 0 {
			change.Forgotten = append(change.Forgotten, key.Sequence)
		}
	}
	for hash := range b.round.contacts {
		if entry := b.contacts.byHash[hash]; entry != nil {
			change.InvalidContacts = append(change.InvalidContacts, entry)
		} else {
			change.ClearedContacts = append(change.ClearedContacts, hash[:])
		}
	}
	return encoder.finish(change, b.head)
}

// AppendSnapshot adds the whole state to a record. It is taken between rounds.
func (b *Book) AppendSnapshot(record []byte) []byte {
	change, encoder := &stored.PushChange{}, newEncoder(record)
	// In this order, a reader finds that messages finished in the order in which they did.
	for p := range b.byRevision.from(0, Key{}) {
		encoder.add(b.Get(p.key), nil)
	}
	for entry := range b.InvalidContacts(0) {
		change.InvalidContacts = append(change.InvalidContacts, entry)
	}
	return encoder.finish(change, b.head)
}

// encoder uses one small message for any number of deliveries, since protobuf messages concatenate.
type encoder struct {
	record []byte
	one    *stored.PushChange
}

func newEncoder(record []byte) *encoder {
	return &encoder{record, &stored.PushChange{Deliveries: []*stored.PushDelivery{{}}}}
}

func (e *encoder) add(d, earlier *Delivery) {
	d.encodeInto(e.one.GetDeliveries()[0], earlier)
	e.record = stored.Append(e.record, e.one)
}

func (e *encoder) finish(rest *stored.PushChange, head Head) []byte {
	rest.Head = &stored.PushHead{Version: version, Revision: head.Revision, DisabledAt: head.DisabledAt}
	return stored.Append(e.record, rest)
}

// Commit makes the round final.
func (b *Book) Commit() {
	// Clearing takes time in proportion to the most that the map ever held.
	if len(b.round.touched) > 1024 {
		b.round.before, b.round.touched = map[Key]*Delivery{}, nil
	}
	clear(b.round.before)
	clear(b.round.contacts)
	b.round.head, b.round.touched = b.head, b.round.touched[:0]
}

// Rollback undoes the round.
func (b *Book) Rollback() {
	for _, key := range b.round.touched {
		b.set(key, b.round.before[key])
	}
	for hash, entry := range b.round.contacts {
		b.contacts.set(hash, entry)
	}
	b.head = b.round.head
	b.Commit()
}

// Apply folds in a stored record, between rounds.
func (b *Book) Apply(record []byte) error {
	var change stored.PushChange
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(record, &change); err != nil || change.GetHead() == nil {
		return err
	}
	if found := change.GetHead().GetVersion(); found != version {
		return fmt.Errorf("its push state has version %d, and this Waybill reads %d", found, version)
	}
	b.head = Head{change.GetHead().GetRevision(), change.GetHead().GetDisabledAt()}
	b.round.head = b.head
	for _, in := range change.GetDeliveries() {
		d, err := decodeDelivery(in, b.Get(Key{in.GetSequence(), in.GetIndex()}))
		if err != nil {
			return err
		}
		b.set(d.Key, d)
	}
	for _, sequence := range change.GetForgotten() {
		for index := range b.Of(sequence) {
			b.set(Key{sequence, uint32(index)}, nil)
		}
	}
	return b.applyContacts(&change)
}

func (b *Book) applyContacts(change *stored.PushChange) error {
	for _, entry := range change.GetInvalidContacts() {
		if len(entry.GetHash()) != len(ContactHash{}) {
			return errMalformed
		}
		b.contacts.set(ContactHash(entry.GetHash()), entry)
	}
	for _, hash := range change.GetClearedContacts() {
		if len(hash) != len(ContactHash{}) {
			return errMalformed
		}
		b.contacts.set(ContactHash(hash), nil)
	}
	return nil
}
