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
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/internal/service"
	"github.com/waybill/waybill/server"
)

const (
	// drainTimeout bounds how long a shutdown waits for callers, and closeTimeout for the broker after that.
	drainTimeout = 15 * time.Second
	closeTimeout = 5 * time.Second
	// startupWait bounds how long Start waits to become ready. A large topic goes on loading afterwards.
	startupWait = 5 * time.Second
)

// Config is what an instance needs to run.
type Config struct {
	// Listen is the gRPC address.
	Listen string
	// HTTP is the address for health checks. Empty means none.
	HTTP    string
	DataDir string
	// NATS names an external broker. With no URL the embedded one is used.
	NATS    broker.Config
	Version string
	// Logger defaults to one that discards.
	Logger *slog.Logger
}

// App is a running instance.
type App struct {
	service      *service.Service
	grpcListener net.Listener
	httpListener net.Listener
	failed       chan error

	// undo has what Close does, in the order in which things were started.
	undo      []func() error
	closeOnce sync.Once
	closeErr  error
}

// Start returns an instance that is listening. If the broker is reachable, it waits briefly for it to be ready too.
func Start(ctx context.Context, config Config) (*App, error) {
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	a := &App{failed: make(chan error, 2)}
	if err := a.start(ctx, config); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

func (a *App) start(ctx context.Context, config Config) (err error) {
	if err := a.lockDataDir(config.DataDir); err != nil {
		return err
	}
	if a.grpcListener, err = a.listen(config.Listen); err != nil {
		return err
	}
	if config.HTTP != "" {
		if a.httpListener, err = a.listen(config.HTTP); err != nil {
			return err
		}
	}
	conn, err := a.openBroker(ctx, config)
	if err != nil {
		return err
	}
	if a.service, err = service.Start(service.Options{Conn: conn, DataDir: config.DataDir, Logger: config.Logger}); err != nil {
		return err
	}
	a.onCloseWithin(closeTimeout, a.service.Close)
	for deadline := time.Now().Add(startupWait); !a.service.Ready() && conn.Err() == nil && ctx.Err() == nil && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	a.serve(config)
	return nil
}

func (a *App) lockDataDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("create the data directory: %w", err)
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return fmt.Errorf("lock the data directory: %w", err)
	case !locked:
		return fmt.Errorf("the data directory %s is in use by another Waybill process; stop it, or choose another with --data", dir)
	}
	a.undo = append(a.undo, lock.Unlock)
	return nil
}

func (a *App) listen(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	// A server that took the listener over has closed it already.
	a.undo = append(a.undo, func() error { _ = listener.Close(); return nil })
	if tcp, ok := listener.Addr().(*net.TCPAddr); !ok || !tcp.IP.IsLoopback() {
		return nil, fmt.Errorf("%s is not a loopback address, and calls are not authenticated", address)
	}
	return listener, nil
}

func (a *App) openBroker(ctx context.Context, config Config) (conn *broker.Conn, err error) {
	if config.NATS.URL == "" {
		conn, err = broker.Embed(filepath.Join(config.DataDir, "broker"), config.Logger)
	} else {
		conn, err = broker.Connect(config.NATS, config.Logger)
	}
	if err != nil {
		return nil, err
	}
	a.undo = append(a.undo, func() error { conn.Close(); return nil })
	// A broker that cannot say yet is asked again for each log, before the log is used.
	if err := conn.Inspect(ctx); errors.Is(err, broker.ErrUnsuitable) {
		return nil, err
	}
	return conn, nil
}

func (a *App) serve(config Config) {
	if a.httpListener != nil {
		web := &http.Server{Handler: a.httpHandler(), ReadHeaderTimeout: 10 * time.Second}
		go func() { a.failed <- web.Serve(a.httpListener) }()
		a.undo = append(a.undo, web.Close)
	}
	api := server.New(server.Options{Service: a.service, Logger: config.Logger, Version: config.Version})
	go func() { a.failed <- api.Serve(a.grpcListener) }()
	a.onCloseWithin(drainTimeout, func(ctx context.Context) error { api.Shutdown(ctx); return nil })
}

func (a *App) httpHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "alive") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !a.service.Ready() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	return mux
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

// Failed yields the error of a listener that stopped before Close.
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
