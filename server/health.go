package server

import (
	"context"
	"time"

	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
)

func (s *Server) followReadiness() {
	ticker := time.NewTicker(healthInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.draining.Done():
			return
		case <-ticker.C:
			s.setHealth()
		}
	}
}

func (s *Server) setHealth() {
	status := grpc_health_v1.HealthCheckResponse_NOT_SERVING
	if s.service.Ready() {
		status = grpc_health_v1.HealthCheckResponse_SERVING
	}
	s.health.SetServingStatus("", status)
	for name := range s.grpc.GetServiceInfo() {
		s.health.SetServingStatus(name, status)
	}
}

// healthServer ends its watches at a shutdown, which would otherwise wait for them.
type healthServer struct {
	*health.Server
	draining context.Context
}

func (h healthServer) Watch(request *grpc_health_v1.HealthCheckRequest, stream grpc_health_v1.Health_WatchServer) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	defer context.AfterFunc(h.draining, func() { time.AfterFunc(quietPeriod, cancel) })()
	return h.Server.Watch(request, watchStream{stream, ctx})
}

type watchStream struct {
	grpc_health_v1.Health_WatchServer
	ctx context.Context
}

func (w watchStream) Context() context.Context { return w.ctx }
