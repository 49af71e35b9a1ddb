package subscription

import (
	"context"
	"slices"
	"time"

	"github.com/waybill/waybill/internal/idindex"
	"github.com/waybill/waybill/internal/ledger"
	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/internal/topic"
)

// maxCatchUpRounds bounds how long a question waits for a long run of filtered or scheduled messages to be read.
const maxCatchUpRounds = 16

// inspect is operate, after the subscription has read ahead and run its timers.
func (s *Subscription) inspect(ctx context.Context, look func(*machine)) error {
	for rounds, again := 1, true; again; rounds++ {
		if err := s.operate(ctx, func(m *machine) {
			m.readAhead()
			m.runTimers()
			if again = m.unread && rounds < maxCatchUpRounds; !again {
				look(m)
			}
		}); err != nil {
			return err
		}
	}
	return nil
}

// State is a summary of a subscription.
type State struct {
	Backlog, InFlight, Scheduled, DeadLetters uint64
	OldestUnsettledAge                        time.Duration
	Paused                                    bool
	// Parked and DisabledAt are set by a rider.
	Parked     uint64
	DisabledAt time.Time
}

// State counts the subscription's messages.
func (s *Subscription) State(ctx context.Context) (State, error) {
	var state State
	var unknown error
	if err := s.inspect(ctx, func(m *machine) { state, unknown = m.state() }); err != nil {
		return State{}, err
	}
	return state, unknown
}

func (m *machine) state() (State, error) {
	l, head, source := m.ledger, m.ledger.Head(), m.options.Topic
	state := State{
		Backlog:  uint64(l.Active()),
		InFlight: uint64(l.Count(ledger.Leased)), Scheduled: uint64(l.Count(ledger.Scheduled)), DeadLetters: uint64(l.Count(ledger.Dead)),
		Paused: head.Paused,
	}
	oldest := l.OldestActive()
	end := source.End()
	if !source.Loaded() {
		return State{}, problem.BrokerUnavailable.Errorf("the subscription's topic is being loaded")
	}
	if from := max(head.Cursor, head.SkipBefore, source.Definition().GetStart().GetSequence()); from < end.Sequence {
		unread, err := source.CellAt(from)
		if err != nil {
			return State{}, err
		}
		state.Backlog += end.Messages - unread.MessagesBefore
		if oldest == 0 || unread.StoredAt < oldest {
			oldest = unread.StoredAt
		}
	}
	if oldest != 0 {
		state.OldestUnsettledAge = max(0, m.now.Sub(stored.Time(oldest)))
	}
	if m.rider != nil {
		m.rider.Describe(&state)
	}
	return state, nil
}

// Listed is a message with where it stands. Item must not be changed.
type Listed struct {
	topic.Stored
	Item *ledger.Item
}

// Page is part of a list in topic order.
type Page struct {
	Messages []Listed
	// Next is the sequence at which the next page begins, or 0 after the last.
	Next uint64
	// Total is the length of the whole list, where that is known.
	Total uint64
}

// load reads up to limit of the items into a page, as far as one response can hold them.
func (s *Subscription) load(ctx context.Context, items []*ledger.Item, limit int) (Page, error) {
	var page Page
	load, room := loader{options: &s.options}, MaxResponseBytes
	for _, item := range items {
		if len(page.Messages) == limit || room <= 0 {
			page.Next = item.Sequence
			break
		}
		entry, err := load.entry(ctx, item)
		if err != nil {
			return Page{}, err
		}
		page.Messages = append(page.Messages, Listed{entry.Stored(), item})
		room -= entry.Size() + len(item.Reason) + 512
	}
	return page, nil
}

// Peek lists unsettled messages from a sequence on, without leasing them.
func (s *Subscription) Peek(ctx context.Context, from uint64, limit int) (Page, error) {
	var items []*ledger.Item
	var head ledger.Head
	if err := s.inspect(ctx, func(m *machine) {
		head = m.ledger.Head()
		items = m.ledger.SelectFrom(from, limit+1, func(item *ledger.Item) bool { return item.State != ledger.Dead })
	}); err != nil {
		return Page{}, err
	}
	end := s.options.Topic.End()
	reached := max(from, head.Cursor, s.options.Topic.Definition().GetStart().GetSequence())
	if len(items) <= limit {
		var err error
		reached, err = s.scanTopic(ctx, reached, end.Sequence, func(entry *topic.Entry, record uint64) (bool, error) {
			item, wanted, err := s.appraise(entry, record, head, end.Time)
			if wanted {
				items = append(items, &item)
			}
			return len(items) <= limit, err
		})
		if err != nil {
			return Page{}, err
		}
	}
	page, err := s.load(ctx, items, limit)
	if page.Next == 0 && reached < end.Sequence {
		page.Next = reached
	}
	page.Messages = slices.DeleteFunc(page.Messages, func(listed Listed) bool { return s.cancelled(listed.Item) })
	return page, err
}

// cancelled says that a scheduled item has a cancellation which the subscription has yet to read.
func (s *Subscription) cancelled(item *ledger.Item) bool {
	if item == nil || item.State != ledger.Scheduled {
		return false
	}
	// An error says that none is known so far.
	found, _ := s.options.Topic.Cancelled(item.IDHash, item.Sequence, item.Due)
	return found
}

// Find returns where a message stands: as an item, or nil if the subscription is done with it or never
// had it. The sequence is the one that the topic has for the id, or 0 if it has none.
func (s *Subscription) Find(ctx context.Context, id idindex.Hash, sequence uint64) (*ledger.Item, error) {
	found, err := s.find(ctx, id, sequence)
	if err != nil || s.cancelled(found) {
		return nil, err
	}
	return found, nil
}

func (s *Subscription) find(ctx context.Context, id idindex.Hash, sequence uint64) (*ledger.Item, error) {
	var found *ledger.Item
	var head ledger.Head
	if err := s.inspect(ctx, func(m *machine) {
		head, found = m.ledger.Head(), m.ledger.Item(sequence)
		if parked := m.ledger.WithID(id); sequence == 0 && len(parked) > 0 {
			found = parked[len(parked)-1]
		}
	}); err != nil {
		return nil, err
	}
	if found != nil || sequence == 0 || sequence < head.Cursor {
		return found, nil
	}
	_, err := s.scanTopic(ctx, sequence, sequence+1, func(entry *topic.Entry, record uint64) (bool, error) {
		item, wanted, err := s.appraise(entry, record, head, s.options.Topic.End().Time)
		if wanted {
			found = &item
		}
		return false, err
	})
	return found, err
}
