package book

import (
	"iter"

	"github.com/google/btree"

	"github.com/waybill/waybill/internal/stored"
)

// MaxInvalidContacts bounds the contact points on record as invalid. Past it, the oldest is forgotten.
const MaxInvalidContacts = 100_000

// contacts holds the invalid contact points. An entry never changes.
type contacts struct {
	byHash      map[ContactHash]*stored.InvalidContact
	oldestFirst *btree.BTreeG[*stored.InvalidContact]
}

func newContacts() contacts {
	return contacts{
		byHash:      map[ContactHash]*stored.InvalidContact{},
		oldestFirst: btree.NewG(16, func(a, b *stored.InvalidContact) bool { return a.GetRevision() < b.GetRevision() }),
	}
}

func (c contacts) set(hash ContactHash, entry *stored.InvalidContact) (old *stored.InvalidContact) {
	if old = c.byHash[hash]; old != nil {
		c.oldestFirst.Delete(old)
		delete(c.byHash, hash)
	}
	if entry != nil {
		c.oldestFirst.ReplaceOrInsert(entry)
		c.byHash[hash] = entry
	}
	return old
}

// Invalid reports whether a contact point was found invalid, and has not been registered again since.
func (b *Book) Invalid(contact Contact) bool {
	entry := b.contacts.byHash[contact.Hash]
	return entry != nil && contact.RegisteredAt <= entry.GetSince()
}

// MarkInvalid puts a contact point on record. The book keeps the entry.
func (b *Book) MarkInvalid(entry *stored.InvalidContact) {
	b.head.Revision++
	entry.Revision = b.head.Revision
	b.putContact(ContactHash(entry.GetHash()), entry)
	if len(b.contacts.byHash) > MaxInvalidContacts {
		oldest, _ := b.contacts.oldestFirst.Min()
		b.putContact(ContactHash(oldest.GetHash()), nil)
	}
}

// ClearInvalid takes a contact point off the record, and reports whether it was on it.
func (b *Book) ClearInvalid(hash ContactHash) bool {
	return b.contacts.byHash[hash] != nil && b.putContact(hash, nil) != nil
}

func (b *Book) putContact(hash ContactHash, entry *stored.InvalidContact) (old *stored.InvalidContact) {
	old = b.contacts.set(hash, entry)
	if _, seen := b.round.contacts[hash]; !seen {
		b.round.contacts[hash] = old
	}
	return old
}

// InvalidContacts yields the entries from a revision on, oldest first.
func (b *Book) InvalidContacts(from uint64) iter.Seq[*stored.InvalidContact] {
	return func(yield func(*stored.InvalidContact) bool) {
		b.contacts.oldestFirst.AscendGreaterOrEqual(&stored.InvalidContact{Revision: from}, yield)
	}
}

// CountInvalid is the number of contact points on record.
func (b *Book) CountInvalid() int { return len(b.contacts.byHash) }
