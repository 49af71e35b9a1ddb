package waybilltest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/client/waybilltest"
	"github.com/waybill/waybill/publish"
)

func Example() {
	ctx := context.Background()
	server, err := waybilltest.New(ctx, "orders") // In a test: waybilltest.Start(t, "orders").
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	for _, outcome := range []waybilltest.Outcome{waybilltest.AmbiguousStored, waybilltest.AmbiguousNotStored} {
		server.Force(outcome)
		result, err := server.Client().Publish(ctx, "orders", client.Message{Data: []byte("one lamp")})
		if errors.Is(err, client.ErrAmbiguous) {
			finding, _ := server.Client().Resolve(ctx, "orders", result.MessageID(), result.UnresolvedSince())
			fmt.Println(result.Completion(), "then", finding.Holding())
		}
	}
	// Output:
	// AMBIGUOUS then HELD
	// AMBIGUOUS then WITHDRAWN
}

func TestEveryOutcomeIsRealOnEveryWayToPublish(t *testing.T) {
	server := waybilltest.Start(t, "orders", "billing")
	c, ctx := server.Client(), t.Context()
	ways := map[string]func() []publish.Result{
		"one": func() []publish.Result {
			result, _ := c.Publish(ctx, "orders", client.Message{})
			return []publish.Result{result}
		},
		"batch": func() []publish.Result {
			results, _ := c.PublishBatch(ctx, "orders", make([]client.Message, 3))
			return results
		},
		"atomic": func() []publish.Result {
			results, _ := c.PublishAtomic(ctx, "orders", make([]client.Message, 3))
			return results
		},
		"publisher": func() (results []publish.Result) {
			publisher := c.NewPublisher("orders", client.PublisherConfig{})
			defer publisher.Close(ctx)
			for _, pending := range []*client.Pending{publisher.Publish(ctx, client.Message{}), publisher.Publish(ctx, client.Message{})} {
				result, _ := pending.Wait(ctx)
				results = append(results, result)
			}
			return results
		},
	}
	stored := 0
	for _, want := range []struct {
		outcome    waybilltest.Outcome
		completion publish.Completion
		holding    publish.Holding
	}{
		{waybilltest.Rejected, publish.Rejected, publish.NotStoredYet},
		{waybilltest.AmbiguousStored, publish.Ambiguous, publish.Held},
		{waybilltest.AmbiguousNotStored, publish.Ambiguous, publish.NotStoredYet},
		{waybilltest.Confirmed, publish.Confirmed, publish.Held},
	} {
		server.Force(want.outcome)
		for way, send := range ways {
			for _, result := range send() {
				finding, _, err := c.Lookup(ctx, "orders", result.MessageID(), result.UnresolvedSince())
				if err != nil || result.Completion() != want.completion || finding.Holding() != want.holding {
					t.Errorf("outcome %d, %s: %v and %v (%v)", want.outcome, way, result.Completion(), finding.Holding(), err)
				}
				if want.holding == publish.Held {
					stored++
				}
			}
		}
	}
	subscription, err := c.GetSubscription(ctx, "billing")
	if backlog := subscription.GetState().GetBacklog(); err != nil || backlog != uint64(stored) {
		t.Errorf("backlog %d, want %d (%v)", backlog, stored, err)
	}
}
