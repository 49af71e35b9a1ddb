package broker

import (
	"context"
	"time"

	"github.com/waybill/waybill/publish"
)

// slowestWriteRate stretches the wait for a large record's acknowledgement.
const slowestWriteRate = 4 << 20

// Appending is a record that has been sent, or has failed to be.
type Appending struct {
	SentAt time.Time

	log      *Log
	up       *link
	bytes    int
	wantHead uint64
	// call is nil if the ending is known already.
	call   *call
	ending Ending
}

// Append stores the record at record.Sequence, if the log ends just before it. It sends once and never retries.
func (l *Log) Append(ctx context.Context, record Record) Ending { return l.Send(record).Ending(ctx) }

// Send is the first half of Append. Ending must be called, once.
func (l *Log) Send(record Record) *Appending {
	a := &Appending{SentAt: time.Now(), log: l, bytes: len(record.Data)}
	l.conn.unanswered.Add(int64(a.bytes))
	var err error
	if a.up, err = l.conn.current(); err != nil {
		a.ending = notSent(err)
		return a
	}
	frames := l.split(record, a.up.frameBytes)
	for _, frame := range frames[:len(frames)-1] {
		if err := a.up.nc.PublishMsg(frame); err != nil {
			// Without its commit the batch can never be stored.
			a.ending = notSent(err)
			return a
		}
	}
	last, call := frames[len(frames)-1], l.conn.inbox.begin(false)
	last.Reply = call.subject
	if err := a.up.nc.PublishMsg(last); err != nil {
		l.conn.inbox.end(call)
		a.ending = endingOfSendError(err)
		return a
	}
	a.call, a.wantHead = call, record.Sequence+uint64(len(frames))-1
	return a
}

// AnsweredWithin waits a while, and reports whether Ending would now return at once.
func (a *Appending) AnsweredWithin(ctx context.Context, wait time.Duration) bool {
	return a.call == nil || a.call.await(ctx, a.up, wait)
}

// Ending waits for the broker's reply, and says what was seen.
func (a *Appending) Ending(ctx context.Context) Ending {
	conn := a.log.conn
	defer conn.unanswered.Add(-int64(a.bytes))
	if a.call == nil {
		return a.ending
	}
	replies, err := conn.inbox.await(ctx, a.up, a.call, requestTimeout+time.Duration(a.bytes)*time.Second/slowestWriteRate)
	if err != nil {
		return unanswered(err)
	}
	ending := endingOfReply(replies[0], a.log.stream, a.wantHead)
	if ending.Outrun && a.up.replicas > 1 {
		// A leader checks the guard without asking a quorum. One that has just been deposed can get the write
		// as well as its successor, and refuse what that one stores.
		ending.Failure = publish.CodeBrokerError.Failure("another write seems to have come first, but the log has not shown that yet")
	}
	return ending
}

// Unanswered is the size of the appends that are under way. While it is small, sending does not wait for the socket.
func (c *Conn) Unanswered() int { return int(c.unanswered.Load()) }
