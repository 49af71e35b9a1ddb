// Package app assembles one running instance of Waybill.
package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/config"
	"github.com/waybill/waybill/internal/datadir"
	"github.com/waybill/waybill/internal/metrics"
	"github.com/waybill/waybill/internal/push/adapters"
	"github.com/waybill/waybill/internal/push/dispatch"
	"github.com/waybill/waybill/internal/service"
	"github.com/waybill/waybill/internal/tracing"
	"github.com/waybill/waybill/server"
)

const (
	// closeTimeout bounds how long a shutdown waits for the broker, after the callers have gone.
	closeTimeout = 5 * time.Second
	// startupWait bounds how long Start waits to become ready. A large topic goes on loading afterwards.
	startupWait = 5 * time.Second
)

// Config is what an instance needs to run.
type Config struct {
	// Listen is the gRPC address.
	Listen string
	// HTTP is the address for the console, health checks and metrics. Empty means none.
	HTTP string
	// ConsoleHosts are further names by which browsers may reach the console.
	ConsoleHosts []string
	DataDir      string
	// NATS names an external broker. With no URL the embedded one is used.
	NATS broker.Config
	// Access is open by default, which allows loopback addresses only.
	Access       auth.Config
	Declarations service.Declarations
	Providers    []adapters.Config
	Push         adapters.Settings
	// PushLimits is for tests. No setting leads to it.
	PushLimits dispatch.Limits
	// DrainTimeout and Keepalive default to those of config.Default.
	DrainTimeout, Keepalive time.Duration
	Version                 string
	// Logger defaults to one that discards.
	Logger *slog.Logger
	// Traces receives the server's spans. By default none are made.
	Traces trace.TracerProvider
}

// ConfigOf turns an operator's settings into a Config, without a version, a logger or traces.
func ConfigOf(settings *config.Config) Config {
	return Config{
		Listen: string(settings.Listen), HTTP: string(settings.HTTP), ConsoleHosts: settings.ConsoleHosts.List(), DataDir: settings.Data,
		NATS: broker.Config{
			URL: string(settings.NATS), SyncAlways: settings.NATSFsync == config.FsyncAlways, Replicas: settings.NATSReplicas,
			CredentialsFile: settings.NATSCreds, CAFile: settings.NATSCA, CertFile: settings.NATSCert, KeyFile: settings.NATSKey,
		},
		Access: settings.Access, Declarations: settings.Declarations(), DrainTimeout: settings.DrainTimeout, Keepalive: settings.Keepalive,
		Providers: settings.Providers, Push: settings.Push,
	}
}

func (c Config) withDefaults() Config {
	defaults := config.Default()
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.DrainTimeout, c.Keepalive = cmp.Or(c.DrainTimeout, defaults.DrainTimeout), cmp.Or(c.Keepalive, defaults.Keepalive)
	return c
}

// App is a running instance.
type App struct {
	config       Config
	guard        *auth.Guard
	dir          *datadir.Dir
	grpcListener net.Listener
	httpListener net.Listener
	// routes is served on the HTTP port, and may be added to at any time.
	routes  *http.ServeMux
	conn    *broker.Conn
	metrics *metrics.Metrics
	service *service.Service
	api     *server.Server
	push    *dispatch.Dispatcher
	// serving is set once every step of the start is done.
	serving atomic.Bool
	failed  chan error

	// undo has what Close does, in the order in which things were started.
	undo      []func() error
	closeOnce sync.Once
	closeErr  error
}

// Start returns an instance that is listening. If the broker is reachable, it waits briefly for it to be ready too.
func Start(ctx context.Context, config Config) (*App, error) {
	a := &App{config: config.withDefaults(), routes: http.NewServeMux(), metrics: metrics.New(), failed: make(chan error, 1)}
	// Close undoes the steps in reverse. HTTP comes early, so that liveness answers through a long recovery or drain.
	for _, step := range []func(context.Context) error{
		a.openGuard, a.buildProviders, a.openDataDir, a.listen, a.serveHTTP, a.openBroker, a.finishRestore, a.startService, a.startPush,
		a.declare, a.awaitReady, a.mountMetrics, a.serveGRPC, a.mountConsole, a.drainPushFirst,
	} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, a.Close())
		}
	}
	a.serving.Store(true)
	return a, nil
}

func (a *App) openGuard(context.Context) (err error) {
	for _, address := range []string{a.config.Listen, cmp.Or(a.config.HTTP, a.config.Listen)} {
		if err := a.config.Access.CheckListen(address); err != nil {
			return err
		}
	}
	if a.guard, err = auth.New(a.config.Access, a.config.Logger); err == nil {
		a.onClose(a.guard.Close)
	}
	return err
}

func (a *App) listen(context.Context) (err error) {
	if a.grpcListener, err = a.bind(a.config.Listen, "--listen"); err == nil && a.config.HTTP != "" {
		a.httpListener, err = a.bind(a.config.HTTP, "--http")
	}
	return err
}

func (a *App) bind(address, flag string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with %s", err, flag)
	}
	// A server that took the listener over has closed it already.
	a.onClose(func() { _ = listener.Close() })
	return listener, nil
}

func (a *App) startService(context.Context) (err error) {
	options := service.Options{Conn: a.conn, DataDir: a.dir.Path, Logger: a.config.Logger, Declarations: a.config.Declarations, Rider: a.push.Ride}
	if a.httpListener != nil {
		options.Observer = a.metrics
	}
	if a.service, err = service.Start(options); err == nil {
		a.onCloseWithin(closeTimeout, a.service.Close)
	}
	return err
}

func (a *App) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startupWait)
	defer cancel()
	for !a.service.Ready() && a.conn.Err() == nil && ctx.Err() == nil {
		select {
		case err := <-a.failed:
			return err
		case <-time.After(time.Millisecond):
		}
	}
	return nil
}

func (a *App) serveGRPC(context.Context) error {
	a.api = server.New(server.Options{
		Service: a.service, Push: a.push, Logger: a.config.Logger, Version: a.config.Version, Guard: a.guard,
		Keepalive: a.config.Keepalive, GRPC: tracing.ServerOptions(a.config.Traces),
	})
	go func() { a.fail(a.api.Serve(a.grpcListener)) }()
	a.onCloseWithin(a.config.DrainTimeout, func(ctx context.Context) error {
		if a.api.Shutdown(ctx); ctx.Err() != nil {
			a.config.Logger.Warn("cut off the calls that were still open", "drain_timeout", a.config.DrainTimeout.String())
		}
		return nil
	})
	return nil
}

// fail keeps the first reason why the instance cannot go on.
func (a *App) fail(err error) {
	if err == nil || errors.Is(err, http.ErrServerClosed) || errors.Is(err, grpc.ErrServerStopped) {
		return
	}
	select {
	case a.failed <- err:
	default:
	}
}

func (a *App) onClose(stop func()) {
	a.undo = append(a.undo, func() error { stop(); return nil })
}

func (a *App) onCloseWithin(timeout time.Duration, stop func(context.Context) error) {
	a.undo = append(a.undo, func() error {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		return stop(ctx)
	})
}

// Addr is the gRPC address in use.
func (a *App) Addr() string { return a.grpcListener.Addr().String() }

// HTTPAddr is the HTTP address in use, or empty.
func (a *App) HTTPAddr() string {
	if a.httpListener == nil {
		return ""
	}
	return a.httpListener.Addr().String()
}

// Info describes the instance.
func (a *App) Info() service.Info { return a.service.Info() }

// Failed yields the error of a listener that stopped, or of a declaration that cannot be applied.
func (a *App) Failed() <-chan error { return a.failed }

// Close drains the instance and stops it. It may be called more than once.
func (a *App) Close() error {
	a.closeOnce.Do(func() {
		for _, undo := range slices.Backward(a.undo) {
			a.closeErr = errors.Join(a.closeErr, undo())
		}
	})
	return a.closeErr
}
