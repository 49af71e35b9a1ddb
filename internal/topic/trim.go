package topic

import (
	"context"
	"time"

	"github.com/waybill/waybill/internal/idindex"
	"github.com/waybill/waybill/internal/stored"
)

// Trimmable returns the sequence before which age and size allow trimming, and whether that is worth doing
// now. A topic that is over three quarters full is brought down to half, as far as its retry window allows.
func (t *Topic) Trimmable(now time.Time) (before uint64, worthwhile bool, err error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	definition, start := t.definition, t.definition.GetStart()
	retention := time.Duration(definition.GetRetention())
	maxMessages, maxBytes := definition.GetMaxMessages(), definition.GetMaxBytes()
	// Room for the largest message, so that a small topic never refuses one that trimming would let in.
	const largest = 2 << 20
	roomyBytes := min(maxBytes/2, above(maxBytes, largest))
	messages, bytes := above(t.end.Messages, start.GetMessages()), above(t.end.Bytes, start.GetBytes())
	nearCap := messages >= maxMessages-maxMessages/4 || bytes >= min(maxBytes-maxBytes/4, above(maxBytes, largest)) ||
		t.end.markersSince(start) >= MaxMarkers-MaxMarkers/4

	oldest, err := t.index.At(start.GetSequence())
	window := definition.GetRetryWindow()
	if oldest.StoredAt < definition.GetShortenedAt() {
		window = max(window, definition.GetFormerRetryWindow())
	}
	// The margin keeps the horizon clear of every attempt that is still within its retry window.
	remembered := now.Add(-time.Duration(window) - 2*skewMargin(definition)).UnixNano()
	retained := min(now.Add(-retention).UnixNano(), remembered)
	// Letting a little pile up keeps a busy topic from being trimmed all the time.
	if err != nil || !nearCap && oldest.StoredAt >= retained-int64(retention/100) {
		return 0, false, nil
	}
	before, err = t.index.Search(func(cell idindex.Cell) bool {
		roomy := t.end.Messages-cell.MessagesBefore <= maxMessages/2 && t.end.Bytes-cell.BytesBefore <= roomyBytes &&
			t.end.markersSince(&stored.TopicStart{Sequence: cell.Sequence, Messages: cell.MessagesBefore}) <= MaxMarkers/2
		return cell.StoredAt >= remembered || cell.StoredAt >= retained && (roomy || !nearCap)
	})
	return before, before > start.GetSequence(), err
}

// CutBefore returns the start and horizon that the topic would have without the whole records that lie
// before the sequence. The start is nil if there are none.
func (t *Topic) CutBefore(sequence uint64) (*stored.TopicStart, int64, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	start := &stored.TopicStart{Record: t.end.nextRecord, Sequence: t.end.Sequence, Messages: t.end.Messages, Bytes: t.end.Bytes}
	// An instance that began to read behind a seal would not know of it.
	if sequence <= t.definition.GetStart().GetSequence() || time.Now().UnixNano() < t.end.sealedUntil {
		return nil, 0, nil
	}
	if sequence < t.end.Sequence {
		kept, err := t.index.At(sequence)
		if err == nil {
			sequence, err = t.index.Search(func(cell idindex.Cell) bool { return cell.Record >= kept.Record })
		}
		if err == nil {
			kept, err = t.index.At(sequence)
		}
		if err != nil {
			return nil, 0, err
		}
		start = &stored.TopicStart{Record: kept.Record, Sequence: sequence, Messages: kept.MessagesBefore, Bytes: kept.BytesBefore}
	}
	if start.GetSequence() <= t.definition.GetStart().GetSequence() {
		return nil, 0, nil
	}
	dropped, err := t.index.At(start.GetSequence() - 1)
	return start, dropped.StoredAt, err
}

// Purge frees the records before the topic's start. The last record stays, so that the broker always has
// one to recover its sequence from.
func (t *Topic) Purge(ctx context.Context) error {
	return t.options.Log.Purge(ctx, min(t.Definition().GetStart().GetRecord(), t.End().lastRecord))
}
