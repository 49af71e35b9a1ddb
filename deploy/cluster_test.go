//go:build external

// Package deploy_test starts the shipped configurations, with only their addresses and paths changed. It needs OpenSSL 3.
package deploy_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/faultkit/procs"
)

// cluster is what compose.yaml and kustomization.yaml describe, on loopback.
type cluster struct {
	*testing.T
	certs     string
	nodes     []*natsserver.Server
	instances []*procs.Waybill
}

func startCluster(t *testing.T) *cluster {
	script := adapt(t, "make-certs.sh")
	if output, err := exec.Command("bash", script).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	c := &cluster{T: t, certs: filepath.Join(filepath.Dir(script), "certs")}
	var hosts []string
	routePorts := freePorts(t, 3)
	for i, port := range routePorts {
		hosts = append(hosts, fmt.Sprintf("nats-%d.nats:6222", i), "localhost:"+port)
	}
	for i, port := range routePorts {
		t.Setenv("NATS_NAME", fmt.Sprint("nats-", i))
		node := c.startNode(adapt(t, "nats.conf", append(hosts, "0.0.0.0:4222", "127.0.0.1:-1", "0.0.0.0:8222", "127.0.0.1:-1",
			"0.0.0.0:6222", "127.0.0.1:"+port, "/data", t.TempDir(), "/etc/nats/certs", c.file("nats"))...))
		c.nodes = append(c.nodes, node)
	}
	lab := procs.ForTest(t)
	for range 2 {
		c.instances = append(c.instances, c.startInstance(lab))
	}
	for _, instance := range c.instances {
		rig.Eventually(t, func(ctx context.Context) error {
			// This is the health check of compose.yaml.
			_, err := c.call(ctx, instance, "waybill/health", "status")
			return err
		})
	}
	return c
}

func (c *cluster) startNode(config string) *natsserver.Server {
	options := rig.Must(natsserver.ProcessConfigFile(config))(c)
	if !options.SyncAlways {
		c.Fatal("waybill.yaml says that NATS syncs always, and nats.conf does not")
	}
	options.NoSigs, options.NoLog = true, true
	node := rig.Must(natsserver.NewServer(options))(c)
	node.Start()
	c.Cleanup(node.Shutdown)
	rig.Eventually(c, func(context.Context) error {
		if node.Addr() == nil {
			return fmt.Errorf("%s is not listening", node.Name())
		}
		return nil
	})
	return node
}

func (c *cluster) startInstance(lab *procs.Lab) *procs.Waybill {
	instance := rig.Must(lab.NewWaybill(""))(c)
	changes := []string{"0.0.0.0:7600", instance.Addr, "0.0.0.0:7601", instance.HTTPAddr, "/var/lib/waybill", instance.Dir, "/etc/waybill/certs", c.file("waybill")}
	for i, node := range c.nodes {
		changes = append(changes, fmt.Sprintf("nats-%d.nats:4222", i), addressOf(node))
	}
	instance.Args = []string{"serve", "--config", adapt(c.T, "waybill.yaml", changes...)}
	if err := instance.Start(); err != nil {
		c.Fatal(err)
	}
	return instance
}

func addressOf(node *natsserver.Server) string {
	return fmt.Sprint("localhost:", node.Addr().(*net.TCPAddr).Port)
}

func (c *cluster) file(name string) string { return filepath.Join(c.certs, name) }

// call runs a client command with one of the certificates.
func (c *cluster) call(ctx context.Context, instance *procs.Waybill, caller, command string) (string, error) {
	args := append(strings.Fields(command), "--server", instance.Addr, "--ca", c.file("operator/api-ca.pem"),
		"--client-cert", c.file(caller+".pem"), "--client-key", c.file(caller+".key"))
	output, err := exec.CommandContext(ctx, rig.Must(procs.WaybillBinary())(c), args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("waybill %s: %w: %s", command, err, output)
	}
	return string(output), err
}

// adapt copies a shipped file to a new directory, with pairs of old and new text replaced.
func adapt(t *testing.T, name string, changes ...string) string {
	text := string(rig.Must(os.ReadFile(name))(t))
	for i := 0; i < len(changes); i += 2 {
		if !strings.Contains(text, changes[i]) {
			t.Fatalf("%s no longer has %q", name, changes[i])
		}
	}
	path := filepath.Join(t.TempDir(), filepath.Base(name))
	if err := os.WriteFile(path, []byte(strings.NewReplacer(changes...).Replace(text)), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func freePorts(t *testing.T, count int) (ports []string) {
	for range count {
		listener := rig.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
		defer listener.Close()
		ports = append(ports, fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}
