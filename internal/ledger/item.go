package ledger

import (
	"errors"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/waybill/waybill/internal/idindex"
	"github.com/waybill/waybill/internal/stored"
)

// State is where a tracked message stands. The numbers are stored.
type State uint8

const (
	// Queued waits for a receiver, or for an earlier message with its key.
	Queued State = iota + 1
	// Scheduled waits for the topic's time to reach Due.
	Scheduled
	// Leased is in a receiver's hands until Due.
	Leased
	// Retrying waits until Due, and keeps its place in the queue.
	Retrying
	// Dead is a dead letter, since Due.
	Dead
	// Suspended was pushed and may have arrived. It waits for an operator, and is not a dead letter.
	Suspended

	stateCount
)

// Cause is why a message is a dead letter. The numbers are stored, and are those of the protobuf API.
type Cause uint8

// The causes.
const (
	ByReceiver Cause = iota + 1
	Exhausted
	Expired
	FilterFailed
)

// End is how a delivery ended, if not in an ack. The numbers are stored, and are those of the protobuf API.
type End uint8

// The ends.
const (
	EndReleased End = iota + 1
	EndLeaseExpired
	EndDeadLettered
)

// PastDelivery packs the time at which a delivery ended, and how.
type PastDelivery uint64

// UnixMilli is when the delivery ended.
func (p PastDelivery) UnixMilli() int64 { return int64(p >> 2) }

// End is how the delivery ended.
func (p PastDelivery) End() End { return End(p & 3) }

const maxHistory = 10

// Item is a message that a subscription has read from its topic and not finished with. An item in a
// ledger never changes; it is replaced. stored.LedgerItem describes the fields.
type Item struct {
	Sequence       uint64
	IDHash         idindex.Hash
	Record         uint64
	KeyHash        uint64
	QueuedAt       int64
	ExpireAt       int64
	Due            int64
	Size, DataSize uint32
	Attempt        uint32
	Deliveries     uint32
	State          State
	Cause          Cause
	Shelved        bool
	Reason         string

	open                   bool
	turn                   uint64
	released, deadLettered uint64
	history                []uint64
}

// History returns how the last deliveries ended, oldest first.
func (i *Item) History() []PastDelivery {
	past := make([]PastDelivery, len(i.history))
	for n, packed := range i.history {
		past[n] = PastDelivery(packed)
	}
	return past
}

func (i *Item) remember(now int64, end End) {
	kept := i.history[max(0, len(i.history)+1-maxHistory):]
	i.history = slices.Concat(kept, []uint64{uint64(now/1e6)<<2 | uint64(end)})
}

// active says that the item has a place in the queue, and holds up later ones with its key.
func (i *Item) active() bool { return i.State == Queued || i.State == Leased || i.State == Retrying }

// Parked says that the item may wait for long, so it is copied to the shelf when its topic is trimmed.
func (i *Item) Parked() bool { return !i.active() }

// appendTo writes the fields of stored.LedgerItem. Generated code would take a twelfth of a receiving server's time.
func (i *Item) appendTo(out []byte) []byte {
	out = stored.AppendNumber(out, 1, i.Sequence)
	out = stored.AppendText(out, 2, i.IDHash[:])
	out = stored.AppendNumber(out, 3, i.Record)
	out = stored.AppendNumber(out, 4, protowire.EncodeBool(i.Shelved))
	out = stored.AppendNumber(out, 5, uint64(i.Size))
	out = stored.AppendNumber(out, 6, uint64(i.DataSize))
	out = stored.AppendFixed(out, 7, i.KeyHash)
	out = stored.AppendFixed(out, 8, uint64(i.QueuedAt))
	out = stored.AppendFixed(out, 9, uint64(i.ExpireAt))
	out = stored.AppendNumber(out, 10, uint64(i.State))
	out = stored.AppendFixed(out, 11, uint64(i.Due))
	out = stored.AppendNumber(out, 12, i.turn)
	out = stored.AppendNumber(out, 13, uint64(i.Attempt))
	out = stored.AppendNumber(out, 14, uint64(i.Deliveries))
	out = stored.AppendNumber(out, 15, protowire.EncodeBool(i.open))
	out = stored.AppendNumber(out, 16, i.released)
	out = stored.AppendNumber(out, 17, i.deadLettered)
	out = stored.AppendNumber(out, 18, uint64(i.Cause))
	// A record with other text could not be read back.
	out = stored.AppendText(out, 19, strings.ToValidUTF8(i.Reason, ""))
	for _, past := range i.history {
		out = stored.AppendNumber(out, 20, past)
	}
	return out
}

func decodeItem(in *stored.LedgerItem) (*Item, error) {
	if in.GetState() == 0 || in.GetState() >= uint32(stateCount) || len(in.GetIdHash()) != len(idindex.Hash{}) {
		return nil, errors.New("malformed ledger item")
	}
	return &Item{
		Sequence: in.GetSequence(), IDHash: idindex.Hash(in.GetIdHash()), Record: in.GetRecord(), Shelved: in.GetShelved(),
		Size: in.GetSize(), DataSize: in.GetDataSize(), KeyHash: in.GetKeyHash(), QueuedAt: in.GetQueuedAt(), ExpireAt: in.GetExpireAt(),
		State: State(in.GetState()), Due: in.GetDue(), turn: in.GetTurn(), Attempt: in.GetAttempt(), Deliveries: in.GetDeliveries(),
		open: in.GetOpen(), released: in.GetReleased(), deadLettered: in.GetDeadLettered(),
		Cause: Cause(in.GetCause()), Reason: in.GetReason(), history: in.GetHistory(),
	}, nil
}
