package demo

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/app"
	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/faultkit/natsnode"
	"github.com/waybill/waybill/internal/faultkit/proxy"
	"github.com/waybill/waybill/internal/push/adapters"
	"github.com/waybill/waybill/internal/service"
)

// The shop's topics, subscriptions and provider.
const (
	orders, shipments              = "orders", "shipments"
	billing, analytics, carrierSub = "billing", "analytics", "carrier-hook"
	carrier                        = "carrier"
)

// Shop is a server with the steady traffic of an online shop, and a broker and a webhook that really fail.
type Shop struct {
	server *app.App
	// brokerLink is between the server and its broker.
	brokerLink *proxy.Proxy
	// brokerUp is locked while that link is made to fail.
	brokerUp  sync.RWMutex
	client    *client.Client
	lastOrder atomic.Int64
	undo      []func() error
}

// OpenShop starts the server in a temporary directory, with its console at httpAddress. Close it.
func OpenShop(ctx context.Context, httpAddress, version string) (*Shop, error) {
	s := &Shop{}
	s.lastOrder.Store(1000)
	if err := s.open(ctx, app.Config{Listen: "127.0.0.1:0", HTTP: httpAddress, Version: version, Declarations: declarations()}); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Shop) open(ctx context.Context, config app.Config) error {
	directory, err := os.MkdirTemp("", "waybill-demo-*")
	if err != nil {
		return err
	}
	s.undo = append(s.undo, func() error { return os.RemoveAll(directory) })
	config.DataDir = filepath.Join(directory, "waybill")
	if config.NATS, err = s.startBroker(filepath.Join(directory, "nats")); err != nil {
		return err
	}
	if err := s.addCarrier(&config, filepath.Join(directory, "webhook-secret")); err != nil {
		return err
	}
	if s.server, err = app.Start(ctx, config); err != nil {
		return err
	}
	s.undo = append(s.undo, s.server.Close)
	// Retries would clear up each doubt before anyone could look at it.
	if s.client, err = client.New(s.server.Addr(), client.WithRetry(client.Retry{MaxAttempts: 1})); err != nil {
		return err
	}
	s.undo = append(s.undo, s.client.Close)
	return nil
}

func (s *Shop) startBroker(directory string) (broker.Config, error) {
	node, err := natsnode.Start(directory)
	if err != nil {
		return broker.Config{}, err
	}
	s.undo = append(s.undo, func() error { node.Close(); return nil })
	if s.brokerLink, err = proxy.Start(node.Addr(), proxy.NATS); err != nil {
		return broker.Config{}, err
	}
	s.undo = append(s.undo, func() error { s.brokerLink.Close(); return nil })
	return broker.Config{URL: "nats://" + node.Token + "@" + s.brokerLink.Addr(), SyncAlways: true}, nil
}

func (s *Shop) addCarrier(config *app.Config, secretFile string) error {
	url, stop, err := startCarrier()
	if err != nil {
		return err
	}
	s.undo = append(s.undo, stop)
	config.Push.AllowNetworks = []string{"127.0.0.1/32"}
	config.Providers = []adapters.Config{{Name: carrier, Type: "webhook", URL: url, SecretFile: secretFile, ReceiverDeduplicates: new(false)}}
	return os.WriteFile(secretFile, []byte("whsec_"+base64.StdEncoding.EncodeToString([]byte(rand.Text()))), 0o600)
}

func declarations() service.Declarations {
	small := catalog.TopicSettings{Retention: 20 * time.Minute, MaxBytes: 32 << 20}
	impatient := catalog.SubscriptionSettings{MaxDeliveries: 3, Backoff: new(500 * time.Millisecond), Lease: 5 * time.Second}
	return service.Declarations{
		Topics: []service.DeclaredTopic{{Name: orders, Settings: small}, {Name: shipments, Settings: small}},
		Subscriptions: []service.DeclaredSubscription{
			{Name: billing, Topic: orders, Settings: impatient},
			{Name: analytics, Topic: orders, Filter: `attributes.region == "eu"`},
			{Name: carrierSub, Topic: shipments, Settings: catalog.SubscriptionSettings{PushProvider: carrier}},
		},
	}
}

// Addr is the gRPC address.
func (s *Shop) Addr() string { return s.server.Addr() }

// ConsoleURL is the address for a browser.
func (s *Shop) ConsoleURL() string { return "http://" + s.server.HTTPAddr() + "/" }

// Run makes traffic and faults until ctx ends. Calls that fail are part of the show, so it reports none.
func (s *Shop) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, job := range []func(context.Context){s.sell, s.ship, s.bill, s.analyse, s.loseWrites, s.tidy} {
		running.Go(func() { job(ctx) })
	}
	running.Wait()
}

// Close stops everything and removes the directory.
func (s *Shop) Close() (err error) {
	for _, undo := range slices.Backward(s.undo) {
		err = errors.Join(err, undo())
	}
	return err
}

// every does something now, and again after each pause, until ctx ends.
func every(ctx context.Context, pause time.Duration, do func(round int)) {
	for round := 0; ctx.Err() == nil; round++ {
		do(round)
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}
