package broker

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	maxFramesPerRead = 2048
	noMessageFound   = 10037
	// maxRuns of a few MiB each stay within a server's default max_pending of 64 MiB, past which it cuts the connection.
	maxRuns = 8
)

// TrimmedError says that the log no longer has the record that was asked for.
type TrimmedError struct {
	// First is where the next record that it does have begins.
	First uint64
}

func (e *TrimmedError) Error() string {
	return fmt.Sprintf("the log has nothing before sequence %d", e.First)
}

// Read returns consecutive records that begin at from: at least one if any is there, and about maxBytes.
// Records never change, so any replica may answer. If the caller knows that the record exists, expected
// makes Read turn to the leader when a replica is behind.
func (l *Log) Read(ctx context.Context, from uint64, maxBytes int, expected bool) ([]Record, error) {
	var records []Record
	var parts [][]byte
	for next := from; ; {
		frames, err := l.readFrames(ctx, next, maxBytes, expected || len(parts) > 0)
		if err != nil || len(frames) == 0 {
			if len(records) > 0 {
				return records, nil
			}
			return nil, err
		}
		for _, frame := range frames {
			if frame.sequence != next || frame.index != uint64(len(parts)) {
				if len(records) > 0 {
					return records, nil
				}
				return nil, &TrimmedError{First: frame.sequence + (frame.count-frame.index)%frame.count}
			}
			next++
			if parts = append(parts, frame.data); frame.index+1 == frame.count {
				records, parts = append(records, l.join(frame, parts)), nil
			}
		}
		if len(parts) == 0 {
			return records, nil
		}
		// The read ended inside a record; fetch the rest of it a frame at a time.
		maxBytes = 1
	}
}

// ReadRun is Read for a long run of records that are known to exist. Only a few go on at once, however
// many logs are being loaded, and the others wait their turn.
func (l *Log) ReadRun(ctx context.Context, from uint64, maxBytes int) ([]Record, error) {
	select {
	case l.conn.runs <- struct{}{}:
		defer func() { <-l.conn.runs }()
		return l.Read(ctx, from, maxBytes, true)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *Log) join(last frame, parts [][]byte) Record {
	record := Record{
		Sequence: last.sequence - last.index, Next: last.sequence + 1,
		Snapshot: last.snapshot, Own: last.writer == l.conn.writer, Data: last.data,
	}
	if len(parts) > 1 {
		record.Data = bytes.Join(parts, nil)
	}
	return record
}

func (l *Log) readFrames(ctx context.Context, from uint64, maxBytes int, expected bool) ([]frame, error) {
	frames, err := l.readFromAnyReplica(ctx, from, maxBytes)
	if len(frames) == 0 && expected && ctx.Err() == nil {
		return l.readFromLeader(ctx, from)
	}
	return frames, err
}

func (l *Log) ask(ctx context.Context, subject, request string, many bool) ([]*nats.Msg, error) {
	up, err := l.conn.current()
	if err != nil {
		return nil, err
	}
	call := l.conn.inbox.begin(many)
	if err := up.nc.PublishRequest(subject, call.subject, []byte(request)); err != nil {
		l.conn.inbox.end(call)
		return nil, err
	}
	return l.conn.inbox.await(ctx, up, call, requestTimeout)
}

func (l *Log) readFromAnyReplica(ctx context.Context, from uint64, maxBytes int) ([]frame, error) {
	request := fmt.Sprintf(`{"seq":%d,"batch":%d,"max_bytes":%d}`, from, maxFramesPerRead, maxBytes)
	replies, err := l.ask(ctx, "$JS.API.DIRECT.GET."+l.stream, request, true)
	if err != nil {
		return nil, err
	}
	frames := make([]frame, 0, len(replies))
	for _, reply := range replies {
		switch status := reply.Header.Get(statusHeader); status {
		case "":
		case statusEndOfBatch, statusNotFound:
			return frames, nil
		default:
			return nil, fmt.Errorf("read stream %s: status %s", l.stream, status)
		}
		sequence, err := strconv.ParseUint(reply.Header.Get(jetstream.SequenceHeader), 10, 64)
		if err != nil {
			return nil, fmt.Errorf("read stream %s: a reply has no sequence", l.stream)
		}
		parsed, err := parseFrame(sequence, reply.Header.Get(frameHeader), reply.Data)
		if err != nil {
			return nil, err
		}
		frames = append(frames, parsed)
	}
	return frames, nil
}

func (l *Log) readFromLeader(ctx context.Context, from uint64) ([]frame, error) {
	replies, err := l.ask(ctx, "$JS.API.STREAM.MSG.GET."+l.stream, fmt.Sprintf(`{"seq":%d,"next_by_subj":%q}`, from, l.subject), false)
	if err != nil {
		return nil, err
	}
	var reply struct {
		Error   *apiError `json:"error"`
		Message struct {
			Sequence uint64 `json:"seq"`
			Header   []byte `json:"hdrs"`
			Data     []byte `json:"data"`
		} `json:"message"`
	}
	switch err := json.Unmarshal(replies[0].Data, &reply); {
	case err != nil:
		return nil, fmt.Errorf("read stream %s: JetStream is not answering", l.stream)
	case reply.Error != nil && reply.Error.Code == noMessageFound:
		return nil, nil
	case reply.Error != nil:
		return nil, fmt.Errorf("read stream %s: %w", l.stream, reply.Error)
	}
	// Headers that do not decode leave no frame header, which parseFrame reports.
	header, _ := nats.DecodeHeadersMsg(reply.Message.Header)
	parsed, err := parseFrame(reply.Message.Sequence, header.Get(frameHeader), reply.Message.Data)
	if err != nil {
		return nil, err
	}
	return []frame{parsed}, nil
}
