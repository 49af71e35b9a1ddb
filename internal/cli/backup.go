package cli

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/waybill/waybill/internal/app"
	"github.com/waybill/waybill/internal/backup"
)

func newBackupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "backup ARCHIVE", Short: "Copy the embedded store of a stopped server into one archive", Args: argumentsOfUse,
		Example: "  waybill backup waybill-monday.tar.gz --data /var/lib/waybill",
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, err := embeddedDataDir(cmd)
			if err != nil {
				return err
			}
			summary, err := backup.Create(cmd.Context(), dir, args[0], binaryVersion())
			return reportArchive(cmd, fmt.Sprintf("Backed up %s to %s", dir, args[0]), summary, err)
		},
	}
	addSettings(cmd, "config", "data")
	return cmd
}

func newRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "restore ARCHIVE", Short: "Unpack a backup into an empty data directory", Args: argumentsOfUse}
	addSettings(cmd, "config", "data")
	checkOnly := cmd.Flags().Bool("check", false, "verify the archive and write nothing")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *checkOnly {
			summary, err := backup.Verify(cmd.Context(), args[0])
			return reportArchive(cmd, args[0]+" is intact", summary, err)
		}
		dir, err := embeddedDataDir(cmd)
		if err != nil {
			return err
		}
		summary, err := backup.Restore(cmd.Context(), args[0], dir)
		return reportArchive(cmd, fmt.Sprintf("Restored %s into %s", args[0], dir), summary, err)
	}
	return cmd
}

func embeddedDataDir(cmd *cobra.Command) (string, error) {
	settings, err := loadSettings(cmd)
	if err != nil {
		return "", err
	}
	if settings.NATS != "" {
		return "", usagef("the messages are in an external NATS; use its own backup and restore, and run waybill mark-restored after a restore")
	}
	return settings.Data, nil
}

func reportArchive(cmd *cobra.Command, done string, summary backup.Summary, err error) error {
	if err == nil {
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s: %d files, %s, as of %s.\n",
			safeText(done), summary.Files, humanize.IBytes(uint64(summary.Bytes)), summary.Created.Format(time.RFC3339))
	}
	return err
}

func newMarkRestoredCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "mark-restored", Short: "Declare that NATS, or the data directory, was put back to an earlier state", Args: argumentsOfUse,
		Long: `Declare that an external NATS, or the data directory, was put back to an earlier state by other
means than waybill restore. Run it once, with the settings of serve, before any instance starts.

It voids all receipts, and keeps an id that the store has forgotten from resolving as WITHDRAWN.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := loadSettings(cmd)
			if err != nil {
				return err
			}
			topics, err := app.MarkRestored(cmd.Context(), instanceOf(cmd, settings))
			if err == nil {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "Marked the store as restored. Topics in it: %d.\n", topics)
			}
			return err
		},
	}
	addSettings(cmd, "config", "data", "nats", "nats-fsync", "nats-replicas", "nats-creds", "nats-ca", "nats-cert", "nats-key")
	return cmd
}
