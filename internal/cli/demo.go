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

func newDemoCommand() *cobra.Command {
	return &cobra.Command{
		Use: "demo", Short: "Show each outcome on a temporary server, with a reply that is really lost", Args: argumentsOfUse,
		RunE: func(cmd *cobra.Command, _ []string) error {
			stage, err := demo.Start(cmd.Context())
			if err != nil {
				return err
			}
			if err := errors.Join(stage.Play(cmd.Context(), runForDemo, cmd.OutOrStdout()), stage.Close()); err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), "\nThe server and its directory are gone. Start your own with: waybill serve")
			return err
		},
	}
}

func runForDemo(ctx context.Context, args []string, out io.Writer) int {
	return Run(context.WithValue(ctx, withoutVariables{}, true), args, strings.NewReader(""), out, out)
}
