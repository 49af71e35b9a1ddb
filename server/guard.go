package server

import (
	"context"
	"crypto/tls"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/waybill/waybill/internal/auth"
)

// RegisterService adds a service before Serve. Each of its methods also needs a line in rules.
func (s *Server) RegisterService(service *grpc.ServiceDesc, implementation any) {
	guarded := *service
	guarded.Methods = slices.Clone(service.Methods)
	for i, method := range service.Methods {
		name := "/" + service.ServiceName + "/" + method.MethodName
		guarded.Methods[i].Handler = s.authenticateFirst(name, method.Handler)
		s.methods[name] = localMethod{implementation: implementation, unary: method.Handler}
	}
	for _, stream := range service.Streams {
		if !stream.ClientStreams {
			s.methods["/"+service.ServiceName+"/"+stream.StreamName] = localMethod{implementation: implementation, stream: stream.Handler}
		}
	}
	s.grpc.RegisterService(&guarded, implementation)
}

// authenticateFirst turns a stranger away before their request is read. An interceptor runs only afterwards.
func (s *Server) authenticateFirst(method string, handler grpc.MethodHandler) grpc.MethodHandler {
	return func(implementation any, ctx context.Context, decode func(any) error, interceptor grpc.UnaryServerInterceptor) (any, error) {
		ctx, err := s.authenticate(ctx, method)
		if err != nil {
			return nil, err
		}
		return handler(implementation, ctx, decode, interceptor)
	}
}

// authenticate returns a context that has the caller, or a status.
func (s *Server) authenticate(ctx context.Context, method string) (context.Context, error) {
	if everyone := s.guard.Everyone(); everyone != nil {
		return auth.WithCaller(ctx, everyone), nil
	}
	caller, err := s.guard.Authenticate(ctx, metadata.ValueFromIncomingContext(ctx, "authorization"), connectionOf(ctx))
	if err != nil {
		s.audit.refused(ctx, method, err)
		return nil, statusOf(err)
	}
	return auth.WithCaller(ctx, caller), nil
}

func connectionOf(ctx context.Context) *tls.ConnectionState {
	if from, known := peer.FromContext(ctx); known {
		if info, encrypted := from.AuthInfo.(credentials.TLSInfo); encrypted {
			return new(info.State)
		}
	}
	return nil
}

func (s *Server) authorize(ctx context.Context, method string, rule rule, request any) error {
	err := rule.allows(auth.CallerOf(ctx), request)
	if err != nil {
		s.audit.refused(ctx, method, err)
	}
	return err
}

func (s *Server) guardUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	rule := rules[info.FullMethod]
	if rule.audience != everybody {
		if err := s.authorize(ctx, info.FullMethod, rule, request); err != nil {
			return nil, statusOf(err)
		}
	}
	response, err := handler(ctx, request)
	if err != nil {
		response, err = nil, statusOf(err)
	}
	if rule.audited {
		s.audit.acted(ctx, info.FullMethod, rule, request, response, err)
	}
	return response, err
}

func (s *Server) guardStream(implementation any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if rules[info.FullMethod].audience == everybody {
		return statusOf(handler(implementation, stream))
	}
	ctx, err := s.authenticate(stream.Context(), info.FullMethod)
	if err != nil {
		return err
	}
	return s.serveStream(ctx, implementation, stream, info, handler)
}

func (s *Server) serveStream(ctx context.Context, implementation any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	rule := rules[info.FullMethod]
	// A handler may send before it has read anything.
	if err := s.authorize(ctx, info.FullMethod, rule.withoutNeeds(), nil); err != nil {
		return statusOf(err)
	}
	guarded := &guardedStream{ServerStream: stream, ctx: ctx, server: s, info: info, rule: rule}
	err := statusOf(handler(implementation, guarded))
	if rule.audited && guarded.request != nil {
		s.audit.acted(ctx, info.FullMethod, rule, guarded.request, guarded.response, err)
	}
	return err
}

// guardedStream checks each request before the handler sees it.
type guardedStream struct {
	grpc.ServerStream
	ctx    context.Context
	server *Server
	info   *grpc.StreamServerInfo
	rule   rule
	// request and response are the last ones of a stream that has a single request.
	request, response any
}

func (g *guardedStream) Context() context.Context { return g.ctx }

func (g *guardedStream) RecvMsg(request any) error {
	if err := g.ServerStream.RecvMsg(request); err != nil {
		return err
	}
	if err := g.server.authorize(g.ctx, g.info.FullMethod, g.rule, request); err != nil {
		return err
	}
	if g.rule.firstOnly {
		g.rule = g.rule.withoutNeeds()
	}
	if !g.info.IsClientStream {
		g.request = request
	}
	return nil
}

// SendMsg always lets a two-way stream answer. What it has queued must get its result before a refusal ends the
// stream, since that status says that nothing unanswered was queued.
func (g *guardedStream) SendMsg(response any) error {
	if !g.info.IsClientStream {
		g.response = response
		if err := auth.CallerOf(g.ctx).Check(); err != nil {
			return err
		}
	}
	return g.ServerStream.SendMsg(response)
}
