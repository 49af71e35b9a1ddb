// Package natsnode runs NATS in this process on a loopback port, so that a proxy can stand between it and Waybill.
package natsnode

import (
	"crypto/rand"
	"errors"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Node is a JetStream server that syncs every write.
type Node struct {
	// Token is what a client needs to connect.
	Token  string
	server *server.Server
}

// Start returns a node that is ready, with its streams in dir. Close it.
func Start(dir string) (*Node, error) {
	token := rand.Text()
	running, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, Authorization: token, NoSigs: true, NoLog: true, JetStream: true, SyncAlways: true, StoreDir: dir,
	})
	if err != nil {
		return nil, err
	}
	node := &Node{Token: token, server: running}
	if running.Start(); !running.ReadyForConnections(time.Minute) {
		node.Close()
		return nil, errors.New("NATS did not become ready")
	}
	return node, nil
}

// Addr is the host:port to connect to.
func (n *Node) Addr() string { return n.server.Addr().String() }

// Close stops the node and waits for it.
func (n *Node) Close() {
	n.server.Shutdown()
	n.server.WaitForShutdown()
}
