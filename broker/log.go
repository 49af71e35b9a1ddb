package broker

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	streamPrefix  = "WAYBILL_"
	subjectPrefix = "waybill.log."
	// frameHeader is "<index> <count> <kind> <writer>" on every NATS message of a record.
	frameHeader  = "Waybill-Frame"
	kindChange   = "change"
	kindSnapshot = "snapshot"
)

// Record is one entry of a log. It is stored whole or not at all.
type Record struct {
	// Sequence is where the record begins, and Next where the following one does. They differ by
	// more than one if the record took several NATS messages.
	Sequence, Next uint64
	// Snapshot says that the record makes all earlier ones unnecessary.
	Snapshot bool
	// Own says that this connection wrote it.
	Own  bool
	Data []byte
}

// Log is one JetStream stream, used as a sequence of records.
type Log struct {
	conn                  *Conn
	name, stream, subject string
}

// Log returns a handle. The name is Waybill's own, of letters, digits and '_', and never a user's text.
func (c *Conn) Log(name string) *Log {
	return &Log{conn: c, name: name, stream: streamPrefix + name, subject: subjectPrefix + name}
}

// Name is the name that the handle was made with.
func (l *Log) Name() string { return l.name }

// Conn is the connection that the log uses.
func (l *Log) Conn() *Conn { return l.conn }

// split makes one guarded message of a record, or an atomic batch if it exceeds the server's max_payload.
func (l *Log) split(record Record, frameBytes int) []*nats.Msg {
	count := max(1, (len(record.Data)+frameBytes-1)/frameBytes)
	kind := kindChange
	if record.Snapshot {
		kind = kindSnapshot
	}
	frames := make([]*nats.Msg, count)
	for i := range frames {
		frames[i] = &nats.Msg{
			Subject: l.subject,
			Data:    record.Data[i*frameBytes : min((i+1)*frameBytes, len(record.Data))],
			Header:  nats.Header{frameHeader: {strconv.Itoa(i) + " " + strconv.Itoa(count) + " " + kind + " " + l.conn.writer}},
		}
	}
	frames[0].Header.Set(jetstream.ExpectedLastSeqHeader, strconv.FormatUint(record.Sequence-1, 10))
	if count > 1 {
		batch := rand.Text()
		for i, frame := range frames {
			frame.Header.Set("Nats-Batch-Id", batch)
			frame.Header.Set("Nats-Batch-Sequence", strconv.Itoa(i+1))
		}
		frames[count-1].Header.Set("Nats-Batch-Commit", "1")
	}
	return frames
}

// frame is one NATS message of a record.
type frame struct {
	sequence     uint64
	index, count uint64
	snapshot     bool
	writer       string
	data         []byte
}

func parseFrame(sequence uint64, header string, data []byte) (frame, error) {
	if fields := strings.Split(header, " "); len(fields) == 4 && (fields[2] == kindChange || fields[2] == kindSnapshot) {
		index, indexErr := strconv.ParseUint(fields[0], 10, 16)
		count, countErr := strconv.ParseUint(fields[1], 10, 16)
		if errors.Join(indexErr, countErr) == nil && index < count {
			return frame{sequence, index, count, fields[2] == kindSnapshot, fields[3], data}, nil
		}
	}
	return frame{}, fmt.Errorf("%w: message %d of a stream was not written by Waybill", ErrUnsuitable, sequence)
}
