package replica

import (
	"context"
	"encoding/binary"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/publish"
)

var (
	quiet   = slog.New(slog.DiscardHandler)
	closing = publish.CodeShuttingDown.Failure("")
)

// count is a request to the counter. One that only looks writes nothing.
type count struct {
	look    bool
	padding int
	got     uint64
}

// counter hands out numbers. A change holds how many, and a snapshot the total.
type counter struct {
	total    atomic.Uint64
	proposed uint64
	// sending, if set, is called just before a change is sent.
	sending func()
}

func (c *counter) Restart(_ context.Context, first uint64) (uint64, error) {
	c.total.Store(0)
	return max(first, 1), nil
}

func (c *counter) Apply(record broker.Record, _ bool) error {
	added, _ := binary.Uvarint(record.Data)
	c.total.Add(added)
	return nil
}

func (c *counter) Propose(_ context.Context, _ uint64, requests []*count) []byte {
	padding := 0
	for _, request := range requests {
		if !request.look {
			c.proposed++
		}
		request.got, padding = c.total.Load()+c.proposed, padding+request.padding
	}
	if c.proposed == 0 {
		return nil
	}
	if c.sending != nil {
		c.sending()
	}
	return append(binary.AppendUvarint(nil, c.proposed), make([]byte, padding)...)
}

func (c *counter) Commit(record broker.Record) error {
	c.Abort()
	return c.Apply(record, false)
}

func (c *counter) Abort()           { c.proposed = 0 }
func (c *counter) Due() time.Time   { return time.Time{} }
func (c *counter) Snapshot() []byte { return binary.AppendUvarint(nil, c.total.Load()) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startNATS runs a server on a free loopback port.
func startNATS(t *testing.T) *server.Server {
	t.Parallel()
	nats, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true})
	check(t, err)
	nats.Start()
	t.Cleanup(func() {
		nats.Shutdown()
		nats.WaitForShutdown()
	})
	if !nats.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	return nats
}

// startCounter returns a loaded replica with a connection of its own.
func startCounter(t *testing.T, address string, machine *counter) *Replica[*count] {
	conn, err := broker.Connect(broker.Config{URL: "nats://" + address}, quiet)
	check(t, err)
	t.Cleanup(conn.Close)
	log := conn.Log("COUNTER")
	check(t, log.Create(t.Context(), ""))
	r := New(log, machine, quiet)
	r.Start()
	t.Cleanup(func() { r.Close(closing) })
	look(t, r)
	return r
}

func look(t *testing.T, r *Replica[*count]) uint64 {
	t.Helper()
	request := &count{look: true}
	check(t, r.Do(t.Context(), request))
	return request.got
}
