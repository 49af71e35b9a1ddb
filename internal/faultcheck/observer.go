package faultcheck

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/faultcheck/check"
	"github.com/waybill/waybill/internal/faultkit/procs"
	"github.com/waybill/waybill/internal/ledger"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/internal/topic"
)

// observer reads the streams from the broker, past the instances and the proxies. Subscription logs are purged
// behind their snapshots, so it follows them during the run. An embedded broker has no port, and is read at the end only.
type observer struct {
	*run
	conn      *broker.Conn
	followers *crew
	ledgers   map[string]*ledgerReader
}

func (r *run) observe(ctx context.Context) (*observer, error) {
	const followInterval = 25 * time.Millisecond
	o := &observer{run: r, followers: newCrew(context.WithoutCancel(ctx)), ledgers: map[string]*ledgerReader{}}
	if r.nats == nil {
		return o, nil
	}
	var err error
	if o.conn, err = broker.Connect(broker.Config{URL: r.nats.URL()}, slog.New(slog.DiscardHandler)); err != nil {
		return o, err
	}
	if _, err := o.readCatalog(ctx); err != nil {
		return o, err
	}
	for _, reader := range o.ledgers {
		o.followers.repeat(func(ctx context.Context) {
			// What a failed read missed, a later one gets or reports.
			_, _ = reader.advance(ctx, false)
			sleep(ctx, followInterval)
		})
	}
	return o, nil
}

// finish kills the instances, so that the streams stand still, and reads them to their ends.
func (o *observer) finish(ctx context.Context) (*check.Streams, error) {
	ctx, cancel := context.WithTimeout(ctx, o.Patience)
	defer cancel()
	o.followers.stop()
	for _, in := range o.instances {
		in.Kill()
	}
	if o.conn == nil {
		var err error
		if o.conn, err = broker.Embed(filepath.Join(o.instances[0].Dir, "broker"), slog.New(slog.DiscardHandler)); err != nil {
			return nil, err
		}
	}
	topics, err := o.readCatalog(ctx)
	if err != nil {
		return nil, err
	}
	streams := &check.Streams{Topics: map[string]check.TopicLog{}, Ledgers: map[string][]check.LedgerRecord{}}
	for name, definition := range topics {
		if streams.Topics[name], err = o.readTopic(ctx, definition); err != nil {
			return nil, err
		}
	}
	for name, reader := range o.ledgers {
		if err := reader.readToEnd(ctx); err != nil {
			return nil, err
		}
		streams.Ledgers[name] = reader.records
	}
	return streams, nil
}

func (o *observer) close() {
	o.followers.stop()
	if o.conn != nil {
		o.conn.Close()
	}
}

// readCatalog returns the topics' definitions, and gives each subscription a reader.
func (o *observer) readCatalog(ctx context.Context) (map[string]*stored.Topic, error) {
	topics := map[string]*stored.Topic{}
	reader := logReader{log: o.conn.Log("CATALOG"), next: 1, snapshots: true, take: func(record broker.Record) error {
		var change stored.CatalogChange
		err := proto.Unmarshal(record.Data, &change)
		for _, definition := range change.GetTopics() {
			topics[definition.GetName()] = definition
		}
		for _, definition := range change.GetSubscriptions() {
			if o.ledgers[definition.GetName()] == nil {
				o.ledgers[definition.GetName()] = newLedgerReader(o.conn.Log(catalog.SubscriptionLog(definition.GetUid())))
			}
		}
		return err
	}}
	return topics, reader.readToEnd(ctx)
}

func (o *observer) readTopic(ctx context.Context, definition *stored.Topic) (check.TopicLog, error) {
	held := check.TopicLog{TrimmedBefore: definition.GetStart().GetSequence()}
	reader := logReader{log: o.conn.Log(catalog.TopicLog(definition.GetUid())), next: definition.GetStart().GetRecord()}
	reader.take = func(record broker.Record) error {
		group, err := topic.DecodeGroup(record)
		if err != nil {
			return err
		}
		for sequence := group.First; sequence < group.Next(); sequence++ {
			entry, err := group.Entry(sequence)
			if err != nil {
				return err
			}
			switch message := entry.Stored(); entry.Kind {
			case topic.KindMessage:
				held.Messages = append(held.Messages, summarizeStored(&message.Message, sequence, message.StoredAt))
			case topic.KindTombstone:
				held.Tombstones = append(held.Tombstones, message.Message.ID)
			case topic.KindCancellation:
				held.Cancellations = append(held.Cancellations, message.Message.ID)
			}
		}
		return nil
	}
	err := reader.readToEnd(ctx)
	return held, err
}

// logReader passes each record of a log to take, once.
type logReader struct {
	log  *broker.Log
	next uint64
	// snapshots says that the log may be purged ahead of the reader.
	snapshots bool
	take      func(broker.Record) error
}

func (r *logReader) advance(ctx context.Context, expected bool) (progressed bool, err error) {
	records, err := r.log.Read(ctx, r.next, 4<<20, expected)
	if purged, ok := errors.AsType[*broker.TrimmedError](err); ok && r.snapshots {
		r.next = purged.First
		return true, nil
	}
	for _, record := range records {
		if err := r.take(record); err != nil {
			return false, err
		}
		r.next = record.Next
	}
	return len(records) > 0, err
}

func (r *logReader) readToEnd(ctx context.Context) error {
	return procs.Await(ctx, func(ctx context.Context) error {
		head, err := r.log.Head(ctx)
		for progressed := true; err == nil && progressed && r.next <= head; {
			progressed, err = r.advance(ctx, true)
		}
		if err != nil || r.next != head+1 {
			return errors.Join(fmt.Errorf("log %s has been read up to record %d of %d", r.log.Name(), r.next-1, head), err)
		}
		return nil
	})
}

type ledgerReader struct {
	logReader
	records []check.LedgerRecord
}

func newLedgerReader(log *broker.Log) *ledgerReader {
	r := &ledgerReader{}
	r.logReader = logReader{log: log, next: 1, snapshots: true, take: r.decode}
	return r
}

func (r *ledgerReader) decode(record broker.Record) error {
	var change stored.LedgerChange
	if err := proto.Unmarshal(record.Data, &change); err != nil {
		return err
	}
	decoded := check.LedgerRecord{Position: record.Sequence, Next: record.Next, Snapshot: record.Snapshot, Removed: change.GetRemoved()}
	for _, item := range change.GetItems() {
		state := ledger.State(item.GetState())
		decoded.Items = append(decoded.Items, check.LedgerItem{
			Sequence: item.GetSequence(), Key: item.GetKeyHash(), HandOuts: item.GetAttempt(), Leased: state == ledger.Leased, Dead: state == ledger.Dead,
		})
	}
	r.records = append(r.records, decoded)
	return nil
}
