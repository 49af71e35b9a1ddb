package load

import (
	"context"
	"fmt"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

// Waybill is the Store of a Waybill instance. Topics have the default settings.
type Waybill struct{ Client *client.Client }

// CreateTopic implements Store.
func (w Waybill) CreateTopic(ctx context.Context, topic string) error {
	_, err := w.Client.CreateTopic(ctx, &client.Topic{Name: topic})
	return err
}

// DeleteTopic implements Store.
func (w Waybill) DeleteTopic(ctx context.Context, topic string) error {
	return w.Client.DeleteTopic(ctx, topic, true)
}

// Held is how many messages the topic holds.
func (w Waybill) Held(ctx context.Context, topic string) (int, error) {
	found, err := w.Client.GetTopic(ctx, topic)
	return int(found.GetState().GetMessages()), err
}

// CheckHeld implements Store.
func (w Waybill) CheckHeld(ctx context.Context, topic string, count int) error {
	held, err := w.Held(ctx, topic)
	if err != nil {
		return err
	}
	return checkHeld(topic, held, count)
}

// Fill implements Store.
func (w Waybill) Fill(ctx context.Context, topic string, source Source, first, count int) error {
	return NewStubs(w.Client.Conn()).Stream(ctx, topic, source, Until(first, count))
}

// Subscribe implements Store.
func (w Waybill) Subscribe(ctx context.Context, subscription *waybillv1.Subscription) error {
	_, err := w.Client.CreateSubscription(ctx, subscription)
	return err
}

// Unsubscribe implements Store.
func (w Waybill) Unsubscribe(ctx context.Context, subscription *waybillv1.Subscription) error {
	return w.Client.DeleteSubscription(ctx, subscription.GetName(), true)
}

func checkHeld(topic string, held, wanted int) error {
	if held != wanted {
		return fmt.Errorf("the topic %s holds %d messages, and %d were confirmed", topic, held, wanted)
	}
	return nil
}

// Nowhere is the Store of the echo server, which keeps nothing.
type Nowhere struct{}

// CreateTopic implements Store.
func (Nowhere) CreateTopic(context.Context, string) error { return nil }

// DeleteTopic implements Store.
func (Nowhere) DeleteTopic(context.Context, string) error { return nil }

// CheckHeld implements Store.
func (Nowhere) CheckHeld(context.Context, string, int) error { return nil }

// Fill implements Store.
func (Nowhere) Fill(context.Context, string, Source, int, int) error { return nil }

// Subscribe implements Store.
func (Nowhere) Subscribe(context.Context, *waybillv1.Subscription) error { return nil }

// Unsubscribe implements Store.
func (Nowhere) Unsubscribe(context.Context, *waybillv1.Subscription) error { return nil }
