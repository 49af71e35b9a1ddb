package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill/waybill/internal/auth"
)

func newTokenCommand() *cobra.Command {
	var lifetime time.Duration
	var path string
	var asJSON bool
	create := &cobra.Command{
		Use: "create NAME", Short: "Make a token, and print the lines that make a server accept it", Args: argumentsOfUse,
		Long: `Make a token, and print the lines that make a server accept it. No server is called.

The lines go to standard output and hold only the token's hash. The token itself is shown once, on standard
error, unless --token-file or --json is given.`,
		Example: "  waybill token create shop --expires 90d --token-file shop.token",
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := auth.ValidateLabel(args[0]); err != nil {
				return usagef("NAME %v", err)
			}
			var expires time.Time
			if cmd.Flags().Changed("expires") {
				if lifetime < time.Second {
					return usagef("--expires must be at least 1s; leave it out for a token that never expires")
				}
				expires = time.Now().Add(lifetime)
			}
			secret, entry := auth.NewToken(args[0], expires)
			if path != "" {
				if err := saveToken(path, secret); err != nil {
					return fmt.Errorf("--token-file: %w", err)
				}
				secret = ""
			}
			if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(createdToken{entry.Name, secret, entry.SHA256, entry.Expires})
			}
			return printToken(cmd, secret, entry)
		},
	}
	create.Flags().Var(durationFlag{&lifetime}, "expires", "stop working after this long, such as 90d (default never)")
	create.Flags().StringVar(&path, "token-file", "", "save the token in this new `FILE`, which only you can read, and do not show it")
	create.Flags().BoolVar(&asJSON, "json", false, "print one JSON object with name, token, sha256 and expires")
	return newParentCommand("token", "Make tokens that identify callers", create)
}

type createdToken struct {
	Name    string `json:"name"`
	Token   string `json:"token,omitempty"`
	SHA256  string `json:"sha256"`
	Expires string `json:"expires,omitempty"`
}

// saveToken never replaces a file, which may have the only copy of a token in use.
func saveToken(path, secret string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, secret)
	return errors.Join(err, file.Close())
}

func printToken(cmd *cobra.Command, secret string, entry auth.Token) error {
	if secret != "" {
		fmt.Fprintf(cmd.ErrOrStderr(), "The token, which cannot be shown again:\n\n  %s\n\n", secret)
	}
	fmt.Fprint(cmd.ErrOrStderr(), "Add these lines to the server's configuration, grant the rights that it needs, and restart:\n\n")
	expires := ""
	if entry.Expires != "" {
		expires = fmt.Sprintf("      expires: %q\n", entry.Expires)
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), `access:
  tokens:
    - name: %q
      sha256: %q
%s  # grants:
  #   - callers: ["token:%[1]s"]
  #     topics: {orders: [publish, inspect]}
  #     subscriptions: {billing: [subscribe]}
`, entry.Name, entry.SHA256, expires)
	return err
}
