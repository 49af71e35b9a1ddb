// Package server serves Waybill's gRPC API. Once its rule allows a call, each handler converts, calls the service, and converts back.
package server

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/push/dispatch"
	"github.com/waybill/waybill/internal/service"
	"github.com/waybill/waybill/publish"
)

const (
	// MaxStreamsPerConnection bounds the calls that one connection has open. A client queues the rest.
	MaxStreamsPerConnection = 4096
	healthInterval          = 50 * time.Millisecond
	// certificateConnectionAge moves new calls to a new connection, without cutting any. A client that has renewed
	// its certificate would otherwise keep the connection of the old one, and be refused once that expires.
	certificateConnectionAge = 5 * time.Minute
)

// Options configures a Server.
type Options struct {
	Service *service.Service
	Push    *dispatch.Dispatcher
	Logger  *slog.Logger
	Version string
	// Guard gives the TLS settings and authenticates callers. Without one, everyone may do everything.
	Guard *auth.Guard
	// Keepalive is how long a connection is idle before it is pinged. The default is 30 seconds.
	Keepalive time.Duration
	// GRPC is added to the server's own options. Its interceptors see only calls that are allowed to begin.
	GRPC []grpc.ServerOption
}

// Server is the gRPC server of one instance.
type Server struct {
	options Options
	service *service.Service
	guard   *auth.Guard
	audit   *audit
	// methods is what Call can reach, by full name.
	methods map[string]localMethod
	grpc    *grpc.Server
	health  *health.Server
	// draining ends when a shutdown begins.
	draining   context.Context
	beginDrain context.CancelFunc
}

// New registers every service, with health and reflection.
func New(options Options) *Server {
	s := &Server{options: options, service: options.Service, health: health.NewServer(), methods: map[string]localMethod{}}
	s.guard, s.audit = cmp.Or(options.Guard, auth.Open()), newAudit(options.Logger)
	s.draining, s.beginDrain = context.WithCancel(context.Background())
	s.grpc = grpc.NewServer(slices.Concat(s.transportOptions(), []grpc.ServerOption{
		grpc.MaxRecvMsgSize(publish.MaxRequestBytes),
		grpc.MaxConcurrentStreams(MaxStreamsPerConnection),
		// Fixed windows save the pings with which gRPC would otherwise measure the link during every call.
		grpc.StaticStreamWindowSize(1 << 20), grpc.StaticConnWindowSize(8 << 20),
		// Long-lived workers keep their grown stacks.
		grpc.NumStreamWorkers(128),
		grpc.WaitForHandlers(true),
		// Clients may send pings of their own.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.ChainUnaryInterceptor(s.guardUnary), grpc.ChainStreamInterceptor(s.guardStream),
	}, options.GRPC)...)
	waybillv1.RegisterPublisherServiceServer(s, publisherServer{Server: s})
	waybillv1.RegisterSubscriberServiceServer(s, subscriberServer{Server: s})
	waybillv1.RegisterEvidenceServiceServer(s, evidenceServer{Server: s})
	waybillv1.RegisterDeadLetterServiceServer(s, deadLetterServer{Server: s})
	waybillv1.RegisterAdminServiceServer(s, adminServer{Server: s})
	waybillv1.RegisterPushServiceServer(s, pushServer{Server: s})
	grpc_health_v1.RegisterHealthServer(s.grpc, healthServer{s.health, s.draining})
	reflection.Register(s.grpc)
	return s
}

func (s *Server) transportOptions() (options []grpc.ServerOption) {
	if config := s.guard.GRPCTLS(); config != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(config)))
	}
	// Pings keep idle streams alive through proxies.
	parameters := keepalive.ServerParameters{Time: cmp.Or(s.options.Keepalive, 30*time.Second), Timeout: 20 * time.Second}
	if s.guard.UsesClientCertificates() {
		parameters.MaxConnectionAge = certificateConnectionAge
	}
	return append(options, grpc.KeepaliveParams(parameters))
}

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
