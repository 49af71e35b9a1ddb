package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/client/waybilltest"
	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

// startShop runs a Waybill with the topic "orders" and its subscription "billing".
func startShop() *waybilltest.Server {
	server, err := waybilltest.New(context.Background(), "orders", "billing")
	if err != nil {
		log.Fatal(err)
	}
	return server
}

func Example() {
	ctx, server := context.Background(), startShop()
	defer server.Close()

	c, err := client.New(server.Addr())
	if err != nil {
		fmt.Println(err)
		return
	}
	defer c.Close()

	for _, item := range []string{"a lamp", "a lamp", "a chair"} {
		result, err := c.Publish(ctx, "orders", client.Message{ID: "order-1", Data: []byte(item)})
		switch {
		case err == nil:
			position, _ := result.Position()
			fmt.Println("stored at", position.Sequence, "duplicate:", position.Duplicate)
		case errors.Is(err, client.ErrRejected):
			failure, _ := result.Failure()
			fmt.Println("not stored:", failure.Code())
		default:
			fmt.Println("in doubt since", result.UnresolvedSince())
		}
	}
	// Output:
	// stored at 1 duplicate: false
	// stored at 1 duplicate: true
	// not stored: ID_CONFLICT
}

func ExampleUnresolvedSince() {
	ctx, server := context.Background(), startShop()
	defer server.Close()
	c, order := server.Client(), client.Message{ID: "order-1", Data: []byte("a lamp")}

	server.Force(waybilltest.AmbiguousStored)
	first, _ := c.Publish(ctx, "orders", order)
	fmt.Println(first.Completion())

	// A refusal now says nothing about the first attempt, so the doubt stays.
	server.Force(waybilltest.Rejected)
	second, _ := c.Publish(ctx, "orders", order, client.UnresolvedSince(first.UnresolvedSince()))
	fmt.Println(second.Completion())

	server.Force(waybilltest.Confirmed)
	third, _ := c.Publish(ctx, "orders", order, client.UnresolvedSince(second.UnresolvedSince()))
	fmt.Println(third.Completion())
	// Output:
	// AMBIGUOUS
	// AMBIGUOUS
	// CONFIRMED
}

func ExampleClient_Resolve() {
	ctx, server := context.Background(), startShop()
	defer server.Close()
	server.Force(waybilltest.AmbiguousNotStored)
	c := server.Client()

	result, err := c.Publish(ctx, "orders", client.Message{ID: "order-1", Data: []byte("a lamp")})
	if errors.Is(err, client.ErrAmbiguous) {
		switch finding, err := c.Resolve(ctx, "orders", result.MessageID(), result.UnresolvedSince()); {
		case err != nil:
			fmt.Println("still unknown: ask again later")
		case finding.Holding() == publish.Held:
			fmt.Println("the order is placed")
		default:
			fmt.Println("the order is not placed, and never will be")
		}
	}
	// Output: the order is not placed, and never will be
}

func ExampleClient_Receive() {
	ctx, server := context.Background(), startShop()
	defer server.Close()
	c := server.Client()
	if _, err := c.PublishAtomic(ctx, "orders", []client.Message{{ID: "debit"}, {ID: "credit"}}); err != nil {
		fmt.Println(err)
	}

	deliveries, err := c.Receive(ctx, "billing", 10, time.Minute)
	if err != nil {
		fmt.Println(err)
	}
	for _, delivery := range deliveries {
		result, _ := c.Ack(ctx, delivery.Receipt)
		fmt.Println(delivery.ID, result.Completion())
	}
	// Output:
	// debit SETTLED
	// credit SETTLED
}

func ExamplePublisher() {
	ctx, server := context.Background(), startShop()
	defer server.Close()

	publisher := server.Client().NewPublisher("orders", client.PublisherConfig{})
	var last *client.Pending
	for n := range 1000 {
		last = publisher.Publish(ctx, client.Message{ID: fmt.Sprint("order-", n), OrderingKey: "customer-7"})
	}
	fmt.Println("error:", publisher.Close(ctx))

	result, _ := last.Wait(ctx)
	position, _ := result.Position()
	fmt.Println(result.MessageID(), "is at", position.Sequence)
	// Output:
	// error: <nil>
	// order-999 is at 1000
}

func ExampleSubscriber() {
	server := startShop()
	defer server.Close()
	ctx, stop := context.WithCancel(context.Background()) // In a service: signal.NotifyContext.
	defer stop()
	c := server.Client()
	if _, err := c.PublishBatch(ctx, "orders", []client.Message{{ID: "order-1", Data: []byte("a lamp")}, {ID: "order-2"}}); err != nil {
		fmt.Println(err)
	}

	subscriber := c.NewSubscriber("billing", client.SubscriberConfig{
		Concurrency: 1,
		OnSettled: func(delivery *client.Delivery, result settlement.Result, _ error) {
			if fmt.Println(delivery.ID, result.Completion()); delivery.ID == "order-2" {
				stop()
			}
		},
	})
	err := subscriber.Run(ctx, func(_ context.Context, delivery *client.Delivery) error {
		if len(delivery.Data) == 0 {
			return client.DeadLetter("the order is empty")
		}
		return nil
	})
	fmt.Println("error:", err)

	for letter, err := range c.ListDeadLetters(context.Background(), "billing") {
		fmt.Println(letter.GetReason(), err)
	}
	// Output:
	// order-1 SETTLED
	// order-2 SETTLED
	// error: <nil>
	// the order is empty <nil>
}
