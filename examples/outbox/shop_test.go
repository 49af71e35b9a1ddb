package main

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/client/waybilltest"
	"github.com/waybill/waybill/settlement"
)

var lamp, desk = order{"lamp", 4990}, order{"desk", 25000}

// shop is a database file and a real Waybill.
type shop struct {
	*testing.T
	ctx    context.Context
	path   string
	db     *sql.DB
	server *waybilltest.Server
}

func newShop(t *testing.T) *shop {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	s := &shop{T: t, ctx: ctx, path: filepath.Join(t.TempDir(), "shop.db"), server: waybilltest.Start(t, ordersTopic)}
	_, err := s.server.Client().CreateSubscription(ctx, &client.Subscription{Name: billingSubscription, Topic: ordersTopic, Lease: durationpb.New(2 * time.Second)})
	s.must(err)
	s.db, err = openDatabase(ctx, s.path)
	s.must(err)
	t.Cleanup(func() { s.must(s.db.Close()) })
	return s
}

func (s *shop) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *shop) place(o order) {
	s.Helper()
	s.must(transact(s.ctx, s.db, func(tx *sql.Tx) error { return o.place(s.ctx, tx) }))
}

func (s *shop) drain() error { return relay{s.db, s.server.Client().Publish}.drain(s.ctx) }

// billOne runs the consumer until it has settled a delivery.
func (s *shop) billOne() (settled *client.Delivery) {
	s.Helper()
	ctx, stop := context.WithCancel(s.ctx)
	defer stop()
	config := client.SubscriberConfig{OnSettled: func(delivery *client.Delivery, _ settlement.Result, err error) {
		if err == nil {
			settled = delivery
			stop()
		}
	}}
	s.must(s.server.Client().NewSubscriber(billingSubscription, config).Run(ctx, once(s.db, billingSubscription, charge)))
	s.must(s.ctx.Err())
	return settled
}

// forgetIDs moves the topic's horizon to now, as trimming would in time.
func (s *shop) forgetIDs() {
	s.Helper()
	s.must(s.server.Client().DeleteTopic(s.ctx, ordersTopic, true))
	_, err := s.server.Client().CreateTopic(s.ctx, &client.Topic{Name: ordersTopic})
	s.must(err)
}

func (s *shop) wantRows(want int, from string) {
	s.Helper()
	var got int
	s.must(s.db.QueryRowContext(s.ctx, "SELECT count(*) FROM "+from).Scan(&got))
	if got != want {
		s.Fatalf("%d rows in %s, want %d", got, from, want)
	}
}

func (s *shop) wantStored(want uint64) {
	s.Helper()
	topic, err := s.server.Client().GetTopic(s.ctx, ordersTopic)
	s.must(err)
	if got := topic.GetState().GetMessages(); got != want {
		s.Fatalf("the topic holds %d messages, want %d", got, want)
	}
}

func TestTheCommandsChargeAnOrder(t *testing.T) {
	s := newShop(t)
	s.must(run(s.ctx, s.server.Addr(), []string{s.path, "order", "lamp", "4990"}))
	ctx, stop := context.WithCancel(s.ctx)
	ended := make(chan error)
	for _, command := range []string{"relay", "bill"} {
		go func() { ended <- run(ctx, s.server.Addr(), []string{s.path, command}) }()
	}
	for charged, poll := false, time.Tick(20*time.Millisecond); !charged; <-poll {
		s.must(s.db.QueryRowContext(ctx, "SELECT count(*) > 0 FROM charges").Scan(&charged))
	}
	stop()
	s.must(errors.Join(<-ended, <-ended))
	s.wantRows(1, "charges WHERE order_id = 'lamp' AND cents = 4990")
}

func TestAnAmbiguousRowStaysInDoubtThroughARefusalAndIsStoredOnce(t *testing.T) {
	for name, outcome := range map[string]waybilltest.Outcome{"stored": waybilltest.AmbiguousStored, "not stored": waybilltest.AmbiguousNotStored} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			s.place(lamp)
			s.place(desk)
			for _, forced := range []waybilltest.Outcome{outcome, waybilltest.Rejected} {
				s.server.Force(forced)
				if err := s.drain(); !errors.Is(err, client.ErrAmbiguous) {
					t.Fatalf("got %v, want AMBIGUOUS", err)
				}
				s.wantRows(1, "outbox WHERE unresolved_since IS NOT NULL")
			}
			s.server.Force(waybilltest.Confirmed)
			s.must(s.drain())
			s.wantStored(2)
			s.wantRows(0, "outbox")
		})
	}
}

func TestARejectedRowCanWaitBeyondTheHorizon(t *testing.T) {
	s := newShop(t)
	s.place(lamp)
	s.server.Force(waybilltest.Rejected)
	if err := s.drain(); !errors.Is(err, client.ErrRejected) {
		t.Fatalf("got %v, want REJECTED", err)
	}
	s.server.Force(waybilltest.Confirmed)
	s.forgetIDs()
	s.must(s.drain())
	s.wantStored(1)
}

func TestAConflictIsParkedAndItsStrayMessageDeadLettered(t *testing.T) {
	s := newShop(t)
	_, err := s.server.Client().Publish(s.ctx, ordersTopic, client.Message{ID: "placed-lamp", Data: []byte("not JSON")})
	s.must(err)
	s.billOne()
	_, err = s.server.Client().GetDeadLetter(s.ctx, billingSubscription, "placed-lamp")
	s.must(err)
	s.wantRows(0, "inbox")

	s.place(lamp)
	s.place(desk)
	s.must(s.drain())
	s.wantRows(1, "outbox")
	s.wantRows(1, "outbox WHERE parked LIKE '%ID_CONFLICT%'")
	s.wantStored(2)
}
