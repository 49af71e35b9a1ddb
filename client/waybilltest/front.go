package waybilltest

import (
	"errors"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/publish"
)

// missingTopic is where rejected publishes are sent.
const missingTopic = "waybilltest-forced-rejection"

var unaryPublishes = []string{
	waybillv1.PublisherService_Publish_FullMethodName,
	waybillv1.PublisherService_PublishBatch_FullMethodName,
	waybillv1.PublisherService_PublishAtomic_FullMethodName,
}

// opaque carries any message, as unknown fields.
type opaque = emptypb.Empty

// front is a gRPC proxy before the server. It is where requests and answers get lost.
type front struct {
	listener net.Listener
	server   *grpc.Server
	behind   *client.Client
	outcome  atomic.Int32
}

func startFront(target string) (*front, error) {
	behind, err := client.New(target)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, errors.Join(err, behind.Close())
	}
	f := &front{listener: listener, behind: behind}
	f.server = grpc.NewServer(grpc.UnknownServiceHandler(f.serve), grpc.MaxRecvMsgSize(publish.MaxRequestBytes),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second}))
	go func() { _ = f.server.Serve(listener) }()
	return f, nil
}

func (f *front) close() error {
	f.server.Stop()
	return f.behind.Close()
}

func (f *front) serve(_ any, caller grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(caller)
	headers, _ := metadata.FromIncomingContext(caller.Context())
	ctx := metadata.NewOutgoingContext(caller.Context(), headers)
	server, err := f.behind.Conn().NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err != nil {
		return err
	}
	switch {
	case slices.Contains(unaryPublishes, method):
		err = f.relayPublish(caller, server, true)
	case method == waybillv1.PublisherService_PublishStream_FullMethodName:
		for err == nil {
			err = f.relayPublish(caller, server, false)
		}
	default:
		go func() {
			_ = copyMessages(server, caller)
			_ = server.CloseSend()
		}()
		err = copyMessages(caller, server)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func copyMessages(to interface{ SendMsg(any) error }, from interface{ RecvMsg(any) error }) error {
	for {
		var message opaque
		if err := from.RecvMsg(&message); err != nil {
			return err
		}
		if err := to.SendMsg(&message); err != nil {
			return err
		}
	}
}

// relayPublish passes one request on and its answer back, as far as the forced outcome lets them get.
func (f *front) relayPublish(caller grpc.ServerStream, server grpc.ClientStream, unary bool) error {
	var request, response opaque
	if err := caller.RecvMsg(&request); err != nil {
		return err
	}
	outcome := Outcome(f.outcome.Load())
	if outcome == Rejected {
		if err := redirect(&request); err != nil {
			return err
		}
	}
	if outcome != AmbiguousNotStored {
		// The status of a call that has ended comes from RecvMsg.
		if _ = server.SendMsg(&request); unary {
			_ = server.CloseSend()
		}
		if err := server.RecvMsg(&response); err != nil {
			return err
		}
	}
	switch {
	case outcome == Confirmed || outcome == Rejected:
		return caller.SendMsg(&response)
	case unary:
		return status.Error(codes.Unavailable, "waybilltest lost the call")
	}
	// Breaking the stream would lose the requests behind this one too, so only the results are lost.
	return caller.SendMsg(&opaque{})
}

// redirect changes the topic, which is the same field of every publish request. Of two values, the later counts.
func redirect(request *opaque) error {
	topic, err := proto.Marshal(&waybillv1.PublishRequest{Topic: missingTopic})
	if err != nil {
		return err
	}
	return proto.UnmarshalOptions{Merge: true}.Unmarshal(topic, request)
}
