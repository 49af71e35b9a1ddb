package broker

import (
	"context"
	"time"

	"github.com/waybill/waybill/publish"
)

// slowestWriteRate stretches the wait for a large record's acknowledgement.
const slowestWriteRate = 4 << 20

// Append stores the record at record.Sequence, if the log ends just before it. It sends once and never retries.
func (l *Log) Append(ctx context.Context, record Record) Ending {
	up, err := l.conn.current()
	if err != nil {
		return notSent(err)
	}
	frames := l.split(record, up.frameBytes)
	for _, frame := range frames[:len(frames)-1] {
		if err := up.nc.PublishMsg(frame); err != nil {
			// Without its commit the batch can never be stored.
			return notSent(err)
		}
	}
	last, call := frames[len(frames)-1], l.conn.inbox.begin(false)
	last.Reply = call.subject
	if err := up.nc.PublishMsg(last); err != nil {
		l.conn.inbox.end(call)
		return endingOfSendError(err)
	}
	replies, err := l.conn.inbox.await(ctx, up, call, requestTimeout+time.Duration(len(record.Data))*time.Second/slowestWriteRate)
	if err != nil {
		return unanswered(err)
	}
	ending := endingOfReply(replies[0], l.stream, record.Sequence+uint64(len(frames))-1)
	if ending.Outrun && up.replicas > 1 {
		// A leader checks the guard without asking a quorum. One that has just been deposed can get the write
		// as well as its successor, and refuse what that one stores.
		ending.Failure = publish.CodeBrokerError.Failure("another write seems to have come first, but the log has not shown that yet")
	}
	return ending
}
