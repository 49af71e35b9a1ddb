// Command waybill runs the Waybill service and talks to it.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/waybill/waybill/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean end; a second one has its usual effect.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
