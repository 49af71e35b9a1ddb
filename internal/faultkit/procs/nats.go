package procs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/waybill/waybill/internal/faultkit/proxy"
)

// NATS is one nats-server or a cluster, with JetStream, `sync_interval: always` and otherwise default settings.
type NATS struct{ Nodes []*Node }

// Node is one nats-server.
type Node struct {
	*Process
	// Addr is where clients connect, as host:port.
	Addr                   string
	routeAddr, monitorAddr string
	// Routes carry all of its traffic with other nodes, in a cluster from StartSplittableNATS.
	Routes []*proxy.Proxy
}

// StartNATS starts that many nodes and waits until streams can be created on all of them.
func (l *Lab) StartNATS(ctx context.Context, nodes int) (*NATS, error) {
	return l.startNATS(ctx, nodes, false)
}

// StartSplittableNATS is StartNATS with a proxy on each route, so that a node can be cut off from its peers.
func (l *Lab) StartSplittableNATS(ctx context.Context, nodes int) (*NATS, error) {
	return l.startNATS(ctx, nodes, true)
}

func (l *Lab) startNATS(ctx context.Context, nodes int, splittable bool) (*NATS, error) {
	program, err := NATSBinary()
	if err != nil {
		return nil, err
	}
	n := &NATS{}
	for range nodes {
		process, err := l.newProcess("nats", program)
		if err != nil {
			return nil, err
		}
		node := &Node{Process: process}
		node.probe = node.askHealth
		if err := l.reserve(&node.Addr, &node.routeAddr, &node.monitorAddr); err != nil {
			return nil, err
		}
		n.Nodes = append(n.Nodes, node)
	}
	for _, node := range n.Nodes {
		config, err := l.configure(node, n.Nodes, splittable)
		if err != nil {
			return nil, err
		}
		file := filepath.Join(node.Dir, "nats.conf")
		node.Args = []string{"--config", file}
		if err := errors.Join(os.WriteFile(file, []byte(config), 0o600), node.Start()); err != nil {
			return nil, err
		}
	}
	if err := n.WaitReady(ctx); err != nil {
		return nil, err
	}
	return n, Await(ctx, n.placeStream)
}

func (l *Lab) configure(node *Node, all []*Node, splittable bool) (string, error) {
	config := fmt.Sprintf("server_name: %s\nlisten: %q\nhttp: %q\njetstream {store_dir: %q, sync_interval: always}\n",
		node.Name, node.Addr, node.monitorAddr, filepath.ToSlash(node.Dir))
	if len(all) == 1 {
		return config, nil
	}
	var routes []string
	for _, peer := range all {
		addr := peer.routeAddr
		if splittable && peer != node {
			p, err := l.StartProxy(addr, proxy.Opaque)
			if err != nil {
				return "", err
			}
			addr, node.Routes, peer.Routes = p.Addr(), append(node.Routes, p), append(peer.Routes, p)
		}
		routes = append(routes, fmt.Sprintf("%q", "nats://"+addr))
	}
	// Nodes tell each other of their peers. An address where nothing listens keeps them from going around the proxies.
	advertised := node.routeAddr
	if splittable {
		if err := l.reserve(&advertised); err != nil {
			return "", err
		}
	}
	return config + fmt.Sprintf("cluster {name: lab, listen: %q, advertise: %q, routes: [%s]}\n", node.routeAddr, advertised, strings.Join(routes, ", ")), nil
}

// URL lists every node, as --nats and nats.Connect take it.
func (n *NATS) URL() string {
	var urls []string
	for _, node := range n.Nodes {
		urls = append(urls, "nats://"+node.Addr)
	}
	return strings.Join(urls, ",")
}

// WaitReady waits until every node is healthy, which on a cluster means caught up with a leader.
func (n *NATS) WaitReady(ctx context.Context) error {
	for _, node := range n.Nodes {
		if err := node.WaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (node *Node) askHealth(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+node.monitorAddr+"/healthz", nil)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("/healthz says %s", body)
	}
	return err
}

// placeStream proves that the cluster's leader knows every node, which health alone does not.
func (n *NATS) placeStream(ctx context.Context) error {
	const name = "lab-probe"
	return n.withJetStream(func(js jetstream.JetStream) error {
		if _, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: name, Replicas: len(n.Nodes), Storage: jetstream.MemoryStorage}); err != nil {
			return err
		}
		return js.DeleteStream(ctx, name)
	})
}

// Leaders returns the node that leads each stream, by stream name. Streams without a leader are left out.
func (n *NATS) Leaders(ctx context.Context) (map[string]*Node, error) {
	leaders := map[string]*Node{}
	return leaders, n.withJetStream(func(js jetstream.JetStream) error {
		streams := js.ListStreams(ctx)
		for info := range streams.Info() {
			for _, node := range n.Nodes {
				if len(n.Nodes) == 1 || info.Cluster != nil && info.Cluster.Leader == node.Name {
					leaders[info.Config.Name] = node
				}
			}
		}
		return streams.Err()
	})
}

// StepDown makes the leader of a replicated stream hand over to another node.
func (n *NATS) StepDown(ctx context.Context, stream string) error {
	return n.withJetStream(func(js jetstream.JetStream) error {
		reply, err := js.Conn().RequestWithContext(ctx, "$JS.API.STREAM.LEADER.STEPDOWN."+stream, nil)
		if err != nil {
			return err
		}
		var answer struct{ Error *jetstream.APIError }
		if err := json.Unmarshal(reply.Data, &answer); err != nil || answer.Error == nil {
			return err
		}
		return answer.Error
	})
}

func (n *NATS) withJetStream(use func(jetstream.JetStream) error) error {
	conn, err := nats.Connect(n.URL(), nats.NoReconnect())
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	return use(js)
}
