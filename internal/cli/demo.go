package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill/waybill/internal/demo"
)

const demoEnded = "\nThe server and its directory are gone. Start your own with: waybill serve"

func newDemoCommand() *cobra.Command {
	var console bool
	var httpAddress string
	command := &cobra.Command{
		Use: "demo", Short: "Show each outcome on a temporary server, with a reply that is really lost", Args: argumentsOfUse,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			switch {
			case console:
				err = runShop(cmd.Context(), httpAddress, cmd.OutOrStdout())
			case cmd.Flags().Changed("http"):
				err = usagef("--http needs --console")
			default:
				err = playStory(cmd.Context(), cmd.OutOrStdout())
			}
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), demoEnded)
			}
			return err
		},
	}
	command.Flags().BoolVar(&console, "console", false, "stay up with live traffic and real faults, to look at in the web console")
	command.Flags().StringVar(&httpAddress, "http", "127.0.0.1:0", "the console's loopback `ADDR`; port 0 is any free one")
	return command
}

func playStory(ctx context.Context, out io.Writer) error {
	stage, err := demo.Start(ctx)
	if err != nil {
		return err
	}
	return errors.Join(stage.Play(ctx, runForDemo, out), stage.Close())
}

func runShop(ctx context.Context, httpAddress string, out io.Writer) error {
	shop, err := demo.OpenShop(ctx, httpAddress, binaryVersion())
	if err != nil {
		return err
	}
	fmt.Fprintf(out, `A temporary server is taking a shop's orders. Its link to the broker is cut now and then,
billing gives up on some orders, and the carrier's webhook sometimes hangs up.

  Console:   %s
  Commands:  waybill subscription list --server %s

Press Ctrl-C to stop.
`, shop.ConsoleURL(), shop.Addr())
	shop.Run(ctx)
	return shop.Close()
}

func runForDemo(ctx context.Context, args []string, out io.Writer) int {
	return Run(context.WithValue(ctx, withoutVariables{}, true), args, strings.NewReader(""), out, out)
}
