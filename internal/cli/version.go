package cli

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/waybill/waybill/internal/convert"
)

// releaseVersion is set through the linker by tools/release and deploy/Dockerfile.
var releaseVersion string

func binaryVersion() string {
	if releaseVersion != "" {
		return releaseVersion
	}
	if build, known := debug.ReadBuildInfo(); known && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print this binary's version", Args: argumentsOfUse,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "waybill %s %s %s/%s\n", binaryVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show the server's version and durability; fail unless it is ready"}
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		info, err := s.client.ServerInfo(ctx)
		if err != nil {
			return err
		}
		state, outcome := "ready", exitOK
		if !info.GetReady() {
			state, outcome = "not ready: its broker is unreachable, or it is still loading", exitError
		}
		s.answer(info, "The server at %s is %s.", s.connection.server, state)
		s.field("version", info.GetVersion())
		s.field("instance", info.GetInstance())
		s.field("embedded broker", info.GetEmbeddedBroker())
		s.field("confirms at", convert.LevelFromProto(info.GetConfirmationLevel()))
		return outcome
	})
}
