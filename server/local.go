package server

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/waybill/waybill/internal/problem"
)

// localMethod has one of the two handlers.
type localMethod struct {
	implementation any
	unary          grpc.MethodHandler
	stream         grpc.StreamHandler
}

// Call runs a unary or server-streaming method in this process, with the rules and the audit log of a gRPC call.
// The caller is the context's, as Guard.Protect or auth.WithCaller put it there. Fill is given the empty request,
// and send each response. The error is a gRPC status.
func (s *Server) Call(ctx context.Context, fullMethod string, fill, send func(proto.Message) error) error {
	method, found := s.methods[fullMethod]
	if !found {
		return status.Error(codes.Unimplemented, "there is no such unary or server-streaming method")
	}
	stream := localStream{ctx, fill, send}
	if method.stream != nil {
		return s.serveStream(ctx, method.implementation, stream, &grpc.StreamServerInfo{FullMethod: fullMethod, IsServerStream: true}, method.stream)
	}
	response, err := method.unary(method.implementation, ctx, stream.RecvMsg, s.guardUnary)
	if err == nil {
		err = stream.SendMsg(response)
	}
	return statusOf(err)
}

type localStream struct {
	ctx        context.Context
	fill, send func(proto.Message) error
}

func (l localStream) Context() context.Context { return l.ctx }

func (l localStream) RecvMsg(request any) error {
	if err := l.fill(request.(proto.Message)); err != nil {
		return problem.InvalidArgument.Errorf("%v", err)
	}
	return nil
}

func (l localStream) SendMsg(response any) error {
	if err := l.send(response.(proto.Message)); err != nil {
		return status.Error(codes.Canceled, err.Error())
	}
	return nil
}

func (localStream) SetHeader(metadata.MD) error  { return nil }
func (localStream) SendHeader(metadata.MD) error { return nil }
func (localStream) SetTrailer(metadata.MD)       {}
