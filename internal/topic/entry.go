package topic

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/waybill/waybill/internal/idindex"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/publish"
)

// Kind says what an entry is.
type Kind uint8

const (
	// KindMessage is a published message.
	KindMessage Kind = iota
	// KindTombstone withdraws an id that holds no message.
	KindTombstone
	// KindCancellation cancels the scheduled message with its id.
	KindCancellation
)

// The fields of stored.TopicEntry. It is encoded by hand because the fingerprint needs one canonical
// form, and so that reading an entry copies nothing.
const (
	fieldKind protowire.Number = iota + 1
	fieldID
	fieldFingerprint
	fieldProducer
	fieldTraceParent
	fieldTraceState
	fieldContentType
	fieldAttribute
	fieldOrderingKey
	fieldDeliverAt
	fieldExpireAt
	fieldData
	fieldShelvedSequence
	fieldShelvedStoredAt
)

var errMalformed = errors.New("malformed topic record")

// HashID is the key of an id's cell.
func HashID(id string) idindex.Hash {
	var buffer [publish.MaxIDBytes]byte
	return idindex.HashOf(append(buffer[:0], id...))
}

// cancellationKey gives a cancellation a cell of its own, beside its message's.
func cancellationKey(id idindex.Hash) idindex.Hash {
	id[0] ^= 0xff
	return id
}

// encodedEntry is an entry in two pieces, so that a message's data is copied only once, into its record.
type encodedEntry struct{ head, data []byte }

func (e encodedEntry) size() int { return len(e.head) + len(e.data) }

// messageEncoder encodes the entries of one batch.
type messageEncoder struct {
	heads  []byte
	hasher *idindex.Hasher
}

// encode returns a message's entry and its fingerprint.
func (e *messageEncoder) encode(message *publish.Message, producer string) (encodedEntry, idindex.Hash) {
	var fingerprint idindex.Hash
	out := stored.AppendText(stored.AppendText(e.heads, fieldID, message.ID), fieldFingerprint, fingerprint[:])
	fingerprintEnd := len(out)
	out = stored.AppendText(out, fieldProducer, producer)
	// An oversized trace header is a side matter, so it is dropped and the message stored.
	if len(message.TraceParent) <= publish.MaxTraceHeaderBytes {
		out = stored.AppendText(out, fieldTraceParent, message.TraceParent)
	}
	if len(message.TraceState) <= publish.MaxTraceHeaderBytes {
		out = stored.AppendText(out, fieldTraceState, message.TraceState)
	}
	contentStart := len(out)
	out = stored.AppendText(out, fieldContentType, message.ContentType)
	out = appendAttributes(out, message.Attributes)
	out = stored.AppendText(out, fieldOrderingKey, message.OrderingKey)
	out = stored.AppendNumber(out, fieldDeliverAt, uint64(stored.Nanos(message.DeliverAt)))
	out = stored.AppendNumber(out, fieldExpireAt, uint64(stored.Nanos(message.ExpireAt)))
	if len(message.Data) > 0 {
		out = stored.AppendLength(out, fieldData, len(message.Data))
	}
	fingerprint = e.hasher.Of(out[contentStart:], message.Data)
	copy(out[fingerprintEnd-len(fingerprint):], fingerprint[:])
	entry := encodedEntry{out[len(e.heads):], message.Data}
	e.heads = out
	return entry, fingerprint
}

func appendAttributes(out []byte, attributes map[string]string) []byte {
	if len(attributes) == 0 {
		return out
	}
	keys := make([]string, 0, 16)
	for key := range attributes {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	for _, key := range keys {
		value := attributes[key]
		out = stored.AppendLength(out, fieldAttribute, 2+protowire.SizeBytes(len(key))+protowire.SizeBytes(len(value)))
		out = append(stored.AppendLength(out, 1, len(key)), key...)
		out = append(stored.AppendLength(out, 2, len(value)), value...)
	}
	return out
}

// encodeMarker encodes a tombstone or a cancellation.
func encodeMarker(kind Kind, id string, fingerprint idindex.Hash) encodedEntry {
	return encodedEntry{head: stored.AppendText(stored.AppendText(stored.AppendNumber(nil, fieldKind, uint64(kind)), fieldID, id), fieldFingerprint, fingerprint[:])}
}

// A tombstone has no content, so its fingerprint keeps what its meaning depends on.
func tombstoneFingerprint(horizon int64, since time.Time) (fingerprint idindex.Hash) {
	binary.BigEndian.PutUint64(fingerprint[:], uint64(horizon))
	binary.BigEndian.PutUint64(fingerprint[8:], uint64(stored.Nanos(since)))
	return fingerprint
}

func tombstoneTimes(fingerprint idindex.Hash) (horizon, since time.Time) {
	return stored.Time(int64(binary.BigEndian.Uint64(fingerprint[:]))), stored.Time(int64(binary.BigEndian.Uint64(fingerprint[8:])))
}

// scan calls visit with each field of a protobuf message that has only numbers and bytes.
func scan(encoded []byte, visit func(field protowire.Number, number uint64, data []byte)) error {
	for len(encoded) > 0 {
		field, wireType, tagBytes := protowire.ConsumeTag(encoded)
		if tagBytes < 0 {
			return errMalformed
		}
		var number uint64
		var data []byte
		valueBytes := -1
		switch wireType { //nolint:exhaustive // Any other type is malformed.
		case protowire.VarintType:
			number, valueBytes = protowire.ConsumeVarint(encoded[tagBytes:])
		case protowire.BytesType:
			data, valueBytes = protowire.ConsumeBytes(encoded[tagBytes:])
		}
		if valueBytes < 0 {
			return errMalformed
		}
		visit(field, number, data)
		encoded = encoded[tagBytes+valueBytes:]
	}
	return nil
}

// Entry is one entry of a record. Its slices point into the record, and must not be changed.
type Entry struct {
	Kind                          Kind
	Sequence                      uint64
	StoredAt, DeliverAt, ExpireAt int64
	ID, OrderingKey, Data         []byte

	fingerprint                                    idindex.Hash
	producer, contentType, traceParent, traceState []byte
	attributeCount                                 int
	onShelf                                        bool
	encoded                                        []byte
}

func (e *Entry) parse(encoded []byte) error {
	e.encoded = encoded
	return scan(encoded, func(field protowire.Number, number uint64, data []byte) {
		switch field { //nolint:exhaustive // Field numbers are an open set.
		case fieldKind:
			e.Kind = Kind(number)
		case fieldID:
			e.ID = data
		case fieldFingerprint:
			copy(e.fingerprint[:], data)
		case fieldProducer:
			e.producer = data
		case fieldTraceParent:
			e.traceParent = data
		case fieldTraceState:
			e.traceState = data
		case fieldContentType:
			e.contentType = data
		case fieldAttribute:
			e.attributeCount++
		case fieldOrderingKey:
			e.OrderingKey = data
		case fieldDeliverAt:
			e.DeliverAt = int64(number)
		case fieldExpireAt:
			e.ExpireAt = int64(number)
		case fieldData:
			e.Data = slices.Clip(data)
		case fieldShelvedSequence:
			e.Sequence, e.onShelf = number, true
		case fieldShelvedStoredAt:
			e.StoredAt = int64(number)
		default:
		}
	})
}

// Size is what the entry counts toward its topic's cap.
func (e *Entry) Size() int { return len(e.encoded) }

// Attributes decodes the attributes, and gives nil if there are none.
func (e *Entry) Attributes() map[string]string {
	if e.attributeCount == 0 {
		return nil
	}
	attributes := make(map[string]string, e.attributeCount)
	// The entry has been scanned once already.
	_ = scan(e.encoded, func(field protowire.Number, _ uint64, pair []byte) {
		if field != fieldAttribute {
			return
		}
		var key, value string
		_ = scan(pair, func(part protowire.Number, _ uint64, text []byte) {
			if part == 1 {
				key = string(text)
			} else {
				value = string(text)
			}
		})
		attributes[key] = value
	})
	return attributes
}

// Stored is a message as its topic holds it. Its data is shared, and must not be changed.
type Stored struct {
	Message  publish.Message
	Sequence uint64
	StoredAt time.Time
	Producer string
}

// Stored decodes a message's entry.
func (e *Entry) Stored() Stored {
	return Stored{
		Sequence: e.Sequence, StoredAt: stored.Time(e.StoredAt), Producer: string(e.producer),
		Message: publish.Message{
			ID: string(e.ID), Data: e.Data, Attributes: e.Attributes(), ContentType: string(e.contentType),
			OrderingKey: string(e.OrderingKey), DeliverAt: stored.Time(e.DeliverAt), ExpireAt: stored.Time(e.ExpireAt),
			TraceParent: string(e.traceParent), TraceState: string(e.traceState),
		},
	}
}
