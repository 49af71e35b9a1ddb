// Package server serves Waybill's gRPC API. Each handler converts, calls the service, and converts back.
package server

import (
	"context"
	"log/slog"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/service"
	"github.com/waybill/waybill/publish"
)

const (
	// MaxStreamsPerConnection bounds the calls that one connection has open. A client queues the rest.
	MaxStreamsPerConnection = 4096
	healthInterval          = 50 * time.Millisecond
)

// Options configures a Server.
type Options struct {
	Service *service.Service
	Logger  *slog.Logger
	Version string
	// Guard gives the TLS settings and authenticates callers. Without one, everyone may do everything.
	Guard *auth.Guard
	// GRPC is added to the server's own options.
	GRPC []grpc.ServerOption
}

// Server is the gRPC server of one instance.
type Server struct {
	options Options
	service *service.Service
	grpc    *grpc.Server
	health  *health.Server
	// draining ends when a shutdown begins.
	draining   context.Context
	beginDrain context.CancelFunc
}

// New registers every service, with health and reflection.
func New(options Options) *Server {
	s := &Server{options: options, service: options.Service, health: health.NewServer()}
	s.draining, s.beginDrain = context.WithCancel(context.Background())
	s.grpc = grpc.NewServer(append([]grpc.ServerOption{
		grpc.MaxRecvMsgSize(publish.MaxRequestBytes),
		grpc.MaxConcurrentStreams(MaxStreamsPerConnection),
		// Fixed windows save the pings with which gRPC would otherwise measure the link during every call.
		grpc.StaticStreamWindowSize(1 << 20), grpc.StaticConnWindowSize(8 << 20),
		// Long-lived workers keep their grown stacks.
		grpc.NumStreamWorkers(128),
		grpc.WaitForHandlers(true),
		// Pings keep idle streams alive through proxies, and clients may send their own.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 30 * time.Second, Timeout: 20 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.ChainUnaryInterceptor(unaryStatus), grpc.ChainStreamInterceptor(streamStatus),
	}, options.GRPC...)...)
	waybillv1.RegisterPublisherServiceServer(s.grpc, publisherServer{Server: s})
	waybillv1.RegisterSubscriberServiceServer(s.grpc, subscriberServer{Server: s})
	waybillv1.RegisterEvidenceServiceServer(s.grpc, evidenceServer{Server: s})
	waybillv1.RegisterDeadLetterServiceServer(s.grpc, deadLetterServer{Server: s})
	waybillv1.RegisterAdminServiceServer(s.grpc, adminServer{Server: s})
	grpc_health_v1.RegisterHealthServer(s.grpc, healthServer{s.health, s.draining})
	reflection.Register(s.grpc)
	return s
}

// Registrar lets further services be added before Serve.
func (s *Server) Registrar() grpc.ServiceRegistrar { return s.grpc }

// Serve accepts connections until Shutdown. It may be called for several listeners.
func (s *Server) Serve(listener net.Listener) error {
	s.setHealth()
	go s.followReadiness()
	return s.grpc.Serve(listener)
}

// Shutdown refuses new publishes, answers what is under way and ends the streams. When ctx ends it cuts what is left.
func (s *Server) Shutdown(ctx context.Context) {
	s.health.Shutdown()
	s.service.Drain()
	s.beginDrain()
	defer context.AfterFunc(ctx, s.grpc.Stop)()
	s.grpc.GracefulStop()
}
