package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/waybill/waybill/internal/config"
)

// loadSettings reads the configuration of a command that has config.AddFlags.
func loadSettings(cmd *cobra.Command) (*config.Loaded, error) {
	settings, err := config.Load(cmd.Flags(), os.Environ())
	if err != nil {
		return nil, usagef("%v", err)
	}
	return settings, nil
}

// addSettings gives a command all of serve's flags, so that it finds the same store, and shows only those named.
func addSettings(cmd *cobra.Command, shown ...string) {
	config.AddFlags(cmd.Flags())
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { flag.Hidden = !slices.Contains(shown, flag.Name) })
}

func newConfigCommand() *cobra.Command {
	check := &cobra.Command{
		Use: "check [FILE]", Short: "Find every mistake in the file, the variables and the flags, without starting", Args: argumentsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				if cmd.Flags().Changed("config") {
					return usagef("give FILE or --config, not both")
				}
				_ = cmd.Flags().Set("config", args[0])
			}
			return checkConfig(cmd)
		},
	}
	config.AddFlags(check.Flags())
	return newParentCommand("config", "Check the configuration of serve", check)
}

func checkConfig(cmd *cobra.Command) error {
	settings, err := config.Load(cmd.Flags(), os.Environ())
	if err != nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "waybill:", safeLines(err.Error()))
		return exitUsage
	}
	for _, warning := range settings.Warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "waybill:", safeText(warning))
	}
	broker := "embedded"
	if settings.NATS != "" {
		broker = "external, fsync " + string(settings.NATSFsync)
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), `The configuration is valid.
  file           %s
  gRPC           %s
  HTTP           %s
  data           %s
  broker         %s
  topics         %d
  subscriptions  %d
`, safeText(cmp.Or(settings.File, "none")), safeText(string(settings.Listen)), safeText(cmp.Or(string(settings.HTTP), "off")),
		safeText(settings.Data), broker, len(settings.Topics), len(settings.Subscriptions))
	return err
}
