package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/app"
	"github.com/waybill/waybill/internal/config"
)

func TestTokenCreatePrintsLinesThatAServerAccepts(t *testing.T) {
	t.Parallel()
	u, saved := userOf(t, ""), filepath.Join(t.TempDir(), "shop.token")
	created := u.runExactly(0, "token", "create", "shop", "--expires", "90d", "--token-file", saved)
	secret := strings.TrimSpace(string(rig.Must(os.ReadFile(saved))(t)))
	if strings.Contains(created.stdout+created.stderr, secret) {
		t.Error("a saved token is shown")
	}
	u.runExactly(1, "token", "create", "shop", "--token-file", saved).says("exists")

	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	config.AddFlags(flags)
	file := u.writeFile(strings.ReplaceAll(created.stdout, "# ", "") + "topics: [{name: orders}]\n")
	if err := flags.Parse([]string{"--config", file, "--listen", "127.0.0.1:0", "--http", "", "--data", t.TempDir()}); err != nil {
		t.Fatal(err)
	}
	u.server = rig.Launch(t, app.ConfigOf(&rig.Must(config.Load(flags, nil))(t).Config)).App.Addr()
	u.run(0, "publish orders --id 1 --data x --attempts 0 --token-file", saved)
	u.run(0, "lookup orders 1 --token-file", saved).says("by token:shop")
	u.run(3, "publish payroll --id 1 --data x --token-file", saved).says("PERMISSION_DENIED")
	u.run(3, "publish orders --id 2 --data x").says("neither a bearer token")
}

func TestTokenCreateShowsTheTokenApartFromTheLines(t *testing.T) {
	t.Parallel()
	u, token := userOf(t, ""), regexp.MustCompile(`waybill_[A-Z2-7]{52}`)
	if created := u.runExactly(0, "token", "create", "shop"); token.MatchString(created.stdout) || !token.MatchString(created.stderr) {
		t.Errorf("printed %s%s", created.stdout, created.stderr)
	}
	var created createdToken
	if err := json.Unmarshal([]byte(u.runExactly(0, "token", "create", "shop", "--json").stdout), &created); err != nil || !token.MatchString(created.Token) {
		t.Errorf("printed %+v: %v", created, err)
	}
	u.runExactly(2, "token", "create", "cert:shop").says("NAME must have")
	u.runExactly(2, "token", "create", "shop", "--expires", "0s").says("at least 1s")
}
