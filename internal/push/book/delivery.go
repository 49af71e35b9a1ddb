package book

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/waybill/waybill/internal/push/policy"
	"github.com/waybill/waybill/internal/stored"
)

// State is where a delivery stands. The numbers are stored, and are those of the protobuf API.
type State uint8

// The states.
const (
	Waiting State = iota + 1
	Sending
	Reconciling
	Parked
	Accepted
	Failed
	Dropped

	stateCount
)

// Moving reports whether the delivery will go on without an operator.
func (s State) Moving() bool { return s <= Reconciling }

func (s State) String() string {
	return [...]string{"unspecified", "waiting", "sending", "reconciling", "parked", "accepted", "failed", "dropped"}[s]
}

// Key identifies a delivery in its subscription.
type Key struct {
	Sequence uint64
	// Index is the recipient's place in a notification.
	Index uint32
}

// Compare orders keys as lists do.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Sequence, other.Sequence), cmp.Compare(k.Index, other.Index))
}

// ContactHash stands for a provider and an address, so that deliveries hold no contact points.
type ContactHash [16]byte

// HashContact hashes a contact point.
func HashContact(provider, address string) ContactHash {
	sum := sha256.Sum256([]byte(provider + "\x00" + address))
	return ContactHash(sum[:])
}

// Contact is one of a recipient's contact points.
type Contact struct {
	Provider     string
	Hash         ContactHash
	RegisteredAt int64
}

// Delivery is one message on its way to one receiver. A delivery in a book never changes; it is replaced.
// stored.PushDelivery describes the fields.
type Delivery struct {
	Key
	MessageID, Recipient string
	// Contacts is empty for a topic's message, which goes to its subscription's provider.
	Contacts                  []Contact
	Reason                    policy.Reason
	ExpiresAt, Due, UpdatedAt int64
	Revision, Unreported      uint64
	Contact, Attempts         uint32
	State                     State
	Queued                    bool
	policy.Flags

	// history is an encoded stored.PushHistory, which is small and costs the collector nothing.
	history      []byte
	historyStart uint32
}

// Provider names the provider of the contact point in use. It is empty for a topic's message.
func (d *Delivery) Provider() string {
	if int(d.Contact) >= len(d.Contacts) {
		return ""
	}
	return d.Contacts[d.Contact].Provider
}

// Lane is a queue of waiting deliveries.
type Lane struct {
	// Provider is as Delivery.Provider gives it.
	Provider string
	// Retries keeps repeated attempts from holding up first ones.
	Retries bool
}

func (d *Delivery) lane() Lane {
	return Lane{d.Provider(), d.Reason == policy.ReasonRetry || d.Reason == policy.ReasonSameKey}
}

// wake is when the policy must be asked again although nothing has happened, or 0.
func (d *Delivery) wake() int64 {
	switch {
	case d.State == Sending || d.State == Reconciling:
		return d.Due
	case d.State == Waiting && d.Reason != policy.ReasonOperatorResend:
		return d.ExpiresAt
	default:
		return 0
	}
}

// encodeInto leaves out what was stored with the delivery's earlier form, if it has one.
func (d *Delivery) encodeInto(out *stored.PushDelivery, earlier *Delivery) {
	out.Sequence, out.Index, out.ExpiresAt, out.State, out.Reason = d.Sequence, d.Index, d.ExpiresAt, uint32(d.State), string(d.Reason)
	out.Contact, out.Due, out.UpdatedAt, out.Revision, out.Queued = d.Contact, d.Due, d.UpdatedAt, d.Revision, d.Queued
	out.AmbiguousAttempt, out.DuplicateRisk = d.AmbiguousAttempt, d.DuplicateRisk
	out.Attempts, out.Unreported, out.HistoryStart = d.Attempts, d.Unreported, d.historyStart
	out.MessageId, out.Recipient, out.Contacts = "", "", out.GetContacts()[:0]
	if earlier != nil {
		out.History = d.history[len(earlier.history):]
		return
	}
	out.MessageId, out.Recipient, out.History = d.MessageID, d.Recipient, d.history
	for i := range d.Contacts {
		contact := &d.Contacts[i]
		out.Contacts = append(out.Contacts, &stored.PushContact{Provider: contact.Provider, Hash: contact.Hash[:], RegisteredAt: contact.RegisteredAt})
	}
}

var errMalformed = errors.New("malformed push record")

func decodeDelivery(in *stored.PushDelivery, earlier *Delivery) (*Delivery, error) {
	d := &Delivery{
		Key: Key{in.GetSequence(), in.GetIndex()}, MessageID: in.GetMessageId(), Recipient: in.GetRecipient(), Reason: policy.Reason(in.GetReason()),
		ExpiresAt: in.GetExpiresAt(), Due: in.GetDue(), UpdatedAt: in.GetUpdatedAt(), Revision: in.GetRevision(), Unreported: in.GetUnreported(),
		Contact: in.GetContact(), Attempts: in.GetAttempts(), State: State(in.GetState()), Queued: in.GetQueued(),
		Flags:   policy.Flags{AmbiguousAttempt: in.GetAmbiguousAttempt(), DuplicateRisk: in.GetDuplicateRisk()},
		history: in.GetHistory(), historyStart: in.GetHistoryStart(),
	}
	for _, contact := range in.GetContacts() {
		if len(contact.GetHash()) != len(ContactHash{}) {
			return nil, errMalformed
		}
		d.Contacts = append(d.Contacts, Contact{contact.GetProvider(), ContactHash(contact.GetHash()), contact.GetRegisteredAt()})
	}
	if earlier != nil {
		d.MessageID, d.Recipient, d.Contacts = earlier.MessageID, earlier.Recipient, earlier.Contacts
		d.history = append(earlier.history[:len(earlier.history):len(earlier.history)], d.history...)
	}
	if in.GetState() == 0 || in.GetState() >= uint32(stateCount) || d.MessageID == "" || d.Index >= MaxRecipients || int(d.historyStart) > len(d.history) {
		return nil, errMalformed
	}
	if _, err := decodeEvents(in.GetHistory()); err != nil {
		return nil, fmt.Errorf("%w: %w", errMalformed, err)
	}
	return d, nil
}
