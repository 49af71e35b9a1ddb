package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	// A restart needs room for more than the write that failed, or it would only fail again.
	diskProbeBytes    = 8 << 20
	diskProbeInterval = time.Second
)

// Embed runs a broker inside this process, with no port and an fsync before every acknowledgement.
// The caller makes sure that no other process uses dir.
func Embed(dir string, logger *slog.Logger) (*Conn, error) {
	e := &embedded{dir: dir, logger: logger.With("component", "nats"), writeFailed: make(chan struct{}, 1)}
	if err := e.start(); err != nil {
		return nil, fmt.Errorf("embedded broker: %w", err)
	}
	// A busy process is not a broken link, and an in-process pipe needs no pings to notice one.
	conn, err := open(Config{SyncAlways: true}, false, logger, nats.InProcessServer(e), nats.MaxPingsOutstanding(1000))
	if err != nil {
		e.stop()
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var supervising sync.WaitGroup
	supervising.Go(func() { e.supervise(ctx) })
	conn.shutdown = func() {
		cancel()
		supervising.Wait()
		e.stop()
	}
	return conn, nil
}

// embedded is the nats-server in this process. It is replaced by a new one after a failed write.
type embedded struct {
	dir         string
	logger      *slog.Logger
	writeFailed chan struct{}
	current     atomic.Pointer[server.Server]
}

func (e *embedded) InProcessConn() (net.Conn, error) { return e.current.Load().InProcessConn() }

func (e *embedded) start() error {
	started, err := server.NewServer(&server.Options{
		ServerName: "waybill",
		DontListen: true,
		NoSigs:     true,
		JetStream:  true,
		StoreDir:   e.dir,
		SyncAlways: true,
		MaxPayload: maxRecordBytes + frameOverhead,
		MaxPending: 512 << 20,
		// The topics' own caps bound the store. The default, a share of the free space at start, shrinks as it fills.
		JetStreamMaxStore:  math.MaxInt64 / 4,
		JetStreamMaxMemory: 1 << 20,
	})
	if err != nil {
		return err
	}
	log := &embeddedLog{logger: e.logger, writeFailed: e.writeFailed}
	started.SetLogger(log, false, false)
	// With no port to serve, Start returns once the streams are recovered.
	started.Start()
	if fatal := log.fatal.Load(); fatal != nil {
		err = errors.New(*fatal)
	} else if !started.ReadyForConnections(time.Minute) {
		err = errors.New("did not become ready")
	}
	if err != nil {
		started.Shutdown()
		started.WaitForShutdown()
		return err
	}
	e.current.Store(started)
	return nil
}

func (e *embedded) stop() {
	e.current.Load().Shutdown()
	e.current.Load().WaitForShutdown()
}

// supervise restarts the server once the disk takes writes again. A stream whose write has failed, as on a
// full disk, stays closed until then. Meanwhile the other streams go on, and trimming may free room.
func (e *embedded) supervise(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.writeFailed:
		}
		e.logger.Error("the broker could not write to its disk; it will be restarted when the disk takes writes again", "dir", e.dir)
		for restarted := false; !restarted; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(diskProbeInterval):
			}
			restarted = e.probeDisk() == nil && e.restart()
		}
	}
}

func (e *embedded) restart() bool {
	e.stop()
	select {
	case <-e.writeFailed:
	default:
	}
	if err := e.start(); err != nil {
		e.logger.Error("the broker did not restart; retrying", "error", err)
		return false
	}
	e.logger.Info("the broker has been restarted")
	return true
}

func (e *embedded) probeDisk() error {
	probe, err := os.Create(filepath.Join(e.dir, "disk-probe"))
	if err != nil {
		return err
	}
	_, err = probe.Write(make([]byte, diskProbeBytes))
	return errors.Join(err, probe.Sync(), probe.Close(), os.Remove(probe.Name()))
}

// embeddedLog passes on the embedded server's warnings and errors.
type embeddedLog struct {
	logger      *slog.Logger
	writeFailed chan<- struct{}
	fatal       atomic.Pointer[string]
}

func (*embeddedLog) Noticef(string, ...any) {}
func (*embeddedLog) Debugf(string, ...any)  {}
func (*embeddedLog) Tracef(string, ...any)  {}

func (l *embeddedLog) Warnf(format string, args ...any) { l.logger.Warn(fmt.Sprintf(format, args...)) }

func (l *embeddedLog) Errorf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	l.logger.Error(text)
	// The server logs this, in its stream or its file store, when it closes one to writes.
	if strings.Contains(strings.ToLower(text), "critical write error") {
		select {
		case l.writeFailed <- struct{}{}:
		default:
		}
	}
}

func (l *embeddedLog) Fatalf(format string, args ...any) {
	l.fatal.CompareAndSwap(nil, new(fmt.Sprintf(format, args...)))
	l.Errorf(format, args...)
}
