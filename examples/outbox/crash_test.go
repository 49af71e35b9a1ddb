package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/publish"
)

const (
	crashVariable = "OUTBOX_TEST_CRASH"
	crashStatus   = 86
)

// crash ends the process with nothing rolled back, flushed or closed.
func crash() error {
	os.Exit(crashStatus)
	return nil
}

// crashes run in a child process, and each dies at its point.
var crashes = map[string]func(context.Context, *sql.DB, *client.Client) error{
	"before the order commits": func(ctx context.Context, db *sql.DB, _ *client.Client) error {
		return transact(ctx, db, func(tx *sql.Tx) error {
			if err := lamp.place(ctx, tx); err != nil {
				return err
			}
			return crash()
		})
	},
	"before the publish": func(ctx context.Context, db *sql.DB, _ *client.Client) error {
		return relay{db, func(context.Context, string, client.Message, ...client.PublishOption) (publish.Result, error) {
			return publish.Result{}, crash()
		}}.drain(ctx)
	},
	"after the publish": func(ctx context.Context, db *sql.DB, waybill *client.Client) error {
		return relay{db, func(ctx context.Context, topic string, message client.Message, options ...client.PublishOption) (publish.Result, error) {
			result, err := waybill.Publish(ctx, topic, message, options...)
			if err != nil {
				return result, err
			}
			return result, crash()
		}}.drain(ctx)
	},
	"before the charge commits": func(ctx context.Context, db *sql.DB, waybill *client.Client) error {
		return subscribe(ctx, waybill, once(db, billingSubscription, func(ctx context.Context, tx *sql.Tx, delivery *client.Delivery) error {
			if err := charge(ctx, tx, delivery); err != nil {
				return err
			}
			return crash()
		}))
	},
	"before the ack": func(ctx context.Context, db *sql.DB, waybill *client.Client) error {
		return subscribe(ctx, waybill, func(ctx context.Context, delivery *client.Delivery) error {
			if err := once(db, billingSubscription, charge)(ctx, delivery); err != nil {
				return err
			}
			return crash()
		})
	},
}

func subscribe(ctx context.Context, waybill *client.Client, handler client.Handler) error {
	return waybill.NewSubscriber(billingSubscription, client.SubscriberConfig{}).Run(ctx, handler)
}

func TestMain(m *testing.M) {
	if point := os.Getenv(crashVariable); point != "" {
		fmt.Println("did not crash:", runToCrash(point, os.Args[1], os.Args[2]))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func runToCrash(point, path, server string) error {
	db, err := openDatabase(context.Background(), path)
	if err != nil {
		return err
	}
	waybill, err := client.New(server)
	if err != nil {
		return err
	}
	return crashes[point](context.Background(), db, waybill)
}

func (s *shop) crash(point string) {
	s.Helper()
	child := exec.CommandContext(s.ctx, os.Args[0], s.path, s.server.Addr())
	child.Env = append(os.Environ(), crashVariable+"="+point)
	output, err := child.CombinedOutput()
	if exit, exited := errors.AsType[*exec.ExitError](err); !exited || exit.ExitCode() != crashStatus {
		s.Fatalf("no crash %s: %v\n%s", point, err, output)
	}
}

func TestAnOrderThatDidNotCommitIsNotPublished(t *testing.T) {
	s := newShop(t)
	s.crash("before the order commits")
	s.must(s.drain())
	s.wantRows(0, "orders")
	s.wantStored(0)
}

func TestARelayThatCrashesStoresOneCopy(t *testing.T) {
	for point, stored := range map[string]uint64{"before the publish": 0, "after the publish": 1} {
		t.Run(point, func(t *testing.T) {
			s := newShop(t)
			s.place(lamp)
			s.crash(point)
			s.wantStored(stored)
			s.wantRows(1, "outbox WHERE unresolved_since IS NOT NULL")
			s.must(s.drain())
			s.wantStored(1)
			s.wantRows(0, "outbox")
		})
	}
}

func TestARelayThatComesBackAfterTheIDIsForgottenParksTheRow(t *testing.T) {
	s := newShop(t)
	s.place(lamp)
	s.crash("after the publish")
	s.forgetIDs()
	s.must(s.drain())
	s.wantStored(0)
	s.wantRows(1, "outbox WHERE parked LIKE '%AMBIGUOUS%BEYOND_HORIZON%'")
}

func TestAConsumerThatCrashesChargesOnce(t *testing.T) {
	for point, charged := range map[string]int{"before the charge commits": 0, "before the ack": 1} {
		t.Run(point, func(t *testing.T) {
			s := newShop(t)
			s.place(lamp)
			s.must(s.drain())
			s.crash(point)
			s.wantRows(charged, "charges")
			if delivery := s.billOne(); delivery.DeliveryCount < 2 {
				t.Errorf("delivery count %d, want a redelivery", delivery.DeliveryCount)
			}
			s.wantRows(1, "charges")
		})
	}
}
