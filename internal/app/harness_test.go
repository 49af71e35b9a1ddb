package app_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/app"
	"github.com/waybill/waybill/internal/service"
)

// shop is the configuration of an instance with the topic orders and its subscription billing.
func shop(t *testing.T, natsURL string) app.Config {
	config := rig.Config(t, natsURL)
	config.HTTP = "127.0.0.1:0"
	config.Declarations = service.Declarations{
		Topics:        []service.DeclaredTopic{{Name: "orders"}},
		Subscriptions: []service.DeclaredSubscription{{Name: "billing", Topic: "orders"}},
	}
	return config
}

func launch(t *testing.T, config app.Config) (*rig.Instance, *client.Client) {
	t.Helper()
	instance := rig.Launch(t, config)
	instance.WaitReady(t, true)
	return instance, connect(t, instance.App.Addr())
}

func connect(t *testing.T, address string, options ...client.Option) *client.Client {
	c := rig.Must(client.New(address, options...))(t)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Fatalf("want an error with %q, got %v", phrase, err)
	}
}

func wantRefusal(t *testing.T, config app.Config, phrase string) {
	t.Helper()
	running, err := app.Start(rig.Context(t), config)
	if err == nil {
		_ = running.Close()
	}
	wantError(t, err, phrase)
}

func get(t *testing.T, address, path string) (status int, body string) {
	t.Helper()
	response, err := http.Get("http://" + address + path)
	check(t, err)
	defer response.Body.Close()
	return response.StatusCode, string(rig.Must(io.ReadAll(response.Body))(t))
}

// fingerprint changes with any name, content or time of change under dir.
func fingerprint(t *testing.T, dir string) string {
	var all strings.Builder
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		check(t, err)
		content, _ := os.ReadFile(path)
		_, err = fmt.Fprintf(&all, "%s %x %s\n", path, sha256.Sum256(content), rig.Must(entry.Info())(t).ModTime())
		return err
	}))
	return all.String()
}

func writeFile(t *testing.T, name string, content []byte) string {
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, content, 0o600))
	return path
}
