package service

import (
	"context"
	"time"

	"github.com/waybill/waybill/internal/subscription"
)

// Receive leases messages, waiting for a first one for up to wait, and less if the caller's deadline demands.
func (s *Service) Receive(ctx context.Context, from *subscription.Subscription, want subscription.Want, wait time.Duration) ([]subscription.Delivery, error) {
	if deadline, set := ctx.Deadline(); set {
		remaining := time.Until(deadline)
		wait = min(wait, remaining-2*reserve(remaining))
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, remaining-reserve(remaining)/2)
		defer cancel()
	}
	want.Until = time.Now().Add(wait)
	deliveries, err := from.Receive(ctx, want)
	if observer := s.options.Observer; observer != nil && len(deliveries) > 0 {
		observer.Delivered(from.Definition().GetName(), len(deliveries))
	}
	return deliveries, err
}
