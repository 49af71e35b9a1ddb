// Package catalog keeps the definitions of topics and subscriptions, which all instances share.
package catalog

import (
	"context"
	"crypto/rand"
	"log/slog"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/internal/replica"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/publish"
)

// Catalog is one instance's replica of the catalog.
type Catalog struct {
	conn    *broker.Conn
	replica *replica.Replica[func(*View)]
	view    atomic.Pointer[View]
}

// New returns a catalog that does nothing until Start. It passes each new view to changed before any
// caller hears of the change; changed must not wait for the catalog.
func New(conn *broker.Conn, logger *slog.Logger, changed func(*View)) *Catalog {
	c := &Catalog{conn: conn}
	c.view.Store(newView())
	log := conn.Log("CATALOG")
	c.replica = replica.New(log, &machine{log: log, publish: func(view *View) {
		changed(view)
		c.view.Store(view)
	}}, logger)
	return c
}

// Start begins to load the catalog.
func (c *Catalog) Start() { c.replica.Start() }

// Close stops the catalog.
func (c *Catalog) Close(failure publish.Failure) { c.replica.Close(failure) }

// Loaded reports whether View means anything yet.
func (c *Catalog) Loaded() bool { return c.View().ReceiptKey != nil }

// View returns the latest view that this instance has seen.
func (c *Catalog) View() *View { return c.view.Load() }

// Sync waits until View has every change that was made before the call.
func (c *Catalog) Sync(ctx context.Context) error { return c.replica.Do(ctx, nil) }

// change runs edit against the current catalog, perhaps more than once. An edit that fails must change nothing.
func (c *Catalog) change(ctx context.Context, edit func(*View) error) error {
	var refusal error
	if err := c.replica.Do(ctx, func(view *View) { refusal = edit(view) }); err != nil {
		return err
	}
	return refusal
}

func newReceiptKey() []byte {
	key := make([]byte, 32)
	rand.Read(key)
	return key
}

type machine struct {
	log     *broker.Log
	publish func(*View)
	// current is cloned before it is changed, if it has been published.
	current, draft *View
	published      bool
}

func (m *machine) Restart(ctx context.Context, first uint64) (uint64, error) {
	m.current, m.published = newView(), false
	return max(first, 1), m.log.Create(ctx, "Waybill's topics and subscriptions")
}

func (m *machine) Apply(record broker.Record, _ bool) error {
	var change stored.CatalogChange
	if err := proto.Unmarshal(record.Data, &change); err != nil {
		return err
	}
	if m.published {
		m.current, m.published = m.current.clone(), false
	}
	m.current.apply(&change)
	return nil
}

func (m *machine) Propose(_ context.Context, _ uint64, edits []func(*View)) []byte {
	if m.current.ReceiptKey == nil {
		m.draft = m.current.clone()
		m.draft.ReceiptKey = newReceiptKey()
	}
	for _, edit := range edits {
		if edit == nil {
			continue
		}
		if m.draft == nil {
			m.draft = m.current.clone()
		}
		edit(m.draft)
	}
	if m.draft == nil {
		return nil
	}
	return stored.Encode(m.draft.since(m.current))
}

func (m *machine) Commit(record broker.Record) error {
	if len(record.Data) > 0 {
		m.current, m.published = m.draft, false
	}
	if m.draft = nil; !m.published {
		m.published = true
		m.publish(m.current)
	}
	return nil
}

func (m *machine) Abort() { m.draft = nil }

func (m *machine) Due() time.Time { return time.Time{} }

func (m *machine) Snapshot() []byte { return stored.Encode(m.current.since(newView())) }
