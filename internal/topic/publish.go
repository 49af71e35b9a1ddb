package topic

import (
	"context"
	"fmt"
	"time"

	"github.com/waybill/waybill/internal/idindex"
	"github.com/waybill/waybill/internal/replica"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/publish"
)

// Submission is a valid message, and the attempt that is to receive what was observed.
type Submission struct {
	Message *publish.Message
	Attempt *publish.Attempt
}

// write is a submission, ready for the log. It does not change once it is queued.
type write struct {
	key, fingerprint idindex.Hash
	encoded          encodedEntry
	unresolvedSince  time.Time
}

// verdict is what the replica's goroutine decided about a write.
type verdict struct {
	seen            publish.Observation
	rememberedUntil time.Time
	// proposedIn is the last record that was to hold the write.
	proposedIn uint64
}

// part is as much of a batch as goes in one record.
type part struct {
	// first is the place of its first write in the batch.
	first    int
	writes   []write
	verdicts []verdict
	ticket   *replica.Ticket[func(*draft)]
}

// Publication is a batch on its way into the log.
type Publication struct {
	topic       *Topic
	submissions []Submission
	atomic      bool
	parts       []*part
	// fitting is the place of the first message that did not fit. No later, smaller one overtakes it, and
	// the earlier ones are not held against it if they are decided again.
	fitting int
}

// Publish queues messages behind all that were queued before. An atomic batch is stored whole or not at all.
func (t *Topic) Publish(ctx context.Context, submissions []Submission, atomic bool) *Publication {
	p := &Publication{topic: t, submissions: submissions, atomic: atomic, fitting: len(submissions)}
	writes, verdicts := encodeWrites(submissions), make([]verdict, len(submissions))
	recordBytes := t.options.Log.Conn().RecordBytes() - 64
	for len(writes) > 0 {
		count, size := 0, 0
		for count < len(writes) && (atomic || count == 0 || size+entryFraming+writes[count].encoded.size() <= recordBytes) {
			size += entryFraming + writes[count].encoded.size()
			count++
		}
		next := &part{first: len(submissions) - len(writes), writes: writes[:count], verdicts: verdicts[:count]}
		next.ticket = t.replica.Enqueue(ctx, func(d *draft) { p.decide(d, next) }, size, false)
		p.parts, writes, verdicts = append(p.parts, next), writes[count:], verdicts[count:]
	}
	return p
}

func encodeWrites(submissions []Submission) []write {
	size := 0
	for _, submission := range submissions {
		size += submission.Message.Size() - len(submission.Message.Data) + len(submission.Attempt.Producer)
	}
	encoder, writes := messageEncoder{make([]byte, 0, size), idindex.NewHasher()}, make([]write, len(submissions))
	for i, submission := range submissions {
		w := &writes[i]
		w.encoded, w.fingerprint = encoder.encode(submission.Message, submission.Attempt.Producer)
		w.key, w.unresolvedSince = HashID(submission.Message.ID), submission.Attempt.UnresolvedSince
	}
	return writes
}

func (p *Publication) decide(d *draft, batch *part) {
	before := d.end
	for i := range batch.writes {
		verdict := &batch.verdicts[i]
		p.decideOne(d, batch.first+i, &batch.writes[i], verdict)
		if p.atomic && !verdict.seen.Accepted() {
			d.undoTo(before)
			batch.refuseAll(i)
			return
		}
	}
}

func (p *Publication) decideOne(d *draft, place int, w *write, v *verdict) {
	v.rememberedUntil = time.Time{}
	cell, found, err := d.find(w.key)
	horizon := horizonOf(d.definition)
	switch {
	case err != nil:
		v.seen = publish.Failed(publish.NotTransmitted, publish.CodeInternal.Failure("the id index cannot be read: "+err.Error()))
	case found:
		ownWrite := v.proposedIn == cell.Record && cell.Record == d.rescued
		v.seen, v.rememberedUntil = observeCell(d.definition, d.level, w, cell, !ownWrite), rememberedUntil(d.definition, stored.Time(cell.StoredAt), d.now)
	case !w.unresolvedSince.IsZero() && !horizon.Remembers(w.unresolvedSince):
		v.seen = publish.Failed(publish.NotTransmitted, publish.BeyondHorizon(horizon, w.unresolvedSince))
	case d.end.sealed():
		v.seen = publish.Failed(publish.NotTransmitted, publish.CodeTopicNotFound.Failure(fmt.Sprintf("topic %q is being deleted", d.definition.GetName())))
	case place >= p.fitting || !d.hasRoom(w.encoded.size()):
		p.fitting = min(p.fitting, place)
		v.seen = publish.Failed(publish.NotTransmitted, publish.CodeTopicFull.Failure(fmt.Sprintf(
			"topic %q is at its cap of %d messages or %d bytes", d.definition.GetName(), d.definition.GetMaxMessages(), d.definition.GetMaxBytes())))
	default:
		cell = d.add(KindMessage, w.key, w.fingerprint, w.encoded)
		storedAt := stored.Time(cell.StoredAt)
		v.seen = publish.Stored(d.level, publish.Position{Sequence: cell.Sequence, StoredAt: storedAt})
		v.rememberedUntil, v.proposedIn = rememberedUntil(d.definition, storedAt, d.now), d.record
	}
}

func (d *draft) hasRoom(size int) bool {
	start := d.definition.GetStart()
	return above(d.end.Messages, start.GetMessages()) < d.definition.GetMaxMessages() &&
		above(d.end.Bytes, start.GetBytes())+uint64(size) <= d.definition.GetMaxBytes()
}

// refuseAll gives every member of an atomic batch the ending of the one that failed.
func (batch *part) refuseAll(culprit int) {
	own := batch.verdicts[culprit].seen
	others := own
	if failure := own.Failure(); failure.Origin() == publish.OriginBrokerRefusal {
		others = publish.Failed(publish.Transmitted, failure.BatchRefusal(fmt.Sprintf("messages[%d] of the atomic batch was refused: %s", culprit, failure)))
	}
	for i := range batch.verdicts {
		batch.verdicts[i].seen, batch.verdicts[i].rememberedUntil = others, time.Time{}
	}
	batch.verdicts[culprit].seen = own
}

// observeCell says what a filled cell means for a write. The cell is the broker's own record of the id,
// so a refusal by it counts as the broker's.
func observeCell(definition *stored.Topic, level publish.Level, w *write, cell idindex.Cell, duplicate bool) publish.Observation {
	if Kind(cell.Kind) == KindTombstone {
		horizon, since := tombstoneMeaning(definition, cell, w.unresolvedSince)
		if !since.IsZero() && !horizon.Remembers(since) {
			return publish.Failed(publish.MayHaveBeenTransmitted, publish.BeyondHorizon(horizon, since))
		}
		return publish.Failed(publish.Transmitted, publish.CodeIDWithdrawn.Failure("this id was withdrawn by a resolve, and can never be stored"))
	}
	if cell.Fingerprint != w.fingerprint {
		return publish.Failed(publish.Transmitted, publish.CodeIDConflict.Failure(
			fmt.Sprintf("the topic holds other content under this id, at sequence %d", cell.Sequence)))
	}
	return publish.Stored(level, publish.Position{Sequence: cell.Sequence, StoredAt: stored.Time(cell.StoredAt), Duplicate: duplicate})
}

// Wait fills in every submission's attempt. It returns by the time that Publish's context ends.
func (p *Publication) Wait() {
	submissions := p.submissions
	for _, batch := range p.parts {
		verdicts := batch.verdicts
		if outcome := batch.ticket.Wait(); !outcome.Decided {
			verdicts = p.salvage(batch.writes, outcome)
		}
		for i := range verdicts {
			submissions[i].Attempt.Observation, submissions[i].Attempt.RememberedUntil = verdicts[i].seen, verdicts[i].rememberedUntil
		}
		submissions = submissions[len(verdicts):]
	}
}

// salvage answers writes that were not decided. A cell that is already filled answers for its id whatever
// became of the record; the members of an atomic batch share one ending.
func (p *Publication) salvage(writes []write, outcome replica.Outcome) []verdict {
	t, now := p.topic, time.Now()
	t.mu.RLock()
	defer t.mu.RUnlock()
	verdicts := make([]verdict, len(writes))
	for i := range writes {
		verdicts[i].seen = publish.Failed(outcome.Transmission, outcome.Failure)
		if cell, found, _ := t.index.Find(writes[i].key); found && !p.atomic {
			verdicts[i].seen = observeCell(t.definition, t.options.Log.Conn().Level(), &writes[i], cell, true)
			verdicts[i].rememberedUntil = rememberedUntil(t.definition, stored.Time(cell.StoredAt), now)
		}
	}
	return verdicts
}
