package subscription

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/waybill/waybill/internal/idindex"
	"github.com/waybill/waybill/internal/ledger"
	"github.com/waybill/waybill/internal/topic"
)

// scanBudget bounds how much of the topic is read in one go, so that settlements do not wait for a long scan.
const (
	scanBudget = 16 << 20
	entryCost  = 1 << 10
	// filterBudget does the same for a filter, whose cost does not follow the message's size.
	filterBudget = 50 * time.Millisecond
)

// scanTopic visits the topic's entries from one sequence up to another, until visit says stop or the
// budget is spent. It returns the first sequence that it did not visit.
func (s *Subscription) scanTopic(ctx context.Context, from, to uint64, visit func(entry *topic.Entry, record uint64) (more bool, err error)) (uint64, error) {
	var group *topic.Group
	var entry topic.Entry
	began := time.Now()
	for budget := scanBudget; from < to && budget > 0; budget -= entryCost + entry.Size() {
		if group == nil || from >= group.Next() {
			cell, err := s.options.Topic.CellAt(from)
			if err == nil {
				group, err = s.options.Topic.Group(ctx, cell.Record)
			}
			if err != nil {
				return from, err
			}
			s.options.Topic.ReadAhead(group)
		}
		var err error
		if entry, err = group.Entry(from); err != nil {
			return from, err
		}
		more, err := visit(&entry, group.Record)
		if err != nil {
			return from, err
		}
		if from++; !more || s.filter != nil && time.Since(began) > filterBudget {
			break
		}
	}
	return from, nil
}

// readTopic admits messages from the cursor on, while wanted says so.
func (m *machine) readTopic(wanted func() bool) {
	source := m.options.Topic
	end := source.End()
	more := func() bool { return wanted() && !m.ledger.Full() }
	// A new subscription starts at the oldest message kept.
	from := max(m.ledger.Head().Cursor, source.Definition().GetStart().GetSequence())
	if !source.Loaded() {
		return
	}
	if from >= end.Sequence || !more() {
		if from > 1 {
			m.ledger.Pass(from)
		}
		return
	}
	// What was due by the same time goes first, or a later message could overtake one with its key.
	if !m.queueScheduled(end.Time) {
		m.readLater()
		return
	}
	m.readAt, m.unread = m.now, false
	reached, err := m.scanTopic(m.ctx, from, end.Sequence, func(entry *topic.Entry, record uint64) (bool, error) {
		err := m.admit(entry, record, end.Time)
		return more(), err
	})
	m.ledger.Pass(reached)
	if err != nil {
		m.trouble = err
	} else if reached < end.Sequence && more() {
		m.readLater()
	}
}

// readLater leaves the rest of the reading to the next round.
func (m *machine) readLater() { m.unread, m.readAt = m.trouble == nil, m.now.Add(-idleInterval) }

// queueScheduled queues what is due by the topic's time, and reports whether one round was enough for that.
func (m *machine) queueScheduled(topicTime int64) bool {
	if err := m.ledger.QueueScheduled(topicTime, func(item *ledger.Item) (bool, error) {
		return m.options.Topic.Cancelled(item.IDHash, item.Sequence, item.Due)
	}); err != nil {
		m.trouble = err
	}
	due := m.ledger.NextScheduled()
	return due == 0 || due > topicTime
}

func (m *machine) admit(entry *topic.Entry, record uint64, topicTime int64) error {
	if entry.Kind == topic.KindCancellation {
		m.ledger.Cancel(idindex.HashOf(entry.ID), entry.StoredAt)
		return nil
	}
	item, wanted, err := m.appraise(entry, record, m.ledger.Head(), topicTime)
	if wanted {
		m.ledger.Admit(item)
	}
	return err
}

// appraise says whether the subscription wants an entry, and in which state it would begin.
func (s *Subscription) appraise(entry *topic.Entry, record uint64, head ledger.Head, topicTime int64) (item ledger.Item, wanted bool, err error) {
	if entry.Kind != topic.KindMessage || head.Skips(entry.Sequence, entry.DeliverAt) || s.filterErr != nil {
		return item, false, s.filterErr
	}
	item.State = ledger.Queued
	if s.filter != nil {
		switch matches, err := s.filter.Matches(entry.Attributes()); {
		case err != nil:
			item.Cause = ledger.FilterFailed
		case !matches:
			return item, false, nil
		}
	}
	item.Sequence, item.IDHash, item.Record = entry.Sequence, idindex.HashOf(entry.ID), record
	item.Size, item.DataSize = uint32(entry.Size()), uint32(len(entry.Data))
	item.QueuedAt, item.ExpireAt = max(entry.StoredAt, entry.DeliverAt), entry.ExpireAt
	if len(entry.OrderingKey) > 0 {
		// Keys that collide only wait for each other.
		hash := idindex.HashOf(entry.OrderingKey)
		item.KeyHash = binary.BigEndian.Uint64(hash[:]) | 1
	}
	switch {
	case entry.DeliverAt <= entry.StoredAt:
	case entry.DeliverAt > topicTime:
		item.State, item.Due = ledger.Scheduled, entry.DeliverAt
	default:
		cancelled, err := s.options.Topic.Cancelled(item.IDHash, entry.Sequence, entry.DeliverAt)
		return item, err == nil && !cancelled, err
	}
	return item, true, nil
}
