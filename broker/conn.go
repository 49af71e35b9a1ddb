// Package broker is all of Waybill that knows NATS. It offers logs that are appended to by
// compare-and-set, and reports what it observes; verdicts are chosen elsewhere.
package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/waybill/waybill/publish"
)

const (
	// requestTimeout is how long the broker may stay silent before a request is given up.
	requestTimeout = 2 * time.Second
	// adminTimeout allows for an election or a large purge.
	adminTimeout = 10 * time.Second
	// minAPILevel is that of nats-server 2.15, which syncs an atomic batch before it acknowledges it.
	minAPILevel    = 5
	minPayload     = 128 << 10
	frameOverhead  = 1 << 10
	maxRecordBytes = 2 << 20
)

// ErrUnsuitable marks a broker or a stream on which Waybill could not keep its promises.
var ErrUnsuitable = errors.New("unsuitable broker")

var errDisconnected = errors.New("not connected to the broker")

// Config names an external NATS server or cluster.
type Config struct {
	// URL is one or more nats:// or tls:// URLs, separated by commas. It may hold a user and password, or a token.
	URL string
	// SyncAlways declares that the servers run with `sync_interval: always`, which a client cannot find out.
	SyncAlways bool
	// Replicas is 1, 3 or 5. Default: 3 on a cluster, otherwise 1.
	Replicas int
	// CredentialsFile holds a user JWT and its seed.
	CredentialsFile string
	// CAFile, CertFile and KeyFile set up TLS.
	CAFile, CertFile, KeyFile string
}

// link is one spell of being connected, with what the server said about itself.
type link struct {
	nc         *nats.Conn
	js         jetstream.JetStream
	replicas   int
	frameBytes int
	// ended is closed when the connection breaks.
	ended chan struct{}
}

// Conn is one instance's connection to the broker. It reconnects by itself.
type Conn struct {
	config   Config
	logger   *slog.Logger
	writer   string
	shared   bool
	options  []nats.Option
	inbox    *inbox
	peers    *peers
	runs     chan struct{}
	shutdown func()

	link  atomic.Pointer[link]
	level atomic.Uint32

	mu      sync.Mutex
	nc      *nats.Conn
	problem error
	closed  chan struct{}
}

// Connect uses an external broker, which other instances may share. It succeeds while the broker is
// down, and fails if the broker turns the connection away or is unsuitable.
func Connect(config Config, logger *slog.Logger) (*Conn, error) {
	var options []nats.Option
	if config.CredentialsFile != "" {
		options = append(options, nats.UserCredentials(config.CredentialsFile))
	}
	if config.CAFile != "" {
		options = append(options, nats.RootCAs(config.CAFile))
	}
	if config.CertFile != "" || config.KeyFile != "" {
		options = append(options, nats.ClientCert(config.CertFile, config.KeyFile))
	}
	return open(config, true, logger, options...)
}

func open(config Config, shared bool, logger *slog.Logger, options ...nats.Option) (*Conn, error) {
	c := &Conn{config: config, logger: logger, writer: rand.Text()[:13], shared: shared, inbox: newInbox(), closed: make(chan struct{})}
	c.peers, c.runs = newPeers(c), make(chan struct{}, maxRuns)
	c.level.Store(uint32(publish.LevelNone))
	c.options = append([]nats.Option{
		nats.Name("waybill"), nats.NoEcho(), nats.Timeout(requestTimeout),
		// A write must never be sent later than its caller knows.
		nats.ReconnectBufSize(-1),
		nats.MaxReconnects(-1), nats.ReconnectWait(100 * time.Millisecond), nats.IgnoreAuthErrorAbort(),
		nats.PingInterval(requestTimeout), nats.MaxPingsOutstanding(2),
		nats.FlusherTimeout(2 * requestTimeout), nats.ReconnectOnFlusherError(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { c.linkDown(err) }),
		nats.ReconnectHandler(func(nc *nats.Conn) { _ = c.linkUp(nc) }),
		nats.ClosedHandler(func(nc *nats.Conn) { go c.redial(nc.LastError()) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			logger.Warn("broker reported an error", "error", err)
		}),
	}, options...)

	switch err := c.dial(); {
	case isUnreachable(err):
		logger.Warn("broker is unreachable; publishes are rejected until it is back", "error", err)
		go c.redial(err)
	case err != nil:
		c.Close()
		return nil, fmt.Errorf("connect to NATS: %w", withoutURL(err))
	}
	if shared {
		go c.peers.greet()
	}
	return c, nil
}

func isUnreachable(err error) bool {
	var network *net.OpError
	isNetwork := errors.As(err, &network) && network.Op != "remote error"
	return isNetwork || errors.Is(err, nats.ErrNoServers) || errors.Is(err, io.EOF) || errors.Is(err, nats.ErrTimeout)
}

// withoutURL keeps a password in a malformed URL out of the error.
func withoutURL(err error) error {
	if _, malformed := errors.AsType[*url.Error](err); malformed {
		return errors.New("the URL is malformed")
	}
	return err
}

func (c *Conn) dial() error {
	nc, err := nats.Connect(c.config.URL, c.options...)
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.nc = nc
	c.mu.Unlock()
	if err := errors.Join(c.inbox.listen(nc), c.peers.listen(nc)); err != nil || c.isClosed() {
		// Closing calls the handler that dials again, unless c itself is closed.
		nc.Close()
		return nil
	}
	return c.linkUp(nc)
}

// redial takes over where the client library gives up: before the first connection, and after a protocol error.
func (c *Conn) redial(cause error) {
	for {
		c.linkDown(cause)
		select {
		case <-c.closed:
			return
		case <-time.After(200 * time.Millisecond):
		}
		if cause = c.dial(); cause == nil || errors.Is(cause, ErrUnsuitable) {
			return
		}
	}
}

func (c *Conn) linkUp(nc *nats.Conn) error {
	up, err := c.inspect(nc)
	if err != nil {
		c.linkDown(err)
		if errors.Is(err, errDisconnected) {
			return nil
		}
		c.logger.Error("broker cannot be used", "error", err)
		return err
	}
	c.level.Store(uint32(levelOf(up.replicas, c.config.SyncAlways)))
	if previous := c.link.Swap(up); previous != nil {
		close(previous.ended)
	}
	if c.shared {
		c.logger.Info("connected to the broker", "server", nc.ConnectedAddr(), "level", c.Level().String())
	}
	c.peers.connected()
	return nil
}

func (c *Conn) inspect(nc *nats.Conn) (*link, error) {
	enabled, apiLevel := nc.ConnectedServerJetStream()
	version, clustered, maxPayload := nc.ConnectedServerVersion(), nc.ConnectedClusterName() != "", nc.MaxPayload()
	switch {
	case version == "" || !nc.IsConnected():
		return nil, errDisconnected
	case !enabled:
		return nil, fmt.Errorf("%w: JetStream is not enabled on the NATS server; start it with -js", ErrUnsuitable)
	case apiLevel < minAPILevel:
		return nil, fmt.Errorf("%w: nats-server %s is too old; Waybill needs 2.15 or later", ErrUnsuitable, version)
	case maxPayload < minPayload:
		return nil, fmt.Errorf("%w: max_payload is %d; Waybill needs at least %d", ErrUnsuitable, maxPayload, minPayload)
	}
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	up := &link{nc: nc, js: js, replicas: c.config.Replicas, frameBytes: min(int(maxPayload)-frameOverhead, maxRecordBytes), ended: make(chan struct{})}
	if up.replicas == 0 {
		up.replicas = 1
		if clustered {
			up.replicas = 3
		}
	}
	return up, nil
}

func (c *Conn) linkDown(cause error) {
	c.mu.Lock()
	c.problem = cause
	c.mu.Unlock()
	if previous := c.link.Swap(nil); previous != nil {
		close(previous.ended)
		if !c.isClosed() {
			c.logger.Warn("lost the connection to the broker", "error", cause)
		}
	}
}

func levelOf(replicas int, syncAlways bool) publish.Level {
	switch {
	case replicas > 1 && syncAlways:
		return publish.LevelReplicatedSynced
	case replicas > 1:
		return publish.LevelReplicated
	case syncAlways:
		return publish.LevelSynced
	}
	return publish.LevelStored
}

// current returns the live link, or why there is none.
func (c *Conn) current() (*link, error) {
	if up := c.link.Load(); up != nil {
		return up, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if errors.Is(c.problem, ErrUnsuitable) {
		return nil, c.problem
	}
	return nil, errDisconnected
}

// admin runs one JetStream API call, which ends early if the connection breaks.
func (c *Conn) admin(ctx context.Context, timeout time.Duration, call func(context.Context, *link) error) error {
	up, err := c.current()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	go func() {
		select {
		case <-up.ended:
			cancel()
		case <-ctx.Done():
		}
	}()
	return call(ctx, up)
}

// Err is nil while the broker is connected.
func (c *Conn) Err() error {
	_, err := c.current()
	return err
}

// Level is what an acknowledged append means. It is LevelNone until the broker has been reached.
func (c *Conn) Level() publish.Level { return publish.Level(c.level.Load()) }

// Shared reports whether other instances may write to the same logs.
func (c *Conn) Shared() bool { return c.shared }

// RecordBytes is the size up to which a record takes one NATS message. Larger ones work, but cost more.
func (c *Conn) RecordBytes() int {
	if up := c.link.Load(); up != nil {
		return up.frameBytes
	}
	return minPayload
}

func (c *Conn) isClosed() bool {
	select {
	case <-c.closed:
		return true
	default:
		return false
	}
}

// Close disconnects, and stops an embedded broker.
func (c *Conn) Close() {
	close(c.closed)
	c.mu.Lock()
	nc := c.nc
	c.mu.Unlock()
	if nc != nil {
		nc.Close()
	}
	c.linkDown(errDisconnected)
	if c.shutdown != nil {
		c.shutdown()
	}
}
