package demo

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/settlement"
)

var (
	items   = []string{"lamp", "desk", "rug", "chair", "shelf"}
	regions = []string{"eu", "eu", "us"}
)

func (s *Shop) newOrder() client.Message {
	number := s.lastOrder.Add(1)
	return client.Message{
		ID: fmt.Sprint("order-", number), ContentType: "application/json",
		Data:       fmt.Appendf(nil, `{"order":%d,"item":%q,"cents":%d}`, number, items[rand.N(len(items))], 500+rand.N(20_000)),
		Attributes: map[string]string{"region": regions[rand.N(len(regions))]},
	}
}

// sell publishes in waves, and now and then reuses an id, which is refused.
func (s *Shop) sell(ctx context.Context) {
	every(ctx, 200*time.Millisecond, func(round int) {
		batch := make([]client.Message, 4+int(3*math.Sin(float64(round)/60))+rand.N(3))
		for i := range batch {
			batch[i] = s.newOrder()
		}
		if round%150 == 10 {
			batch = append(batch, client.Message{ID: batch[0].ID, Data: []byte("another order under the same id")})
		}
		// An order in doubt is left to loseWrites, which makes just a few.
		if s.brokerUp.TryRLock() {
			defer s.brokerUp.RUnlock()
			_, _ = s.client.PublishBatch(ctx, orders, batch)
		}
	})
}

func (s *Shop) ship(ctx context.Context) {
	every(ctx, time.Second, func(round int) {
		_, _ = s.client.Publish(ctx, shipments, client.Message{
			ID: fmt.Sprint("shipment-", 5001+round), ContentType: "application/json",
			Data: fmt.Appendf(nil, `{"shipment":%d,"order":%d}`, 5001+round, s.lastOrder.Load()),
		})
	})
}

// bill gives up on some orders at once, and fails on others until they have used up their deliveries.
func (s *Shop) bill(ctx context.Context) {
	subscriber := s.client.NewSubscriber(billing, client.SubscriberConfig{OnError: func(error) {}})
	every(ctx, time.Second, func(int) {
		_ = subscriber.Run(ctx, func(_ context.Context, delivery *client.Delivery) error {
			switch delivery.Sequence % 400 {
			case 7, 19:
				return client.DeadLetter("the card was declined")
			case 31:
				return errors.New("the tax service timed out")
			}
			return nil
		})
	})
}

// analyse rests for a third of the time, so that a backlog builds and drains.
func (s *Shop) analyse(ctx context.Context) {
	every(ctx, 500*time.Millisecond, func(round int) {
		if round%120 >= 80 {
			return
		}
		deliveries, _ := s.client.Receive(ctx, analytics, 20, 0)
		acks := make([]settlement.Request, len(deliveries))
		for i, delivery := range deliveries {
			acks[i] = settlement.Request{Receipt: delivery.Receipt, Action: settlement.Ack}
		}
		if len(acks) > 0 {
			_, _ = s.client.Settle(ctx, acks...)
		}
	})
}
