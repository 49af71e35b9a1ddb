package ledger_test

import (
	"slices"

	"github.com/waybill/waybill/internal/ledger"
	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

// model is a second ledger that forgets nothing, has no index, and looks at every message to decide
// anything. Its time is in ticks, and any backoff is over by the next one.
type model struct {
	messages            []message
	queue               []uint64
	cursor, yielded     uint64
	seeks               uint64
	paused              bool
	now, lease, backoff int64
	maxDeliveries       uint32
}

type message struct {
	sequence, key uint64
	// state is 0 if the message is not tracked.
	state         ledger.State
	cause         ledger.Cause
	due, expireAt int64
	deliveries    uint32
	shelved, open bool
	// handOuts has what each holder did, or 0.
	handOuts []settlement.Action
}

func (m model) clone() model {
	m.messages, m.queue = slices.Clone(m.messages), slices.Clone(m.queue)
	for i := range m.messages {
		m.messages[i].handOuts = slices.Clone(m.messages[i].handOuts)
	}
	return m
}

func (m *model) at(sequence uint64) *message { return &m.messages[sequence] }

func (x *message) active() bool {
	return x.state == ledger.Queued || x.state == ledger.Leased || x.state == ledger.Retrying
}

func (m *model) expired(x *message) bool { return x.expireAt != 0 && x.expireAt <= m.now }

func (m *model) leave(x *message, state ledger.State, cause ledger.Cause) {
	x.state, x.cause, x.open, x.due = state, cause, false, m.now
	m.queue = slices.DeleteFunc(m.queue, func(sequence uint64) bool { return sequence == x.sequence })
}

func (m *model) join(x *message) {
	switch {
	case x.cause != 0:
		m.leave(x, ledger.Dead, x.cause)
	case m.expired(x):
		m.leave(x, ledger.Dead, ledger.Expired)
	default:
		x.state, m.queue = ledger.Queued, append(m.queue, x.sequence)
	}
}

func (m *model) admit(x message) {
	m.messages[x.sequence], m.cursor = x, x.sequence+1
	if x.state != ledger.Scheduled {
		m.join(m.at(x.sequence))
	}
}

func (m *model) retry(x *message, at int64) {
	switch x.state, x.due = ledger.Retrying, at; {
	case x.deliveries >= m.maxDeliveries:
		m.leave(x, ledger.Dead, ledger.Exhausted)
	case at <= m.now:
		x.state = ledger.Queued
	}
}

func (m *model) runTimers() {
	for _, sequence := range slices.Clone(m.queue) {
		x := m.at(sequence)
		if x.state == ledger.Leased && x.due <= m.now {
			m.retry(x, x.due+m.backoff)
		}
		if x.state == ledger.Retrying && x.due <= m.now {
			x.state = ledger.Queued
		}
		if x.active() && x.state != ledger.Leased && m.expired(x) {
			m.leave(x, ledger.Dead, ledger.Expired)
		}
	}
}

func (m *model) queueScheduled(cancelled func(sequence uint64) bool) {
	for due := range m.now + 1 {
		for i := range m.messages {
			switch x := &m.messages[i]; {
			case x.state != ledger.Scheduled || x.due != due:
			case cancelled(x.sequence):
				m.leave(x, 0, 0)
			default:
				m.join(x)
			}
		}
	}
}

func (m *model) ready() (ready []uint64) {
	taken := map[uint64]bool{}
	for _, sequence := range m.queue {
		x := m.at(sequence)
		if x.state == ledger.Queued && !taken[x.key] {
			ready = append(ready, sequence)
		}
		taken[x.key] = x.key != 0
	}
	return ready
}

func (m *model) handOut(count int) (leased []uint64) {
	for !m.paused && len(leased) < count && len(m.ready()) > 0 {
		switch x := m.at(m.ready()[0]); {
		case m.expired(x):
			m.leave(x, ledger.Dead, ledger.Expired)
		case x.deliveries >= m.maxDeliveries:
			m.leave(x, ledger.Dead, ledger.Exhausted)
		default:
			x.state, x.due, x.open, x.handOuts = ledger.Leased, m.now+m.lease, true, append(x.handOuts, 0)
			x.deliveries++
			leased = append(leased, x.sequence)
		}
	}
	return leased
}

// holder is one hand-out of a message, counted from 1.
type holder struct {
	seeks, sequence uint64
	handOut         int
}

// standing returns the message if the holder can still act on it, or else the code of the refusal.
func (m *model) standing(h holder) (*message, publish.Code) {
	switch x := m.at(h.sequence); {
	case h.seeks != m.seeks:
		return nil, publish.CodeReceiptStale
	case x.handOuts[h.handOut-1] != 0:
		return nil, publish.CodeAlreadySettled
	case x.open && h.handOut == len(x.handOuts):
		return x, ""
	}
	return nil, publish.CodeReceiptStale
}

func (m *model) settle(h holder, request *settlement.Request) publish.Code {
	x, code := m.standing(h)
	if code == publish.CodeAlreadySettled && m.at(h.sequence).handOuts[h.handOut-1] == request.Action {
		return ""
	}
	if x == nil {
		return code
	}
	x.handOuts[h.handOut-1], x.open = request.Action, false
	switch request.Action {
	case settlement.Ack:
		m.leave(x, 0, 0)
	case settlement.DeadLetter:
		m.leave(x, ledger.Dead, ledger.ByReceiver)
	case settlement.Release:
		wait := m.backoff
		if request.Unprocessed {
			wait, x.deliveries = 0, x.deliveries-1
		}
		if request.Delay != nil {
			wait = int64(*request.Delay / tick)
		}
		m.retry(x, m.now+wait)
	}
	return ""
}

func (m *model) extend(h holder, ticks int64) publish.Code {
	x, code := m.standing(h)
	if x != nil && (x.state != ledger.Leased || x.due < m.now+ticks) {
		x.state, x.due = ledger.Leased, m.now+ticks
	}
	return code
}

func (m *model) seek(requested uint64) uint64 {
	target := max(min(requested, m.cursor), 1, m.yielded)
	for i := range m.messages {
		switch x := &m.messages[i]; {
		case x.sequence >= target || x.active() && x.sequence < requested:
			m.leave(x, 0, 0)
		case x.active():
			x.state, x.deliveries, x.open = ledger.Queued, 0, false
		}
	}
	m.cursor, m.seeks = min(m.cursor, target), m.seeks+1
	return target
}

func (m *model) yield(before uint64) uint64 {
	before = min(before, m.cursor)
	for _, x := range m.messages {
		if x.state != 0 && !x.shelved {
			before = min(before, x.sequence)
		}
	}
	m.yielded = max(m.yielded, before)
	return m.yielded
}
