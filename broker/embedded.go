package broker

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Embed runs a broker inside this process, with no port and an fsync before every acknowledgement.
// The caller makes sure that no other process uses dir.
func Embed(dir string, logger *slog.Logger) (*Conn, error) {
	embedded, err := server.NewServer(&server.Options{
		ServerName: "waybill",
		DontListen: true,
		NoSigs:     true,
		JetStream:  true,
		StoreDir:   dir,
		SyncAlways: true,
		MaxPayload: maxRecordBytes + frameOverhead,
		MaxPending: 512 << 20,
		// The topics' own caps bound the store. The default, a share of the free space at start, shrinks as it fills.
		JetStreamMaxStore:  math.MaxInt64 / 4,
		JetStreamMaxMemory: 1 << 20,
	})
	if err != nil {
		return nil, fmt.Errorf("embedded broker: %w", err)
	}
	log := &embeddedLog{logger: logger.With("component", "nats")}
	embedded.SetLogger(log, false, false)
	// With no port to serve, Start returns once the streams are recovered.
	embedded.Start()
	shutdown := func() {
		embedded.Shutdown()
		embedded.WaitForShutdown()
	}
	if fatal := log.fatal.Load(); fatal != nil {
		shutdown()
		return nil, fmt.Errorf("embedded broker: %s", *fatal)
	}
	if !embedded.ReadyForConnections(time.Minute) {
		shutdown()
		return nil, errors.New("embedded broker: did not become ready")
	}
	// A busy process is not a broken link, and an in-process pipe needs no pings to notice one.
	conn, err := open(Config{SyncAlways: true}, false, logger, nats.InProcessServer(embedded), nats.MaxPingsOutstanding(1000))
	if err != nil {
		shutdown()
		return nil, err
	}
	conn.shutdown = shutdown
	return conn, nil
}

// embeddedLog passes on the embedded server's warnings and errors.
type embeddedLog struct {
	logger *slog.Logger
	fatal  atomic.Pointer[string]
}

func (*embeddedLog) Noticef(string, ...any) {}
func (*embeddedLog) Debugf(string, ...any)  {}
func (*embeddedLog) Tracef(string, ...any)  {}

func (l *embeddedLog) Warnf(format string, args ...any) { l.logger.Warn(fmt.Sprintf(format, args...)) }
func (l *embeddedLog) Errorf(format string, args ...any) {
	l.logger.Error(fmt.Sprintf(format, args...))
}

func (l *embeddedLog) Fatalf(format string, args ...any) {
	l.fatal.CompareAndSwap(nil, new(fmt.Sprintf(format, args...)))
	l.Errorf(format, args...)
}
