package rows

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/waybill/waybill/bench/load"
	"github.com/waybill/waybill/bench/peer"
	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/faultkit/procs"
)

const startPatience = 30 * time.Second

// system is something that runs and can be put under load.
type system struct {
	load.Store
	name    string
	address string
	callers []load.Caller
	// brokers is nil if the system has no broker process.
	brokers *procs.NATS
	// A Waybill has instances and a client, and a peer has a process.
	instances []*procs.Waybill
	client    *client.Client
	process   *os.Process
}

func (s *system) pids() (pids []int) {
	for _, instance := range s.instances {
		pids = append(pids, instance.PID())
	}
	if s.process != nil {
		pids = append(pids, s.process.Pid)
	}
	return pids
}

func (s *system) brokerPIDs() (pids []int) {
	if s.brokers != nil {
		for _, node := range s.brokers.Nodes {
			pids = append(pids, node.PID())
		}
	}
	return pids
}

// named is the same system under another name.
func (s *system) named(name string) *system {
	renamed := *s
	renamed.name = name
	return &renamed
}

// launch says how a Waybill differs from one with its defaults on the cell's NATS.
type launch struct {
	embedded bool
	// natsURL is another way to a broker.
	natsURL   string
	args, env []string
	// token is sent with every call.
	token string
}

func (c *cell) waybill() *system { return c.waybillWith(launch{}) }

func (c *cell) waybillWith(how launch) *system {
	s := &system{name: "Waybill", brokers: c.nats}
	if how.embedded {
		s.brokers = nil
	} else if how.natsURL == "" {
		how.natsURL = c.nats.URL()
	}
	instance, err := c.lab.NewWaybill(how.natsURL, how.args...)
	if !c.ok(err) {
		return s
	}
	instance.Env = how.env
	if !c.ok(instance.Start()) {
		return s
	}
	if s.client, err = client.New(instance.Addr, client.WithToken(how.token)); !c.ok(err) {
		return s
	}
	c.undo = append(c.undo, func() { s.client.Close() })
	if !c.ok(c.awaitDurable(s, instance)) {
		return s
	}
	s.Store, s.address, s.instances = load.Waybill{Client: s.client}, instance.Addr, []*procs.Waybill{instance}
	var options []grpc.DialOption
	if how.token != "" {
		options = append(options, grpc.WithPerRPCCredentials(bearer{"authorization": "Bearer " + how.token}))
	}
	s.callers = []load.Caller{load.NewStubs(c.dial(s.address, options...))}
	return s
}

// awaitDurable waits until the instance is ready and confirms only what is synced. The lab's own probe has no token.
func (c *cell) awaitDurable(s *system, instance *procs.Waybill) error {
	wanted := waybillv1.ConfirmationLevel_CONFIRMATION_LEVEL_SYNCED
	if len(s.brokerPIDs()) > 1 {
		wanted = waybillv1.ConfirmationLevel_CONFIRMATION_LEVEL_REPLICATED_SYNCED
	}
	ctx, cancel := context.WithTimeout(c.ctx, startPatience)
	defer cancel()
	err := procs.Await(ctx, func(ctx context.Context) error {
		info, err := s.client.ServerInfo(ctx)
		if err == nil && (!info.GetReady() || info.GetConfirmationLevel() != wanted) {
			return fmt.Errorf("it says %v", info)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%s is not ready at %s: %w\n%s", instance.Name, wanted, err, instance.Log())
	}
	return nil
}

func (c *cell) dapr() *system { return c.daprAs("Dapr", peer.Dapr, nil) }

func (c *cell) daprAs(name, kind string, envelope func(string, *waybillv1.Message) ([]byte, error)) *system {
	s, store := c.startPeer(name, kind), c.jetStream()
	store.Envelope = envelope
	s.Store, s.brokers = store, c.nats
	s.callers = []load.Caller{load.BulkStubs{Stubs: load.NewStubs(c.dial(s.address))}}
	return s
}

// references are shown beside the two sides of a main shape.
func (c *cell) references() []*system {
	plain, echo := c.jetStream(), c.startPeer("gRPC echo", peer.Echo)
	echo.Store, echo.callers = load.Nowhere{}, []load.Caller{load.NewStubs(c.dial(echo.address))}
	return []*system{
		c.daprAs("Dapr with CloudEvents", peer.DaprCloudEvents, peer.CloudEvent),
		{name: "nats.go", Store: plain, callers: []load.Caller{plain}, brokers: c.nats},
		echo,
	}
}

func (c *cell) jetStream() load.JetStream {
	conn, err := nats.Connect(c.nats.URL())
	if !c.ok(err) {
		return load.JetStream{}
	}
	c.undo = append(c.undo, conn.Close)
	api, err := jetstream.New(conn)
	c.ok(err)
	return load.JetStream{API: api, Replicas: len(c.nats.Nodes)}
}

// startPeer runs this program again as a peer, which ends with its standard input and so cannot outlive the benchmark.
func (c *cell) startPeer(name, kind string) *system {
	s := &system{name: name}
	program, err := os.Executable()
	c.ok(err)
	command := exec.Command(program, peer.Command, kind, c.nats.URL(), strconv.Itoa(c.source.Payload))
	command.Stderr = os.Stderr
	input, err := command.StdinPipe()
	c.ok(err)
	output, err := command.StdoutPipe()
	if !c.ok(err) || !c.ok(command.Start()) {
		return s
	}
	c.undo = append(c.undo, func() { input.Close(); _ = command.Wait() })
	address, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		c.fail(fmt.Errorf("the peer %s did not start: %w", kind, err))
	}
	s.address, s.process = strings.TrimSpace(address), command.Process
	return s
}

// dial returns an established connection with gRPC's default settings.
func (c *cell) dial(address string, options ...grpc.DialOption) *grpc.ClientConn {
	conn, err := grpc.NewClient(address, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if !c.ok(err) {
		return nil
	}
	c.undo = append(c.undo, func() { conn.Close() })
	conn.Connect()
	for state := conn.GetState(); state != connectivity.Ready && conn.WaitForStateChange(c.ctx, state); {
		state = conn.GetState()
	}
	return conn
}
