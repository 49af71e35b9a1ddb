package app

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/waybill/waybill/internal/console"
)

func (a *App) serveHTTP(context.Context) error {
	if a.httpListener == nil {
		return nil
	}
	a.routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "alive") })
	a.routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if reason := a.whyNotReady(); reason != "" {
			http.Error(w, "not ready: "+reason, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	listener := a.httpListener
	if secure := a.guard.HTTPTLS(); secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	web := &http.Server{
		Handler: a.routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		// Most of these are port probes that hang up on a handshake.
		ErrorLog: slog.NewLogLogger(a.config.Logger.Handler(), slog.LevelDebug),
	}
	go func() { a.fail(web.Serve(listener)) }()
	a.onClose(func() { _ = web.Close() })
	return nil
}

func (a *App) whyNotReady() string {
	switch {
	case !a.serving.Load():
		return "starting"
	case a.service.Ready():
		return ""
	case a.conn.Err() != nil:
		return "the broker is unreachable or unsuitable"
	}
	return "loading, or shutting down"
}

func (a *App) mountMetrics(context.Context) error {
	page := a.guard.Protect(a.metrics.Handler(a.service, a.config.Version))
	// A mesh's scrapers use all kinds of names. Otherwise a page in a local browser could read the topics' names.
	if a.guard.Everyone() != nil && a.config.Access.Mesh == "" {
		page = console.OnlyAt(a.config.ConsoleHosts, a.guard, page)
	}
	a.routes.Handle("GET /metrics", page)
	return nil
}
