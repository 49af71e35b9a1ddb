package dispatch

import (
	"context"
	"slices"
	"time"

	"github.com/waybill/waybill/internal/ledger"
	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/push/book"
	"github.com/waybill/waybill/internal/push/policy"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/internal/topic"
	"github.com/waybill/waybill/publish"
)

// Delivery is a delivery with what its subscription knows of it. It must not be changed.
type Delivery struct {
	*book.Delivery
	Subscription, Topic string
	// Target is the provider in use, and ReceiverKey what that is given to tell repeats by.
	Target, ReceiverKey string
}

func (s *source) describe(deliveries []*book.Delivery) []Delivery {
	described, definition := make([]Delivery, len(deliveries)), s.sub.Definition()
	for i, d := range deliveries {
		described[i] = Delivery{d, s.name, definition.GetTopic(), definition.GetPushProvider() + d.Provider(), s.key(d)}
	}
	return described
}

// Query picks deliveries. A zero field picks any.
type Query struct {
	Subscription, Topic, MessageID, Recipient string
	State                                     book.State
	// Include says which subscriptions the caller may see.
	Include func(subscription string) bool
}

func (q *Query) matches(d *book.Delivery) bool {
	return (q.State == 0 || d.State == q.State) && (q.Recipient == "" || d.Recipient == q.Recipient)
}

// Cursor is a place in the list of all deliveries.
type Cursor struct {
	Subscription string
	Key          book.Key
}

// Cursor is the place of the delivery.
func (d Delivery) Cursor() Cursor { return Cursor{d.Subscription, d.Key} }

// List returns up to limit deliveries from a place on.
func (d *Dispatcher) List(ctx context.Context, q Query, from Cursor, limit int) (found []Delivery, err error) {
	if q.Subscription != "" {
		_, err = d.source(ctx, q.Subscription)
	} else if q.Topic != "" {
		_, err = d.service.Topic(ctx, q.Topic)
	}
	if err != nil {
		return nil, err
	}
	for _, s := range d.allSources() {
		wanted := (q.Subscription == "" || s.name == q.Subscription) && (q.Topic == "" || s.sub.Definition().GetTopic() == q.Topic)
		if !wanted || s.name < from.Subscription || !q.Include(s.name) || len(found) == limit {
			continue
		}
		if s.name != from.Subscription {
			from.Key = book.Key{}
		}
		page, err := s.list(ctx, &q, from.Key, limit-len(found))
		if err != nil {
			return nil, err
		}
		found = append(found, s.describe(page)...)
	}
	return found, nil
}

func (s *source) list(ctx context.Context, q *Query, from book.Key, limit int) (found []*book.Delivery, err error) {
	if q.MessageID != "" {
		found, _, err = s.withID(ctx, q.MessageID)
		found = slices.DeleteFunc(found, func(d *book.Delivery) bool { return !q.matches(d) || d.Compare(from) < 0 })
		return found[:min(limit, len(found))], err
	}
	var gathered []*book.Delivery
	if err := s.do(ctx, func(r *round) error { gathered = r.gather(q, from, limit); return nil }); err != nil {
		return nil, err
	}
	slices.SortFunc(gathered, func(a, b *book.Delivery) int { return a.Compare(b.Key) })
	return gathered[:min(limit, len(gathered))], nil
}

// gather returns the first matches in each state.
func (r *round) gather(q *Query, from book.Key, limit int) (found []*book.Delivery) {
	for state := book.Waiting; state <= book.Dropped; state++ {
		if q.State != 0 && q.State != state {
			continue
		}
		enough := len(found) + limit
		for d := range r.book.InState(state, from) {
			if q.matches(d) {
				if found = append(found, d); len(found) == enough {
					break
				}
			}
		}
	}
	return found
}

// withID returns a message's deliveries, also if it is still in the backlog, and the revision that they are as of.
func (s *source) withID(ctx context.Context, id string) ([]*book.Delivery, uint64, error) {
	if err := publish.ValidateID(id); err != nil {
		return nil, 0, problem.InvalidArgument.Errorf("message_%v", err)
	}
	// The backlog is looked at first, so that a message that leaves it meanwhile is found in the book.
	backlog, err := s.inBacklog(ctx, id)
	if err != nil {
		return nil, 0, err
	}
	var found []*book.Delivery
	var revision uint64
	if err := s.do(ctx, func(r *round) error {
		if found, revision = r.book.WithID(id), r.book.Head().Revision; len(backlog) > 0 && r.book.Get(backlog[0].Key) == nil {
			found = append(found, backlog...)
		}
		return nil
	}); err != nil {
		return nil, 0, err
	}
	return found, revision, nil
}

// inBacklog makes up the deliveries that a message would have, if the subscription is not done with it.
func (s *source) inBacklog(ctx context.Context, id string) ([]*book.Delivery, error) {
	cell := s.sub.Topic().Look(ctx, id, time.Time{}).Cell
	if cell.Unread.Valid() {
		return nil, problem.BrokerUnavailable.Errorf("%s", cell.Unread.Text())
	}
	item, err := s.sub.Find(ctx, topic.HashID(id), cell.Position.Sequence)
	if err != nil || item == nil || item.State == ledger.Leased || item.State == ledger.Suspended {
		return nil, err
	}
	deliveries := []book.Delivery{{Key: book.Key{Sequence: item.Sequence}, MessageID: id}}
	if s.notifications && item.State != ledger.Dead && !item.Shelved {
		entry, _, err := s.sub.Topic().Read(ctx, item.Sequence)
		if err != nil {
			return nil, err
		}
		if n, err := decodeNotification(entry.Data); err == nil {
			deliveries = deliveriesOf(n, id, item.Sequence)
		}
	}
	made := make([]*book.Delivery, len(deliveries))
	for i := range deliveries {
		d := &deliveries[i]
		made[i], d.State, d.Reason, d.Due = d, book.Waiting, policy.ReasonFirst, item.QueuedAt
		if item.State == ledger.Dead {
			d.State, d.Reason, d.Due = book.Failed, policy.ReasonRefused, 0
		}
		if item.Cause == ledger.Expired {
			d.Reason = policy.ReasonExpired
		}
	}
	return made, nil
}

// InvalidContacts returns up to limit entries of one provider or of all, from a revision on.
func (d *Dispatcher) InvalidContacts(ctx context.Context, provider string, from uint64, limit int) ([]*stored.InvalidContact, error) {
	var found []*stored.InvalidContact
	if err := d.withNotifications(ctx, func(r *round) error {
		found = nil
		for entry := range r.book.InvalidContacts(from) {
			if provider == "" || entry.GetProvider() == provider {
				if found = append(found, entry); len(found) == limit {
					break
				}
			}
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return found, nil
}
