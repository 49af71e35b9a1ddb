package demo

import (
	"context"
	"iter"
	"time"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

// kept is how many unresolved publishes, dead letters and parked deliveries are left for the visitor. None of
// them is ever trimmed, so the older ones are cleared to bound the disk.
const kept = 10

func (s *Shop) tidy(ctx context.Context) {
	every(ctx, time.Minute, func(int) {
		for _, attempt := range surplus(s.client.ListUnresolved(ctx, "")) {
			_, _ = s.client.Resolve(ctx, attempt.Topic, attempt.Result.MessageID(), attempt.Result.UnresolvedSince())
		}
		for _, subscription := range []string{billing, analytics, carrierSub} {
			for _, letter := range surplus(s.client.ListDeadLetters(ctx, subscription)) {
				_, _ = s.client.DiscardDeadLetters(ctx, subscription, client.Selection{IDs: []string{letter.GetStored().GetMessage().GetId()}}, nil)
			}
		}
		for _, delivery := range surplus(s.client.ListPushDeliveries(ctx, client.PushQuery{State: waybillv1.PushState_PUSH_STATE_PARKED})) {
			_, _ = s.client.ResolvePushDelivery(ctx, delivery, waybillv1.PushAction_PUSH_ACTION_MARK_DELIVERED)
		}
	})
}

// surplus is all but the last kept items of a list, as far as it can be read.
func surplus[Item any](list iter.Seq2[Item, error]) (items []Item) {
	for item, err := range list {
		if err == nil {
			items = append(items, item)
		}
	}
	return items[:max(0, len(items)-kept)]
}
