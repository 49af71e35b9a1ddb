package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill/waybill/internal/app"
	"github.com/waybill/waybill/internal/config"
	"github.com/waybill/waybill/internal/heappace"
	"github.com/waybill/waybill/internal/tracing"
)

// traceFlushTimeout keeps a collector that is down from holding up the exit.
const traceFlushTimeout = 2 * time.Second

func newServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "serve", Short: "Run the service, on an embedded broker unless --nats is given",
		Long: `Run the service. It needs no configuration: by default it listens on loopback and keeps
its messages in ./waybill-data.

Each flag is also a variable (--log-level is WAYBILL_LOG_LEVEL) and a key of the --config file
(log_level). A flag overrides a variable, and a variable overrides the file.`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				// The argument could be a URL with a password.
				return errors.New("serve takes flags only; name a file with --config, or a NATS server with --nats")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := loadSettings(cmd)
			if err != nil {
				return err
			}
			instance := instanceOf(cmd, settings)
			if err = serve(cmd.Context(), instance, settings); err != nil && settings.LogFormat == "json" {
				instance.Logger.Error("failed", "error", err)
				return exitError
			}
			return err
		},
	}
	config.AddFlags(cmd.Flags())
	return cmd
}

func instanceOf(cmd *cobra.Command, settings *config.Loaded) app.Config {
	instance, options := app.ConfigOf(&settings.Config), &slog.HandlerOptions{Level: settings.LogLevel}
	instance.Version, instance.Logger = binaryVersion(), slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options))
	if settings.LogFormat == "json" {
		instance.Logger = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options))
	}
	for _, warning := range settings.Warnings {
		instance.Logger.Warn(warning)
	}
	return instance
}

func serve(ctx context.Context, instance app.Config, settings *config.Loaded) error {
	heappace.Start()
	traces, err := tracing.FromEnvironment(ctx, instance.Version, instance.Logger)
	if err != nil {
		return err
	}
	if traces != nil {
		instance.Traces = traces
		defer func() {
			ctx, cancel := context.WithTimeout(context.Background(), traceFlushTimeout)
			defer cancel()
			_ = traces.Shutdown(ctx)
		}()
	}
	running, err := app.Start(ctx, instance)
	if err != nil {
		return err
	}
	announce(instance.Logger, running, settings)
	select {
	case <-ctx.Done():
	case err = <-running.Failed():
	}
	instance.Logger.Info("shutting down: answering the calls under way", "drain_timeout", instance.DrainTimeout.String())
	if err = errors.Join(err, running.Close()); err == nil {
		instance.Logger.Info("stopped")
	}
	return err
}

func announce(logger *slog.Logger, running *app.App, settings *config.Loaded) {
	info, broker := running.Info(), "external"
	if info.Embedded {
		broker = "embedded"
	}
	data, _ := filepath.Abs(settings.Data)
	logger.Info("serving", "grpc", running.Addr(), "http", cmp.Or(running.HTTPAddr(), "off"), "data", cmp.Or(data, settings.Data),
		"broker", broker, "confirms_at", info.Level.String(), "ready", info.Ready, "version", binaryVersion(), "instance", info.Instance)
	if settings.File != "" || !info.Embedded {
		return
	}
	try := []string{"waybill topic create orders"}
	if settings.Listen != config.Default().Listen {
		try = append(try, "--server", running.Addr())
	}
	logger.Info("messages are synced to the data directory before they are confirmed; Ctrl-C stops cleanly", "try", strings.Join(try, " "))
}
