package subscription

import (
	"context"
	"time"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/internal/ledger"
	"github.com/waybill/waybill/internal/receipt"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/internal/topic"
	"github.com/waybill/waybill/publish"
)

const (
	// A subscription that nobody receives from still reads a little ahead, now and then. That is how it
	// passes over filtered messages, and finds scheduled and expired ones.
	idleReadAhead = 256
	idleInterval  = time.Second
	// maxDemand bounds what one round reads for its receivers.
	maxDemand = 4000
	// maxReadyBytes keeps what has been read ahead in the cache until it is handed out. Otherwise it would be read twice.
	maxReadyBytes = topic.CacheBytes / 8
	// With maxHeldUp messages waiting behind their keys, reading on is a search for other keys. It goes at
	// full speed once receivers have had nothing for idleSearchAfter, and otherwise takes a turn now and then.
	maxHeldUp          = 4000
	idleSearchAfter    = 20 * time.Millisecond
	busySearchInterval = 250 * time.Millisecond
	busySearchMessages = 2000
	// scheduleGrain batches scheduled messages that are due close together, since each batch costs a write to the topic.
	scheduleGrain   = 20 * time.Millisecond
	troublePause    = 250 * time.Millisecond
	fullLogInterval = time.Minute
	// sweepInterval paces a full subscription's search for cancelled messages.
	sweepInterval = 250 * time.Millisecond
)

// machine is the part of a subscription that its replica's goroutine owns.
type machine struct {
	*Subscription
	ledger *ledger.Ledger

	// ctx, now and record describe the round under way.
	ctx    context.Context
	now    time.Time
	record uint64
	grants []grant
	// unread says that the round stopped reading the topic only because it had read enough for one round.
	unread bool
	// trouble is why the round could not read the topic.
	trouble error

	// unclaimed is hand-outs that were stored and that nobody was left to take. The next round undoes them.
	unclaimed []receipt.Claim

	// startedAt is when the log began to be read. The last sweep stopped before sweptTo.
	startedAt, sweptAt time.Time
	sweptTo            uint64

	readAt time.Time
	// servedAt is the last hand-out, and searchedAt the last time that the topic was read past maxHeldUp.
	servedAt, searchedAt time.Time
	loggedText           string
	loggedFull           time.Time
}

// grant is what a round hands out to one receiver.
type grant struct {
	to     *receiver
	items  []*ledger.Item
	claims []receipt.Claim
	lease  time.Duration
}

func (m *machine) Restart(_ context.Context, first uint64) (uint64, error) {
	m.ledger, m.startedAt = ledger.New(), time.Now()
	m.nextRecord.Store(0)
	return max(first, 1), nil
}

func (m *machine) Apply(record broker.Record, rescued bool) error {
	handedOut, err := m.ledger.Apply(record.Data)
	if rescued {
		// The round was given up, so nobody has these.
		m.unclaimed = append(m.unclaimed, m.claims(handedOut, record.Sequence)...)
	}
	m.nextRecord.Store(record.Next)
	return err
}

func (m *machine) claims(items []*ledger.Item, record uint64) []receipt.Claim {
	claims, uid := make([]receipt.Claim, len(items)), m.Definition().GetUid()
	for i, item := range items {
		claims[i] = m.ledger.Claim(item, record)
		claims[i].Subscription = uid
	}
	return claims
}

func policyOf(definition *stored.Subscription) ledger.Policy {
	return ledger.Policy{
		Lease: time.Duration(definition.GetLease()), MaxDeliveries: definition.GetMaxDeliveries(),
		Backoff: time.Duration(definition.GetBackoff()), MaxBackoff: time.Duration(definition.GetMaxBackoff()),
	}
}

func (m *machine) Propose(ctx context.Context, record uint64, requests []func(*machine)) []byte {
	m.ctx, m.now, m.record, m.unread, m.trouble = ctx, time.Now(), record, false, nil
	policy := policyOf(m.Definition())
	policy.StartedAt = m.startedAt
	m.ledger.Begin(record, m.now, policy)
	// Listening begins before the topic is looked at, so that no growth is missed.
	m.listening.Store(true)
	// This comes first, so that no request finds in flight what was meant for a receiver that has left.
	m.undo(m.unclaimed)
	// Requests go before timers, so that a settlement that arrives late beats its lease.
	for _, request := range requests {
		request(m)
	}
	m.runTimers()
	if demand := m.receivers.wanted(); demand > 0 && !m.ledger.Head().Paused {
		m.readForReceivers(demand)
		m.serve(m.receivers.first(m.ledger.Ready()), policy.Lease)
	} else if m.now.Sub(m.readAt) >= idleInterval {
		m.readAhead()
	}
	return m.ledger.Change()
}

func (m *machine) runTimers() {
	m.ledger.RunTimers()
	source := m.options.Topic
	if m.ledger.NextScheduled() == 0 || !source.Loaded() {
		return
	}
	if m.ledger.Full() && m.now.Sub(m.sweptAt) >= sweepInterval {
		m.sweptTo, m.sweptAt = m.ledger.DropCancelled(m.sweptTo, m.cancelled), m.now
	}
	if !m.queueScheduled(source.End().Time) {
		return
	}
	if due := m.ledger.NextScheduled(); due != 0 && due <= m.now.UnixNano() {
		source.AdvanceTime(m.now)
	}
}

func (m *machine) heldUp() int { return m.ledger.Count(ledger.Queued) - m.ledger.Ready() }

// nextRead is when the topic may next be read for a receiver.
func (m *machine) nextRead() time.Time {
	if m.heldUp() < maxHeldUp {
		return m.now
	}
	return publish.Earliest(m.servedAt.Add(idleSearchAfter), m.searchedAt.Add(busySearchInterval))
}

func (m *machine) readForReceivers(demand int) {
	limit := maxHeldUp
	switch {
	case m.now.Sub(m.servedAt) >= idleSearchAfter && m.ledger.Ready() == 0:
		limit = ledger.MaxItems
	case m.now.Sub(m.searchedAt) >= busySearchInterval:
		limit, m.searchedAt = max(maxHeldUp, m.heldUp()+busySearchMessages), m.now
	}
	m.readTopic(func() bool { return m.ledger.Ready() < demand && m.heldUp() < limit && m.hasRoomAhead() })
	// A receiver that gets none of these must not conclude that there is nothing.
	m.unread = m.unread || !m.hasRoomAhead()
}

func (m *machine) hasRoomAhead() bool { return m.ledger.ReadyBytes() < maxReadyBytes }

func (m *machine) wantsReadAhead() bool {
	return m.ledger.Count(ledger.Queued) < idleReadAhead && m.hasRoomAhead()
}

func (m *machine) readAhead() { m.readTopic(m.wantsReadAhead) }

// serve shares what is ready among the receivers, longest waiting first.
func (m *machine) serve(waiting []*receiver, lease time.Duration) {
	for i, to := range waiting {
		if m.ledger.Ready() == 0 {
			return
		}
		credit, rest := to.credit, len(waiting)-i
		credit.Messages = min(credit.Messages, (m.ledger.Ready()+rest-1)/rest)
		if items := m.ledger.HandOut(credit); len(items) > 0 {
			m.grants, m.servedAt = append(m.grants, grant{to, items, m.claims(items, m.record), lease}), m.now
		}
	}
}

func (m *machine) Commit(record broker.Record) error {
	m.ledger.Commit()
	m.nextRecord.Store(record.Next)
	m.receivers.unread.Store(m.unread)
	m.unclaimed = nil
	for _, granted := range m.grants {
		if !m.receivers.end(granted.to, granted, nil) {
			m.unclaimed = append(m.unclaimed, granted.claims...)
		}
	}
	m.grants = nil
	m.reportTrouble()
	return nil
}

func (m *machine) reportTrouble() {
	if m.ledger.Full() && m.now.Sub(m.loggedFull) >= fullLogInterval {
		m.options.Logger.Warn("a subscription tracks as many messages as it can, and reads no more until some are settled or discarded",
			"active", m.ledger.Active(), "scheduled", m.ledger.Count(ledger.Scheduled), "dead_letters", m.ledger.Count(ledger.Dead))
		m.loggedFull = m.now
	}
	if m.trouble == nil {
		return
	}
	m.receivers.fail(m.trouble)
	if text := m.trouble.Error(); text != m.loggedText && m.ctx.Err() == nil {
		m.options.Logger.Warn("a subscription cannot read its topic", "error", text)
		m.loggedText = text
	}
}

func (m *machine) Abort() {
	m.ledger.Rollback()
	m.grants = nil
}

func (m *machine) Due() time.Time {
	if len(m.unclaimed) > 0 {
		return m.now
	}
	if m.trouble != nil || !m.options.Topic.Loaded() {
		return time.Now().Add(troublePause)
	}
	if m.unread {
		return m.now
	}
	end, due := m.options.Topic.End(), stored.Time(m.ledger.NextTimer())
	hungry := m.receivers.wanted() > 0 && !m.ledger.Head().Paused
	behind := max(m.ledger.Head().Cursor, 1) < end.Sequence && !m.ledger.Full()
	switch {
	case hungry && m.ledger.Ready() > 0:
		return m.now
	case hungry && behind:
		due = publish.Earliest(due, m.nextRead())
	case behind && m.wantsReadAhead():
		due = publish.Earliest(due, m.readAt.Add(idleInterval))
	}
	scheduled := m.ledger.NextScheduled()
	if scheduled != 0 && m.ledger.Full() {
		due = publish.Earliest(due, m.sweptAt.Add(sweepInterval))
	}
	switch {
	case scheduled == 0:
		if behind && !hungry {
			// More in the topic would change nothing. A receiver that comes wakes the replica itself.
			m.listening.Store(false)
		}
	case scheduled <= end.Time:
		return m.now
	case scheduled <= m.now.UnixNano():
		// The topic has been asked to advance, and its watch says when it has. This is in case it fails to.
		due = publish.Earliest(due, m.now.Add(troublePause))
	default:
		due = publish.Earliest(due, stored.Time(scheduled).Truncate(scheduleGrain).Add(scheduleGrain))
	}
	return due
}

func (m *machine) Snapshot() []byte { return m.ledger.Snapshot() }
