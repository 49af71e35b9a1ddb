//go:build external

package deploy_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/faultkit/procs"
)

func TestTheClusterConfiguration(t *testing.T) {
	c := startCluster(t)
	c.operate(0, "topic create orders --retention 1s --retry-window 1s", "orders")
	c.operate(0, "subscription create billing --topic orders", "billing")
	c.operate(1, "publish orders --id order-1 --data lamp --json", "CONFIRMATION_LEVEL_REPLICATED_SYNCED")
	c.operate(0, "receive billing --ack", "order-1")
	c.operate(0, "topic show orders --json", "horizon") // Trimming needs a permission of its own.
	c.operate(0, "topic create scratch", "scratch")
	c.operate(0, "topic delete scratch", "")
	c.probesNeedNoCredential()
	c.othersAreKeptOut()

	c.nodes[0].Shutdown()
	c.operate(1, "publish orders --id order-2 --data desk --json", "CONFIRMATION_LEVEL_REPLICATED_SYNCED")
	c.operate(0, "receive billing --ack", "order-2")

	for _, instance := range c.instances {
		if err := instance.Terminate(rig.Context(t)); err != nil {
			t.Error(err)
		}
		if strings.Contains(strings.ToLower(instance.Log()), "permissions violation") {
			t.Error("nats.conf denies Waybill a subject that it uses")
		}
	}
}

// operate repeats an operator's command until its output has a phrase, since the cluster may be electing leaders.
func (c *cluster) operate(instance int, command, phrase string) {
	c.Helper()
	rig.Eventually(c, func(ctx context.Context) error {
		output, err := c.call(ctx, c.instances[instance], "operator/client", command)
		if strings.Contains(output, "already exists") {
			return nil
		}
		if err == nil && !strings.Contains(output, phrase) {
			return fmt.Errorf("waybill %s: no %q in %s", command, phrase, output)
		}
		return err
	})
}

func (c *cluster) probesNeedNoCredential() {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(rig.Must(os.ReadFile(c.file("operator/api-ca.pem")))(c))
	prober := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusOK, "/metrics": http.StatusUnauthorized} {
		response, err := prober.Get("https://" + c.instances[0].HTTPAddr + path)
		if err != nil {
			c.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != want {
			c.Errorf("%s answers %d, want %d", path, response.StatusCode, want)
		}
	}
}

func (c *cluster) othersAreKeptOut() {
	if output, _ := c.call(rig.Context(c), c.instances[0], "waybill/health", "publish orders --id x --data x"); !strings.Contains(output, "PERMISSION_DENIED") {
		c.Errorf("the health certificate was not denied a publish: %s", output)
	}
	connect := func(options ...nats.Option) error {
		conn, err := nats.Connect("tls://"+addressOf(c.nodes[1]), append(options, nats.RootCAs(c.file("nats/nats-ca.pem")))...)
		conn.Close()
		return err
	}
	as := func(name string) nats.Option { return nats.ClientCert(c.file(name+".pem"), c.file(name+".key")) }
	rig.Eventually(c, func(context.Context) error { return connect(as("waybill/nats-client")) })
	if connect() == nil || connect(as("operator/client")) == nil {
		c.Error("NATS accepts a client other than Waybill")
	}
}

func TestTheSystemdConfiguration(t *testing.T) {
	instance := rig.Must(procs.ForTest(t).NewWaybill(""))(t)
	config := adapt(t, "systemd/waybill.yaml", "/var/lib/waybill", instance.Dir)
	instance.Args = []string{"serve", "--config", config, "--listen", instance.Addr, "--http", instance.HTTPAddr}
	if err := errors.Join(instance.Restart(rig.Context(t)), instance.Terminate(rig.Context(t))); err != nil {
		t.Fatal(err)
	}
	rig.Must(os.Stat(filepath.Join(instance.Dir, "broker")))(t)
}
