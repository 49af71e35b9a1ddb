package app

import (
	"context"
	"net/http"
	"os"
	"time"

	"github.com/waybill/waybill/internal/push/adapters"
	"github.com/waybill/waybill/internal/push/dispatch"
)

// callbackTimeout bounds how long anyone, since callbacks come without credentials, may take to send one.
const callbackTimeout = 30 * time.Second

func (a *App) buildProviders(context.Context) error {
	providers, err := adapters.Build(a.config.Providers, a.config.Push, os.Getenv)
	if err != nil {
		return err
	}
	options := dispatch.Options{Providers: providers, Logger: a.config.Logger, Limits: a.config.PushLimits}
	if a.config.HTTP != "" {
		options.Attempted = a.metrics.PushAttempts(providers.All())
	}
	a.push = dispatch.New(options)
	return nil
}

func (a *App) startPush(context.Context) error {
	a.push.Start(a.service)
	a.onClose(func() {
		a.drainPush()
		a.push.Close()
	})
	a.metrics.WatchPush(a.push)
	callbacks := a.push.Callbacks()
	a.routes.HandleFunc(dispatch.CallbackPath, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(callbackTimeout))
		callbacks.ServeHTTP(w, r)
	})
	return nil
}

// drainPushFirst lets attempts end while calls are being drained.
func (a *App) drainPushFirst(context.Context) error {
	a.onClose(a.drainPush)
	return nil
}

// drainPush allows twice the drain timeout, which under the defaults is the whole of an HTTP provider's timeout.
func (a *App) drainPush() { a.push.Drain(2 * a.config.DrainTimeout) }
