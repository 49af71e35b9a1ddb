package app

import (
	"context"

	"github.com/waybill/waybill/internal/console"
)

func (a *App) mountConsole(context.Context) error {
	if a.httpListener == nil {
		return nil
	}
	history := console.Record(a.service, a.metrics.NewMeter())
	a.onClose(history.Close)
	web := console.New(console.Options{API: a.api, Guard: a.guard, History: history, Hosts: a.config.ConsoleHosts})
	a.onClose(web.Close)
	web.Mount(a.routes)
	return nil
}
