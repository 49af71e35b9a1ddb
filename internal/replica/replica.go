// Package replica keeps one instance's copy of a log's state, and commits changes to it.
//
// One goroutine for each log takes every waiting request, lets a Machine decide them against the state,
// and appends the decision as one record by compare-and-set. If another instance got there first, it
// undoes the decision, reads what it missed and decides again.
package replica

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/publish"
)

const (
	// pollInterval bounds how stale a replica gets when news from other instances is lost.
	pollInterval = 3 * time.Second
	retryPause   = 100 * time.Millisecond
)

// Machine is the state that a log describes. Only the replica's goroutine calls it.
type Machine[Request any] interface {
	// Restart forgets everything and returns where to start reading. If the log turned out to be trimmed,
	// first is where it now begins; otherwise it is 0.
	Restart(ctx context.Context, first uint64) (from uint64, err error)
	// Apply folds in a record that Commit did not see, which may be empty. Rescued marks one that this replica proposed and
	// aborted after silence, and that was stored after all.
	Apply(record broker.Record, rescued bool) error
	// Propose decides the requests, and whatever is due by itself, and returns the record to store at
	// sequence, or nil if nothing changes. Commit or Abort follows. After Abort the same requests may be
	// proposed again, so deciding one that has already taken effect must be harmless.
	Propose(ctx context.Context, sequence uint64, requests []Request) []byte
	// Commit makes the proposal final. The record has no data if Propose returned none.
	// An error means that the state is unusable and must be read again; the proposal stands.
	Commit(record broker.Record) error
	// Abort undoes the proposal.
	Abort()
	// Due is when Propose will next have something to do without a request. Zero means never.
	Due() time.Time
}

// Snapshotter is a Machine whose log can be replaced by a record that Apply turns back into the whole state.
type Snapshotter interface {
	Snapshot() []byte
}

// Replica runs one Machine on one log.
type Replica[Request any] struct {
	log     *broker.Log
	machine Machine[Request]
	logger  *slog.Logger
	queue   queue[Request]
	turns   turns
	wake    chan struct{}
	stop    context.CancelFunc
	running sync.WaitGroup

	loaded      atomic.Bool
	heardHead   atomic.Uint64
	reconnected atomic.Bool

	// The rest belongs to the goroutine.
	position
	checkpoints checkpoints
	// unanswered is the sequence of the last append that ended in doubt.
	unanswered uint64
	troubled   bool
}

// New returns a replica that does nothing until Start.
func New[Request any](log *broker.Log, machine Machine[Request], logger *slog.Logger) *Replica[Request] {
	return &Replica[Request]{log: log, machine: machine, logger: logger, wake: make(chan struct{}, 1)}
}

// Start begins to read the log. Requests wait until it has been read to its end.
func (r *Replica[Request]) Start() {
	ctx, stop := context.WithCancel(context.Background())
	r.stop = stop
	unwatch := r.log.Watch(r.hear)
	r.running.Go(func() {
		defer unwatch()
		r.run(ctx)
	})
}

// Close stops the replica. Requests that are waiting, and later ones, end with the failure.
func (r *Replica[Request]) Close(failure publish.Failure) {
	r.stop()
	r.running.Wait()
	r.loaded.Store(false)
	r.queue.close(failure)
}

// Loaded reports whether the state has been read to the log's end, as of some moment.
func (r *Replica[Request]) Loaded() bool { return r.loaded.Load() }

// Wake makes the machine propose soon, even without a request.
func (r *Replica[Request]) Wake() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// Enqueue submits a request of about size bytes. It is dropped if ctx ends before it is sent. A request
// that may write nothing, and so is not checked by the broker, can ask for a fresh state.
func (r *Replica[Request]) Enqueue(ctx context.Context, request Request, size int, fresh bool) *Ticket[Request] {
	ticket := &Ticket[Request]{ctx: ctx, queue: &r.queue, request: request, size: size, fresh: fresh && r.log.Conn().Shared(), done: make(chan struct{})}
	if err := r.log.Conn().Err(); err != nil {
		r.queue.refuse(ticket, unavailable(err))
		return ticket
	}
	r.queue.push(ticket)
	r.Wake()
	return ticket
}

// Do submits a small request against a fresh state, and waits for it. The error is an *Outcome.
func (r *Replica[Request]) Do(ctx context.Context, request Request) error {
	return r.Enqueue(ctx, request, 0, true).Wait().Err()
}

func (r *Replica[Request]) hear(news broker.News) {
	if news.Writer == "" {
		r.reconnected.Store(true)
	} else {
		r.turns.hear(news)
		if news.Head > r.heardHead.Load() {
			r.heardHead.Store(news.Head)
		}
	}
	r.Wake()
}

func (r *Replica[Request]) run(ctx context.Context) {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for ctx.Err() == nil {
		pause, firm := r.step(ctx)
		if pause <= 0 {
			continue
		}
		wake := r.wake
		if firm {
			wake = nil
		}
		timer.Reset(pause)
		select {
		case <-ctx.Done():
		case <-wake:
		case <-timer.C:
		}
	}
}

// step does one round of work and says how long to pause. A firm pause is not cut short by requests.
func (r *Replica[Request]) step(ctx context.Context) (pause time.Duration, firm bool) {
	// What a wake-up before this point asked for is covered by this step.
	select {
	case <-r.wake:
	default:
	}
	if err := r.log.Conn().Err(); err != nil {
		r.queue.refuseUndoubted(unavailable(err))
		return pollInterval, false
	}
	freshThrough, err := r.catchUp(ctx)
	if err != nil {
		r.trouble(ctx, err.Error())
		r.queue.refuseUndoubted(unavailable(err))
		return retryPause, true
	}
	if wait := max(r.turns.yield(), r.queue.crowdWait(r.log.Conn().RecordBytes())); wait > 0 {
		return wait, false
	}
	if !r.commit(ctx, r.queue.claim(r.log.Conn().RecordBytes(), freshThrough)) {
		return retryPause, true
	}
	if r.queue.waiting() || r.turns.losses > 0 {
		return 0, false
	}
	if due := r.machine.Due(); !due.IsZero() {
		return min(time.Until(due), pollInterval), false
	}
	return pollInterval, false
}

// trouble logs the first of a run of failures.
func (r *Replica[Request]) trouble(ctx context.Context, cause string) {
	if !r.troubled && ctx.Err() == nil {
		r.logger.Warn("a log cannot be used; retrying", "log", r.log.Name(), "error", cause)
	}
	r.troubled = true
}

func unavailable(cause error) publish.Failure {
	return publish.CodeBrokerUnavailable.Failure(cause.Error())
}
