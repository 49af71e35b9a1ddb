// Package cli holds the commands of the waybill binary.
package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

// Run carries out one command line and returns its exit status. Cancelling ctx asks for a clean end.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(stderr, "waybill:", err)
		return 1
	}
	return 0
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "waybill",
		Short:         "Messaging that tells a refusal from an unknown outcome",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	return root
}
