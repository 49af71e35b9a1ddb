package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/publish"
)

const (
	readBytes = 4 << 20
	// A cluster's leader counts writes that are not yet committed, so a record may take a moment to appear.
	emptyReads     = 12
	emptyReadPause = 200 * time.Microsecond
)

// position is how far the log has been read.
type position struct {
	// next is the sequence of the first record not yet applied. It is 0 until the machine has been started.
	next uint64
	// head is the last sequence that the log is thought to have.
	head uint64
	// suspect asks for the head to be checked with the leader.
	suspect bool
	// needsSnapshot is set while reading a trimmed log up to its first snapshot.
	needsSnapshot bool
	polledAt      time.Time
}

func (r *Replica[Request]) forget() {
	r.loaded.Store(false)
	r.heardHead.Store(0)
	r.position, r.checkpoints = position{}, checkpoints{}
}

// catchUp applies what the log is known to hold. Tickets numbered up to freshThrough were submitted
// before the leader was last asked where the log ends.
func (r *Replica[Request]) catchUp(ctx context.Context) (freshThrough uint64, err error) {
	if r.next == 0 {
		if err := r.restart(ctx, 0); err != nil {
			return 0, err
		}
	}
	lastTicket, wantsFresh := r.queue.freshness()
	r.suspect = r.reconnected.Swap(false) || r.suspect || !r.Loaded()
	r.head = max(r.head, r.heardHead.Swap(0))
	if wantsFresh || r.suspect {
		head, err := r.log.Head(ctx)
		if err != nil {
			return 0, err
		}
		if r.endsTooSoon(head) {
			return r.catchUpAfterLoss(ctx, head)
		}
		r.head, r.suspect, r.polledAt, freshThrough = head, false, time.Now(), lastTicket
	} else if r.log.Conn().Shared() && time.Since(r.polledAt) >= pollInterval {
		r.polledAt = time.Now()
		// A failed poll says nothing that the next append would not.
		if progressed, _ := r.read(ctx, false); progressed {
			r.reconnected.Store(true)
			r.Wake()
		}
	}
	if err := r.readToHead(ctx); err != nil {
		r.suspect = true
		return 0, err
	}
	if r.needsSnapshot {
		r.forget()
		return 0, fmt.Errorf("log %s was purged and has no snapshot", r.log.Name())
	}
	r.loaded.Store(true)
	return freshThrough, nil
}

// endsTooSoon reports whether the broker has lost records. A cluster's leader may only be behind the
// follower that was read from, so there it takes a refused append to tell.
func (r *Replica[Request]) endsTooSoon(head uint64) bool {
	level := r.log.Conn().Level()
	return head+1 < r.next && (level == publish.LevelStored || level == publish.LevelSynced)
}

// catchUpAfterLoss drops the state at once, since a request that writes nothing would be answered from it.
func (r *Replica[Request]) catchUpAfterLoss(ctx context.Context, head uint64) (freshThrough uint64, err error) {
	if r.Loaded() {
		r.forgetLost()
		return r.catchUp(ctx)
	}
	err = fmt.Errorf("log %s has lost records %d to %d", r.log.Name(), head+1, r.next-1)
	r.forget()
	return 0, err
}

func (r *Replica[Request]) forgetLost() {
	r.logger.Error("the log is shorter than it was, so the broker has lost data; reading it again", "log", r.log.Name())
	r.forget()
}

func (r *Replica[Request]) restart(ctx context.Context, first uint64) error {
	head := r.head
	r.forget()
	from, err := r.machine.Restart(ctx, first)
	if err != nil {
		return err
	}
	_, snapshots := r.machine.(Snapshotter)
	r.position = position{next: from, head: head, needsSnapshot: snapshots && from > 1}
	return nil
}

func (r *Replica[Request]) readToHead(ctx context.Context) error {
	for empty := 0; r.next <= r.head; {
		progressed, err := r.read(ctx, true)
		switch {
		case err != nil:
			return err
		case progressed:
			empty = 0
		case empty == emptyReads:
			return fmt.Errorf("record %d of log %s is not committed yet", r.next, r.log.Name())
		default:
			time.Sleep(emptyReadPause << min(empty, 8))
			empty++
		}
	}
	return nil
}

func (r *Replica[Request]) read(ctx context.Context, expected bool) (progressed bool, err error) {
	var records []broker.Record
	if r.Loaded() {
		records, err = r.log.Read(ctx, r.next, readBytes, expected)
	} else {
		records, err = r.log.ReadRun(ctx, r.next, readBytes)
	}
	if trimmed, ok := errors.AsType[*broker.TrimmedError](err); ok {
		r.head = max(r.head, trimmed.First)
		return true, r.restart(ctx, trimmed.First)
	}
	for _, record := range records {
		// A replica that has seen every change has no use for a snapshot, and one that has not can use nothing else.
		if record.Snapshot == r.needsSnapshot {
			if err := r.machine.Apply(record, record.Own && record.Sequence == r.unanswered); err != nil {
				r.forget()
				return false, fmt.Errorf("record %d of log %s: %w", record.Sequence, r.log.Name(), err)
			}
			r.needsSnapshot = false
		}
		if record.Sequence == r.unanswered {
			if r.unanswered = 0; !record.Own {
				r.queue.acquit(record.Sequence)
			}
		}
		r.next = record.Next
		r.checkpoints.count(record)
	}
	return len(records) > 0, err
}
