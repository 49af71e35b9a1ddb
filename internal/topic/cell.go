package topic

import (
	"context"
	"fmt"
	"time"

	"github.com/waybill/waybill/internal/idindex"
	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/replica"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/publish"
)

// MaxMarkers bounds the tombstones and cancellations that a topic keeps. They do not count toward its cap on messages.
const MaxMarkers = 1_000_000

// Sighting is what a topic was seen to hold for an id.
type Sighting struct {
	Cell publish.Cell
	// Since is the time that was given, or an earlier one that a tombstone remembers.
	Since time.Time
}

// Look reads an id's cell, and changes nothing.
func (t *Topic) Look(ctx context.Context, id string, since time.Time) Sighting {
	return t.sight(id, since, t.replica.Enqueue(ctx, func(*draft) {}, 0, true).Wait())
}

// Withdraw fills an id's cell with a tombstone unless it is filled already, and then reads it.
func (t *Topic) Withdraw(ctx context.Context, id string, since time.Time) Sighting {
	var refusal publish.Failure
	outcome := t.replica.Enqueue(ctx, func(d *draft) {
		refusal = d.addMarker(KindTombstone, id, HashID(id), 0, tombstoneFingerprint(d.definition.GetHorizon(), since))
	}, len(id)+32, false).Wait()
	if outcome.Decided {
		// The cell was filled, unless it was refused. It can be missing now only if it was trimmed meanwhile.
		outcome = replica.Outcome{Failure: refusal}
		if !refusal.Valid() {
			outcome.Failure = publish.CodeInternal.Failure("the cell could not be read back")
		}
	}
	return t.sight(id, since, outcome)
}

// reservedTombstones keeps cancellations from using up the room that a resolve needs.
const reservedTombstones = MaxMarkers / 10

func (e *End) markersSince(start *stored.TopicStart) uint64 {
	return above(e.Sequence-e.Messages, start.GetSequence()-start.GetMessages())
}

// addMarker adds a tombstone or a cancellation, unless its cell was filled after the given sequence.
func (d *draft) addMarker(kind Kind, id string, key idindex.Hash, after uint64, fingerprint idindex.Hash) publish.Failure {
	cell, found, err := d.find(key)
	limit := uint64(MaxMarkers)
	if kind == KindCancellation {
		limit -= reservedTombstones
	}
	switch {
	case err != nil:
		return publish.CodeInternal.Failure("the id index cannot be read: " + err.Error())
	case found && cell.Sequence > after:
	case d.end.markersSince(d.definition.GetStart()) >= limit:
		return publish.CodeTopicFull.Failure(fmt.Sprintf("the topic keeps %d withdrawals and cancellations already", limit))
	default:
		d.add(kind, key, fingerprint, encodeMarker(kind, id, fingerprint))
	}
	return publish.Failure{}
}

// sight reads the index. A filled cell is true however stale the index is; an empty one only if it is current.
func (t *Topic) sight(id string, since time.Time, current replica.Outcome) Sighting {
	t.mu.RLock()
	defer t.mu.RUnlock()
	sighting := Sighting{Cell: publish.Cell{Horizon: horizonOf(t.definition)}, Since: since}
	cell, found, err := t.index.Find(HashID(id))
	switch {
	case err != nil:
		sighting.Cell.Unread = publish.CodeInternal.Failure("the id index cannot be read: " + err.Error())
	case !found && current.Decided && !t.Loaded():
		sighting.Cell.Unread = publish.CodeBrokerUnavailable.Failure("the topic is being loaded")
	case !found:
		sighting.Cell.Unread = current.Failure
	case Kind(cell.Kind) == KindTombstone:
		sighting.Cell.Tombstone = true
		sighting.Cell.Horizon, sighting.Since = tombstoneMeaning(t.definition, cell, since)
	default:
		sighting.Cell.Position = publish.Position{Sequence: cell.Sequence, StoredAt: stored.Time(cell.StoredAt)}
	}
	if found {
		sighting.Cell.Level = t.options.Log.Conn().Level()
		sighting.Cell.RememberedUntil = rememberedUntil(t.definition, stored.Time(cell.StoredAt), time.Now())
	}
	return sighting
}

// tombstoneMeaning returns the horizon under which the id was found absent, and the earliest attempt known.
func tombstoneMeaning(definition *stored.Topic, cell idindex.Cell, since time.Time) (publish.Horizon, time.Time) {
	// Only a restore puts the horizon past a cell that is kept. The tombstone may have been trimmed since
	// the backup, so it says nothing of an attempt that began after it.
	if definition.GetHorizon() > cell.StoredAt && since.After(stored.Time(cell.StoredAt)) {
		return horizonOf(definition), since
	}
	horizon, recordedSince := tombstoneTimes(cell.Fingerprint)
	return publish.Horizon{Before: horizon, Margin: skewMargin(definition)}, publish.Earliest(since, recordedSince)
}

// Filled reports whether this instance knows the id's cell to hold a message or a tombstone.
func (t *Topic) Filled(id string) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	_, found, _ := t.index.Find(HashID(id))
	return found
}

// Read returns the entry with the given sequence.
func (t *Topic) Read(ctx context.Context, sequence uint64) (Entry, publish.Level, error) {
	cell, err := t.CellAt(sequence)
	if err != nil {
		return Entry{}, 0, err
	}
	group, err := t.Group(ctx, cell.Record)
	if err != nil {
		return Entry{}, 0, err
	}
	entry, err := group.Entry(sequence)
	return entry, group.Level, err
}

// Affordable reports whether a Read that the caller can do without should be made.
func (t *Topic) Affordable(sequence uint64) bool {
	cell, err := t.CellAt(sequence)
	cache, log := t.options.Cache, t.options.Log
	return err == nil && (cache.find(log, cell.Record) != nil || cache.regions.admit(log.Name(), cell.BytesBefore, time.Now()))
}

// Cancel cancels the message with this id and sequence, if the topic's time has not reached deliverAt.
func (t *Topic) Cancel(ctx context.Context, id string, sequence uint64, deliverAt int64) error {
	key := cancellationKey(HashID(id))
	return t.do(ctx, func(d *draft) error {
		if cell, found, _ := d.find(key); d.end.Time >= deliverAt && (!found || cell.Sequence < sequence) {
			return problem.TooLate.Errorf("the message was due at %s and can no longer be cancelled", stored.Time(deliverAt).Format(time.RFC3339))
		}
		if failure := d.addMarker(KindCancellation, id, key, sequence, idindex.Hash{}); failure.Valid() {
			return problem.LimitReached.Errorf("%s", failure.Text())
		}
		return nil
	})
}

// Cancelled reports whether the message was cancelled in time, by a cancellation that the topic still
// keeps. The answer is final once the topic's time has reached deliverAt.
func (t *Topic) Cancelled(id idindex.Hash, sequence uint64, deliverAt int64) (bool, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	cell, found, err := t.index.Find(cancellationKey(id))
	if err == nil && !found && t.end.Time < deliverAt {
		// The index is being rebuilt.
		return false, errNotYetKnown
	}
	return found && cell.Sequence > sequence && cell.StoredAt < deliverAt, err
}

var errNotYetKnown = problem.BrokerUnavailable.Errorf("the topic has not been read up to the message's time")
