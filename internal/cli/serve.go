package cli

import (
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/waybill/waybill/internal/app"
)

func newServeCommand() *cobra.Command {
	var config app.Config
	var fsync string
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the service, on an embedded broker unless --nats is given",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if config.NATS.URL != "" && fsync != "always" && fsync != "lazy" {
				return errors.New("--nats needs --nats-fsync always or lazy, to match the servers' sync_interval")
			}
			config.NATS.SyncAlways = fsync == "always"
			config.Logger = slog.New(slog.NewTextHandler(command.ErrOrStderr(), nil))
			running, err := app.Start(command.Context(), config)
			if err != nil {
				return err
			}
			config.Logger.Info("serving", "grpc", running.Addr(), "http", running.HTTPAddr(), "data", config.DataDir)
			select {
			case <-command.Context().Done():
			case err = <-running.Failed():
			}
			return errors.Join(err, running.Close())
		},
	}
	flags := command.Flags()
	flags.StringVar(&config.Listen, "listen", "127.0.0.1:7600", "gRPC address")
	flags.StringVar(&config.HTTP, "http", "127.0.0.1:7601", "HTTP address")
	flags.StringVar(&config.DataDir, "data", "waybill-data", "data directory")
	flags.StringVar(&config.NATS.URL, "nats", "", "URL of an external NATS server or cluster")
	flags.StringVar(&fsync, "nats-fsync", "", "always or lazy: how the NATS servers sync")
	flags.IntVar(&config.NATS.Replicas, "nats-replicas", 0, "replicas of each stream (default 3 on a cluster, otherwise 1)")
	flags.StringVar(&config.NATS.CredentialsFile, "nats-creds", "", "NATS credentials file")
	flags.StringVar(&config.NATS.CAFile, "nats-ca", "", "CA certificates for NATS")
	flags.StringVar(&config.NATS.CertFile, "nats-cert", "", "client certificate for NATS")
	flags.StringVar(&config.NATS.KeyFile, "nats-key", "", "key of the client certificate")
	return command
}
