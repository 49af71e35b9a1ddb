package dispatch

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/push/book"
	"github.com/waybill/waybill/internal/push/policy"
	"github.com/waybill/waybill/publish"
)

// Resolution is an operator's decision about one delivery.
type Resolution struct {
	Subscription, MessageID, Recipient string
	// Action is one of the operator's three kinds.
	Action   policy.Kind
	Operator string
	// Revision, unless it is 0, is the one that the delivery must have.
	Revision uint64
}

// Resolve records the decision, and returns the delivery as it then stands.
func (d *Dispatcher) Resolve(ctx context.Context, resolution Resolution) (Delivery, error) {
	s, err := d.source(ctx, resolution.Subscription)
	if err != nil {
		return Delivery{}, err
	}
	nonce := rand.Uint64() | 1
	var resolved *book.Delivery
	if err := s.do(ctx, func(r *round) (err error) {
		resolved, err = r.resolve(&resolution, nonce)
		return err
	}); err != nil {
		return Delivery{}, err
	}
	return s.describe([]*book.Delivery{resolved})[0], nil
}

func (r *round) resolve(resolution *Resolution, nonce uint64) (*book.Delivery, error) {
	candidates := r.book.WithID(resolution.MessageID)
	if resolution.Recipient != "" {
		candidates = slices.DeleteFunc(candidates, func(d *book.Delivery) bool { return d.Recipient != resolution.Recipient })
	} else if slices.ContainsFunc(candidates, func(d *book.Delivery) bool { return d.Index > 0 }) {
		return nil, problem.InvalidArgument.Errorf("recipient is required, because the notification has several")
	}
	if len(candidates) == 0 {
		return nil, r.notFound()
	}
	found := candidates[len(candidates)-1]
	for _, d := range candidates {
		if slices.ContainsFunc(d.Events(), func(e book.Event) bool { return e.Nonce == nonce }) {
			// This very request was stored without an answer.
			return d, nil
		}
		if d.Revision == resolution.Revision {
			found = d
		}
	}
	if err := r.checkResolution(found, resolution); err != nil {
		return nil, err
	}
	d := *found
	event := &book.Event{Event: policy.Event{Kind: resolution.Action, At: r.Now, Operator: publish.Clip(resolution.Operator, publish.MaxIDBytes)}, Nonce: nonce}
	if resolution.Action == policy.KindResend {
		r.addResend(&d, event)
	} else {
		d.Add(event)
	}
	return r.update(d), nil
}

func (r *round) checkResolution(d *book.Delivery, resolution *Resolution) error {
	resends := resolution.Action == policy.KindResend
	switch {
	case resolution.Revision != 0 && d.Revision != resolution.Revision:
		return problem.WrongState.Errorf("the delivery has changed since that revision, and is now %s", d.State)
	case d.State != book.Parked && d.State != book.Reconciling && (d.State != book.Failed || !resends):
		return problem.WrongState.Errorf("the delivery is %s; only a parked or reconciling one can be marked, and those or a failed one resent", d.State)
	case resends && d.HistoryFull():
		return problem.LimitReached.Errorf("the delivery's history has reached its limit; send the message again under a new id")
	}
	if err := r.Reclaim(d.Sequence); err != nil {
		return err
	}
	if resends && r.Ledger.Item(d.Sequence) == nil {
		return problem.TooLate.Errorf("the notification is no longer kept, so it cannot be resent")
	}
	return nil
}

// ClearInvalid lets a contact point be used again, and reports whether it was on record.
func (d *Dispatcher) ClearInvalid(ctx context.Context, hash book.ContactHash) (bool, error) {
	cleared := false
	if err := d.withNotifications(ctx, func(r *round) error {
		cleared = r.book.ClearInvalid(hash) || cleared
		return nil
	}); err != nil {
		return false, err
	}
	return cleared, nil
}

// withNotifications does nothing where there have never been any.
func (d *Dispatcher) withNotifications(ctx context.Context, request func(*round) error) error {
	s, err := d.source(ctx, catalog.Notifications)
	if problem.SubscriptionNotFound.Is(err) {
		return nil
	}
	if err != nil {
		return err
	}
	return s.do(ctx, request)
}
