// Outbox is a shop that charges each order exactly once, with a transactional outbox and an idempotent consumer.
package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/waybill/waybill/client"
)

var errUsage = errors.New("usage: outbox DATABASE (order ID CENTS | relay | bill)")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, cmp.Or(os.Getenv("WAYBILL_SERVER"), client.DefaultAddress), os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, server string, args []string) error {
	if len(args) < 2 {
		return errUsage
	}
	db, err := openDatabase(ctx, args[0])
	if err != nil {
		return err
	}
	defer db.Close()
	waybill, err := client.New(server)
	if err != nil {
		return err
	}
	defer waybill.Close()

	switch command := args[1]; {
	case command == "order" && len(args) == 4:
		cents, err := strconv.ParseInt(args[3], 10, 64)
		if err != nil {
			return fmt.Errorf("CENTS: %w", err)
		}
		return transact(ctx, db, func(tx *sql.Tx) error { return order{args[2], cents}.place(ctx, tx) })
	case command == "relay":
		relay{db, waybill.Publish}.run(ctx, 250*time.Millisecond)
		return nil
	case command == "bill":
		subscriber := waybill.NewSubscriber(billingSubscription, client.SubscriberConfig{})
		return subscriber.Run(ctx, once(db, billingSubscription, charge))
	}
	return errUsage
}
