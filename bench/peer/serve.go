// Package peer has the servers that Waybill is compared with. They serve the publish and receive calls of its API,
// and answer with no more than a completion.
package peer

import (
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/heappace"
	"github.com/waybill/waybill/publish"
)

// Command is the first argument with which the benchmark's program becomes a peer.
const Command = "serve-peer"

// The kinds of peer.
const (
	// Dapr sends raw payloads, its fastest setting, which gives up deduplication.
	Dapr = "dapr"
	// DaprCloudEvents wraps each message in a CloudEvent, as Dapr does by default.
	DaprCloudEvents = "dapr-cloudevents"
	// Echo stores nothing.
	Echo = "echo"
)

// A response holds at most this many deliveries, and ends at this much data, as Waybill's do.
const (
	maxDeliveries    = 1000
	maxDeliveryBytes = 2 << 20
)

var (
	confirmed = &waybillv1.PublishResult{Completion: waybillv1.PublishCompletion_PUBLISH_COMPLETION_CONFIRMED}
	settled   = &waybillv1.SettlementResult{Completion: waybillv1.SettlementCompletion_SETTLEMENT_COMPLETION_SETTLED}
)

type service interface {
	waybillv1.PublisherServiceServer
	waybillv1.SubscriberServiceServer
}

type unimplemented struct {
	waybillv1.UnimplementedPublisherServiceServer
	waybillv1.UnimplementedSubscriberServiceServer
}

// Serve takes a kind, a NATS URL and a payload size. It prints its address and serves until standard input ends.
func Serve(args []string) error {
	if len(args) != 3 {
		return fmt.Errorf("usage: %s KIND NATS_URL PAYLOAD", Command)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	if args[0] == Webhook {
		fmt.Println(listener.Addr())
		return serveWebhook(listener)
	}
	heappace.Start()
	served, err := newService(args[0], args[1], args[2])
	if err != nil {
		return err
	}
	server := grpc.NewServer(tuning()...)
	waybillv1.RegisterPublisherServiceServer(server, served)
	waybillv1.RegisterSubscriberServiceServer(server, served)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		server.Stop()
	}()
	fmt.Println(listener.Addr())
	return server.Serve(listener)
}

func newService(kind, natsURL, payload string) (service, error) {
	switch kind {
	case Dapr, DaprCloudEvents:
		return newDapr(natsURL, kind == DaprCloudEvents)
	case Echo:
		size, err := strconv.Atoi(payload)
		return echo{data: make([]byte, size)}, err
	}
	return nil, fmt.Errorf("no peer is called %q", kind)
}

// tuning is that of Waybill's own gRPC server.
func tuning() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.MaxRecvMsgSize(publish.MaxRequestBytes),
		grpc.MaxConcurrentStreams(4096),
		grpc.StaticStreamWindowSize(1 << 20), grpc.StaticConnWindowSize(8 << 20),
		grpc.NumStreamWorkers(128),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 30 * time.Second, Timeout: 20 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	}
}

func times[Result any](count int, result Result) []Result {
	return slices.Repeat([]Result{result}, count)
}
