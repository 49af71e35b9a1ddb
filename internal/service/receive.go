package service

import (
	"context"
	"time"

	"github.com/waybill/waybill/internal/subscription"
)

// Receive leases messages, waiting for a first one for up to wait, and less if the caller's deadline demands.
func (s *Service) Receive(ctx context.Context, from *subscription.Subscription, messages int, dataBytes int64, wait time.Duration) ([]subscription.Delivery, error) {
	if deadline, set := ctx.Deadline(); set {
		remaining := time.Until(deadline)
		wait = min(wait, remaining-2*reserve(remaining))
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, remaining-reserve(remaining)/2)
		defer cancel()
	}
	deliveries, err := from.Receive(ctx, subscription.Want{Messages: messages, DataBytes: dataBytes, Until: time.Now().Add(wait)})
	if observer := s.options.Observer; observer != nil && len(deliveries) > 0 {
		observer.Delivered(from.Definition().GetName(), len(deliveries))
	}
	return deliveries, err
}
