// Package subscription drives a ledger: it reads the topic into it, serves receivers from it, and commits
// each round to the subscription's log.
package subscription

import (
	"bytes"
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/internal/filter"
	"github.com/waybill/waybill/internal/ledger"
	"github.com/waybill/waybill/internal/receipt"
	"github.com/waybill/waybill/internal/replica"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/internal/topic"
	"github.com/waybill/waybill/publish"
)

// Options is what a subscription needs from its instance.
type Options struct {
	Log, Shelf *broker.Log
	Topic      *topic.Topic
	Cache      *topic.Cache
	Logger     *slog.Logger
	// Signer returns a signer with the current receipt key.
	Signer func() *receipt.Signer
	// Rider makes the rider of a subscription that has one. It may be nil, or return nil.
	Rider func(*Subscription) Rider
}

// Subscription is one instance's replica of a subscription.
type Subscription struct {
	options    Options
	definition atomic.Pointer[stored.Subscription]
	replica    *replica.Replica[func(*machine)]
	receivers  receivers
	rider      Rider
	// filter is nil if every message passes. If filterErr is set, nothing is read from the topic.
	filter    *filter.Filter
	filterErr error

	// nextRecord is the first record of the subscription's log that this instance has not applied.
	nextRecord atomic.Uint64
	// listening says that the machine is waiting for the topic to grow.
	listening atomic.Bool

	shelf shelf
}

// Start begins to load a subscription.
func Start(definition *stored.Subscription, options Options) *Subscription {
	s := &Subscription{options: options}
	s.definition.Store(definition)
	s.filter, s.filterErr = filter.Compile(definition.GetFilter())
	s.replica = replica.New(options.Log, s.newMachine(), options.Logger)
	options.Topic.Watch(s, func() {
		if s.listening.CompareAndSwap(true, false) {
			s.replica.Wake()
		}
	})
	s.replica.Start()
	return s
}

// Close stops the subscription. Waiting receivers get the error, and other requests the failure.
func (s *Subscription) Close(failure publish.Failure, err error) {
	s.StopReceiving(err)
	s.options.Topic.Watch(s, nil)
	s.replica.Close(failure)
	if s.rider != nil {
		s.rider.Close()
	}
}

// Configure takes a newer definition.
func (s *Subscription) Configure(definition *stored.Subscription) { s.definition.Store(definition) }

// Definition returns the settings in force, which must not be changed.
func (s *Subscription) Definition() *stored.Subscription { return s.definition.Load() }

// Topic is the topic that the subscription reads.
func (s *Subscription) Topic() *topic.Topic { return s.options.Topic }

// Loaded reports whether the subscription's log and its topic have been read.
func (s *Subscription) Loaded() bool { return s.replica.Loaded() && s.options.Topic.Loaded() }

// Flush waits until the requests that were made before it have ended.
func (s *Subscription) Flush(ctx context.Context) error {
	return s.replica.Enqueue(ctx, func(*machine) {}, 0, false).Wait().Err()
}

// operate runs use against the current state of both the subscription and its topic, perhaps more than once.
func (s *Subscription) operate(ctx context.Context, use func(*machine)) error {
	if err := s.options.Topic.Sync(ctx); err != nil {
		return err
	}
	return s.replica.Do(ctx, use)
}

// loader reads items' messages, and keeps the last record at hand because neighbours share one.
type loader struct {
	options *Options
	group   *topic.Group
	shelved bool
	// readBytes is the size of the records read so far.
	readBytes int
}

// maxPinnedBytes bounds the records that one answer keeps in memory by pointing into them.
const maxPinnedBytes = 16 << 20

func (l *loader) entry(ctx context.Context, item *ledger.Item) (entry topic.Entry, err error) {
	if l.group == nil || l.group.Record != item.Record || l.shelved != item.Shelved {
		if l.shelved = item.Shelved; l.shelved {
			l.group, err = l.options.Cache.Load(ctx, l.options.Shelf, item.Record)
		} else {
			l.group, err = l.options.Topic.Group(ctx, item.Record)
		}
		if err != nil {
			return topic.Entry{}, err
		}
		l.readBytes += l.group.Bytes()
	}
	if entry, err = l.group.Entry(item.Sequence); l.readBytes > maxPinnedBytes {
		entry.Data = bytes.Clone(entry.Data)
	}
	return entry, err
}
