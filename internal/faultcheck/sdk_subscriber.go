package faultcheck

import (
	"context"
	"sync"
	"time"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/faultcheck/check"
	"github.com/waybill/waybill/settlement"
)

// receiveBySDK runs a Subscriber for some seconds, so that faults also meet its start and its shutdown.
func receiveBySDK(ctx context.Context, w *worker) {
	ctx, cancel := context.WithTimeout(ctx, time.Second+w.upTo(10*time.Second))
	defer cancel()
	began := time.Now()
	var intents sync.Map // by receipt
	config := client.SubscriberConfig{OnError: func(error) {}, OnSettled: func(d *client.Delivery, result settlement.Result, _ error) {
		intent, _ := intents.LoadAndDelete(d.Receipt)
		event, _ := intent.(check.Settle)
		failure, _ := result.Failure()
		event.End, event.Completion, event.Code = instant(time.Now()), result.Completion(), failure.Code()
		note(w.recorder, &w.subscriptions[w.subscription].Settles, event)
	}}
	// Run's error repeats what OnSettled was told.
	_ = w.anyInstance().sdk.NewSubscriber(w.subscription, config).Run(ctx, func(ctx context.Context, d *client.Delivery) (err error) {
		w.delivered(w.subscription, began, time.Now(), d)
		action := settlement.Ack
		switch roll := digest(d.Receipt) % 500; {
		case isPoison(d.ID), roll < 8:
			action, err = settlement.Release, client.RetryAfter(0)
		case roll == 8:
			action, err = settlement.DeadLetter, client.DeadLetter("chosen at random")
		case roll == 9:
			// Only an extension gets this one through.
			sleep(ctx, 2*lease)
		}
		intents.Store(d.Receipt, check.Settle{Sequence: d.Sequence, Receipt: digest(d.Receipt), Span: spanFrom(time.Now()), Action: action})
		return err
	})
}
