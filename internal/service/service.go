// Package service is Waybill's operations, put together from the catalog, topics, subscriptions and
// evidence. It knows no transport: callers have been authorized before they get here.
package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/evidence"
	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/receipt"
	"github.com/waybill/waybill/internal/subscription"
	"github.com/waybill/waybill/internal/topic"
	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

const shuttingDown = "the server is shutting down"

// Observer hears of outcomes, for metrics. It must be quick, and cannot change them.
type Observer interface {
	// Published gets an empty topic name if the topic does not exist.
	Published(topic string, results []publish.Result, took time.Duration)
	Delivered(subscription string, count int)
	// Settled gets an empty subscription name for receipts that name none.
	Settled(subscription string, results []settlement.Result, took time.Duration)
}

// Options configures a Service.
type Options struct {
	Conn *broker.Conn
	// DataDir holds the journal and scratch files. No other process may be using it.
	DataDir string
	Logger  *slog.Logger
	// Observer may be nil.
	Observer Observer
	// Rider pushes a subscription's messages, if it is one that is pushed. It may be nil.
	Rider func(*subscription.Subscription) subscription.Rider
	// Declarations, if there are any, keep the instance from being ready until Declare has succeeded.
	Declarations Declarations
}

// Service is one instance of Waybill.
type Service struct {
	options  Options
	catalog  *catalog.Catalog
	evidence *evidence.Store
	cache    *topic.Cache
	indexDir string
	running  atomic.Pointer[running]
	// pendingBytes is the size of the publishes that have not been answered.
	pendingBytes atomic.Int64
	draining     atomic.Bool
	declaring    atomic.Bool

	stopJanitor context.CancelFunc
	janitor     sync.WaitGroup
	closing     sync.WaitGroup
}

// Start returns at once, and loads the state as the broker allows.
func Start(options Options) (*Service, error) {
	s := &Service{options: options, cache: topic.NewCache(), indexDir: filepath.Join(options.DataDir, "index")}
	var err error
	if s.evidence, err = evidence.Open(filepath.Join(options.DataDir, "journal.db"), options.Conn, options.Logger); err != nil {
		return nil, err
	}
	if err := errors.Join(os.RemoveAll(s.indexDir), os.MkdirAll(s.indexDir, 0o700)); err != nil {
		return nil, errors.Join(fmt.Errorf("prepare the index directory: %w", err), s.evidence.Close(context.Background()))
	}
	s.running.Store(&running{})
	s.declaring.Store(!options.Declarations.Empty())
	s.catalog = catalog.New(options.Conn, options.Logger, s.reconcile)
	s.catalog.Start()
	ctx, stop := context.WithCancel(context.Background())
	s.stopJanitor = stop
	s.janitor.Go(func() { s.keepHouse(ctx) })
	return s, nil
}

// Info describes an instance.
type Info struct {
	Instance string
	Level    publish.Level
	Embedded bool
	Ready    bool
}

// Info describes this instance.
func (s *Service) Info() Info {
	return Info{Instance: s.evidence.Instance(), Level: s.options.Conn.Level(), Embedded: !s.options.Conn.Shared(), Ready: s.Ready()}
}

// Ready reports whether the broker is connected, everything has been loaded, and no shutdown has begun.
func (s *Service) Ready() bool {
	return !s.draining.Load() && !s.declaring.Load() && s.options.Conn.Err() == nil && s.catalog.Loaded() && s.running.Load().loaded()
}

// Drain refuses new publishes and ends receiving. What is under way finishes, and settling goes on.
func (s *Service) Drain() {
	s.draining.Store(true)
	s.stopJanitor()
	for _, subscription := range s.running.Load().subscriptions {
		subscription.StopReceiving(problem.ShuttingDown.Errorf(shuttingDown))
	}
}

// Close drains, waits until ctx ends for deliveries to be given back and evidence to be shared, and stops.
func (s *Service) Close(ctx context.Context) error {
	s.Drain()
	s.janitor.Wait()
	failure := publish.CodeShuttingDown.Failure(shuttingDown)
	s.catalog.Close(failure)
	last := s.running.Load()
	for _, subscription := range last.subscriptions {
		// If the broker is away, the leases run out by themselves.
		_ = subscription.Flush(ctx)
		subscription.Close(failure, problem.ShuttingDown.Errorf(shuttingDown))
	}
	for _, topic := range last.topics {
		topic.Close(failure)
	}
	s.closing.Wait()
	return s.evidence.Close(ctx)
}

func (s *Service) signer() *receipt.Signer { return receipt.NewSigner(s.running.Load().receiptKey) }
