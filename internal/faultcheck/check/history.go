package check

import (
	"time"

	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

// Instant is Unix nanoseconds on the one machine that runs clients and servers. Zero means none.
type Instant int64

func (i Instant) String() string {
	if i == 0 {
		return "-"
	}
	return time.Unix(0, int64(i)).UTC().Format("15:04:05.000000")
}

// Span runs from just before a call to just after its answer.
type Span struct{ Start, End Instant }

// History is all that the clients of one run did and were told.
type History struct {
	Topics []*Topic
	Pushes []*Push
	// Troubles are what the harness saw for itself: a crash, an illegal answer, a failure to recover.
	Troubles []string
}

// Topic is the history of one topic.
type Topic struct {
	Name string
	// RetryWindow is set if the topic may be trimmed during the run.
	RetryWindow time.Duration
	// Publishes of one lane are in the order in which they were sent.
	Publishes     []Publish
	Findings      []Finding
	Cancels       []Cancel
	Subscriptions []*Subscription
}

// Message stands for a message without its data.
type Message struct {
	ID string
	// Content is a digest of all that a duplicate must repeat.
	Content uint64
	// Call names the publish call that sent this copy. It travels in the trace context, which is stored but is
	// no part of the content, so the topic shows which of several identical publishes stored the message.
	Call                uint64
	Key, Label          string
	DeliverAt, ExpireAt Instant
}

// Stored is a message at its place in a topic.
type Stored struct {
	Message
	Sequence uint64
	StoredAt Instant
}

// Publish is the outcome for one message of a call. No answer counts as AMBIGUOUS.
type Publish struct {
	Message
	Span
	// Lane is shared by the publishes whose order the topic must keep: a batch, a stream, an ordered publisher.
	Lane   uint64
	Atomic bool
	// Retry says that the call carried unresolved_since, so its result speaks for the earlier attempts too.
	Retry      bool
	Completion publish.Completion
	Code       publish.Code
	Sequence   uint64
	Duplicate  bool
}

// Finding is the answer of a lookup or a resolve.
type Finding struct {
	ID string
	Span
	Holding  publish.Holding
	Code     publish.Code
	Sequence uint64
}

// Effect is what a call's answer says of its effect.
type Effect string

// The effects of a cancellation or a redrive.
const (
	Done    Effect = "done"
	Refused Effect = "refused"
	Unknown Effect = "unknown"
)

// Cancel is one call to cancel a scheduled message.
type Cancel struct {
	ID string
	Span
	Effect Effect
}

// Subscription is the history of one subscription.
type Subscription struct {
	Name          string
	MaxDeliveries uint32
	// Label, if set, is the only label that the subscription's filter passes.
	Label string
	// HiddenReleases says that its receivers may give deliveries back without the history showing it.
	HiddenReleases bool
	Deliveries     []Delivery
	Settles        []Settle
	Redrives       []Redrive
	DeadLetters    []DeadLetter
}

// Delivery is one delivery that reached a receiver. Its span starts when the receiver asked: at the call, or
// on a stream at the grant of the credit that it used.
type Delivery struct {
	Stored
	Span
	// Receipt is a digest of the receipt.
	Receipt    uint64
	Count      uint32
	LeaseUntil Instant
}

// Settle is one attempt to settle a delivery. No answer counts as AMBIGUOUS.
type Settle struct {
	Sequence, Receipt uint64
	Span
	Action      settlement.Action
	Unprocessed bool
	Completion  settlement.Completion
	Code        publish.Code
}

// Redrive is one call to redrive a dead letter.
type Redrive struct {
	Sequence uint64
	Span
	Effect Effect
}

// Cause is why a message is a dead letter.
type Cause string

// The causes that a run can bring about.
const (
	ByReceiver Cause = "receiver"
	Exhausted  Cause = "exhausted"
	Expired    Cause = "expired"
)

// DeadLetter is one entry of a listing.
type DeadLetter struct {
	Stored
	Cause      Cause
	Deliveries uint32
	DiedAt     Instant
	ListedAt   Instant
	// Final marks the listing that was made when all else had stopped.
	Final bool
}

// Streams is what the broker holds, read from the broker itself.
type Streams struct {
	// Topics is by topic name.
	Topics map[string]TopicLog
	// Ledgers holds each subscription's log, in order. Records that were purged before they were read are missing.
	Ledgers map[string][]LedgerRecord
}

// TopicLog is a topic at the end of the run.
type TopicLog struct {
	// TrimmedBefore is above 1 if earlier sequences are gone.
	TrimmedBefore uint64
	Messages      []Stored
	// Tombstones and Cancellations hold ids.
	Tombstones, Cancellations []string
}

// LedgerRecord is one record of a subscription's log: the messages that changed, or for a snapshot all of them.
type LedgerRecord struct {
	Position, Next uint64
	Snapshot       bool
	Items          []LedgerItem
	Removed        []uint64
}

// LedgerItem is how a message stands after a record.
type LedgerItem struct {
	Sequence uint64
	// Key is a hash of the ordering key, or 0.
	Key uint64
	// HandOuts counts every delivery that ever began.
	HandOuts     uint32
	Leased, Dead bool
}
