// Package topic stores messages in a log, a group to a record, and keeps each id a write-once cell.
package topic

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/internal/idindex"
	"github.com/waybill/waybill/internal/replica"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/publish"
)

// maxSkew is the most by which clocks are assumed to disagree.
const maxSkew = 5 * time.Second

// Options is what a topic needs from its instance.
type Options struct {
	Log *broker.Log
	// IndexLog holds a copy of the index, once the topic is large. It need not exist.
	IndexLog *broker.Log
	Cache    *Cache
	IndexDir string
	Logger   *slog.Logger
	// Refresh brings the definition up to date, by way of Configure.
	Refresh func(context.Context) error
}

// End is where a topic's log ends, with totals since the topic was created.
type End struct {
	// Sequence is the next one to be given out.
	Sequence uint64
	Messages uint64
	Bytes    uint64
	// Time is that of the last record. Every later record has a later one.
	Time int64

	lastRecord, nextRecord uint64
	sealedUntil            int64
}

// Topic is one instance's replica of a topic.
type Topic struct {
	options Options
	replica *replica.Replica[func(*draft)]
	// wantedTime asks for a record at or after this time, even an empty one.
	wantedTime atomic.Int64
	saved      savedIndex
	saveAfter  int

	mu         sync.RWMutex
	definition *stored.Topic
	index      *idindex.Index
	end        End
	watchers   map[any]func()
}

// Start begins to load a topic.
func Start(definition *stored.Topic, options Options) *Topic {
	return start(definition, options, saveAfterBytes)
}

func start(definition *stored.Topic, options Options, saveAfter int) *Topic {
	t := &Topic{options: options, definition: definition, index: idindex.New(options.IndexDir, 1), watchers: map[any]func(){}, saveAfter: saveAfter}
	t.saved.log = options.IndexLog
	t.saved.ctx, t.saved.stop = context.WithCancel(context.Background())
	t.replica = replica.New(options.Log, &machine{topic: t}, options.Logger)
	t.replica.Start()
	return t
}

// Close stops the topic. Waiting and later requests end with the failure.
func (t *Topic) Close(failure publish.Failure) {
	t.replica.Close(failure)
	t.saved.stop()
	t.saved.running.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.index.Close()
}

// Configure takes a newer definition. The horizon and the ids that it covers change together.
func (t *Topic) Configure(definition *stored.Topic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.definition = definition
	t.index.Forget(definition.GetStart().GetSequence())
}

// Definition returns the settings in force, which must not be changed.
func (t *Topic) Definition() *stored.Topic {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.definition
}

// Loaded reports whether the topic's log has been read.
func (t *Topic) Loaded() bool { return t.replica.Loaded() }

// Sync waits until the topic is loaded and has everything that was stored before the call.
func (t *Topic) Sync(ctx context.Context) error { return t.replica.Do(ctx, func(*draft) {}) }

// do decides a request that can be refused, against the current state. Only its last decision counts.
func (t *Topic) do(ctx context.Context, decide func(*draft) error) error {
	var refusal error
	if err := t.replica.Do(ctx, func(d *draft) { refusal = decide(d) }); err != nil {
		return err
	}
	return refusal
}

// End is where the log ends, as far as this instance has read.
func (t *Topic) End() End {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.end
}

// Watch calls changed, which must not block, whenever the topic has grown. A nil function ends the key's watch.
func (t *Topic) Watch(key any, changed func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if delete(t.watchers, key); changed != nil {
		t.watchers[key] = changed
	}
}

// AdvanceTime asks for the topic's time to be brought up to now. Watchers hear when it has been.
func (t *Topic) AdvanceTime(now time.Time) {
	t.wantedTime.Store(now.UnixNano())
	t.replica.Wake()
}

// CellAt describes the entry with the given sequence.
func (t *Topic) CellAt(sequence uint64) (idindex.Cell, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.index.At(sequence)
}

// Group returns a record of the topic's log.
func (t *Topic) Group(ctx context.Context, record uint64) (*Group, error) {
	return t.options.Cache.Load(ctx, t.options.Log, record)
}

// ReadAhead says that a scan of the topic has reached the group, so that what follows can be fetched meanwhile.
func (t *Topic) ReadAhead(reached *Group) {
	t.options.Cache.readAhead(t.options.Log, reached, t.End().lastRecord)
}

// SequenceAt returns the first sequence that was stored at or after the time.
func (t *Topic) SequenceAt(at time.Time) (uint64, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.index.Search(func(cell idindex.Cell) bool { return !stored.Time(cell.StoredAt).Before(at) })
}

// State is what a topic keeps.
type State struct {
	Messages, Bytes             uint64
	FirstSequence, LastSequence uint64
	Horizon                     time.Time
}

// State is meaningful once the topic is loaded.
func (t *Topic) State() State {
	t.mu.RLock()
	defer t.mu.RUnlock()
	start := t.definition.GetStart()
	return State{
		Messages: above(t.end.Messages, start.GetMessages()), Bytes: above(t.end.Bytes, start.GetBytes()),
		FirstSequence: start.GetSequence(), LastSequence: above(t.end.Sequence, 1), Horizon: stored.Time(t.definition.GetHorizon()),
	}
}

// above subtracts down to zero: this replica can learn of a trim before it has read what was trimmed.
func above(total, before uint64) uint64 { return total - min(total, before) }

func skewMargin(definition *stored.Topic) time.Duration {
	return min(maxSkew, time.Duration(definition.GetRetryWindow())/10)
}

func horizonOf(definition *stored.Topic) publish.Horizon {
	return publish.Horizon{Before: stored.Time(definition.GetHorizon()), Margin: skewMargin(definition)}
}

// rememberedUntil is the least time until which something stored then will be kept.
func rememberedUntil(definition *stored.Topic, storedAt, now time.Time) time.Time {
	if until := storedAt.Add(time.Duration(definition.GetRetryWindow())); until.After(now) {
		return until
	}
	return now
}

// RememberedUntil is how long a result about an attempt of that time can be relied on.
func (t *Topic) RememberedUntil(attemptedAt time.Time) time.Time {
	return attemptedAt.Add(time.Duration(t.Definition().GetRetryWindow()))
}

// extend indexes a record's cells, and tells the watchers.
func (t *Topic) extend(cells []idindex.Cell, end End, group *Group) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.index.Add(cells); err != nil {
		return err
	}
	t.end = end
	if group != nil {
		t.noteGrowth(group.Bytes())
	}
	if len(t.watchers) > 0 && len(cells) > 0 && t.Loaded() {
		t.options.Cache.put(t.options.Log, group)
	}
	for _, changed := range t.watchers {
		changed()
	}
	return nil
}

// reset starts the index again, and returns the record from which the log has to be read.
func (t *Topic) reset(ctx context.Context, firstInLog uint64) (uint64, error) {
	definition := t.Definition()
	start := definition.GetStart()
	if start.GetRecord() < firstInLog {
		return 0, fmt.Errorf("topic %s has lost records %d to %d to something other than Waybill", definition.GetName(), start.GetRecord(), firstInLog-1)
	}
	if t.End().lastRecord != 0 {
		t.options.Cache.drop(t.options.Log)
	}
	index, end := t.loadIndex(ctx, End{
		Sequence: start.GetSequence(), Messages: start.GetMessages(), Bytes: start.GetBytes(), Time: definition.GetHorizon(), nextRecord: start.GetRecord(),
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	t.index.Close()
	t.index, t.end, t.saved.unsaved = index, end, 0
	t.index.Forget(t.definition.GetStart().GetSequence())
	return end.nextRecord, nil
}
