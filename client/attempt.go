package client

import (
	"context"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/waybill/waybill/publish"
)

// rpc is a unary method of a generated stub.
type rpc[Request, Response any] func(context.Context, Request, ...grpc.CallOption) (Response, error)

type departuresKey struct{}

// departureWatch counts how often a call's headers were handed to a connection. No status code tells that:
// UNAVAILABLE also follows a break in mid-call.
type departureWatch struct{}

func (departureWatch) HandleRPC(ctx context.Context, event stats.RPCStats) {
	if _, departed := event.(*stats.OutHeader); departed {
		if count, watched := ctx.Value(departuresKey{}).(*atomic.Int32); watched {
			count.Add(1)
		}
	}
}

func (departureWatch) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (departureWatch) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (departureWatch) HandleConn(context.Context, stats.ConnStats)                       {}

// attempt makes a call once.
func attempt[Request, Response any](ctx context.Context, method rpc[Request, Response], request Request) (Response, *CallError) {
	var departures atomic.Int32
	response, err := method(context.WithValue(ctx, departuresKey{}, &departures), request)
	if err != nil {
		return response, newCallError(err, departures.Load())
	}
	return response, nil
}

// codeUnimplemented is for an address that answers, but not as a Waybill that has the method.
const codeUnimplemented publish.Code = "UNIMPLEMENTED"

// refusals are the statuses that the server returns before it has queued anything.
var refusals = map[codes.Code]publish.Code{
	codes.InvalidArgument:  publish.CodeInvalidArgument,
	codes.Unauthenticated:  publish.CodePermissionDenied,
	codes.PermissionDenied: publish.CodePermissionDenied,
	codes.Unimplemented:    codeUnimplemented,
}

// failure says why the call has no result, and whether the server may have acted on it all the same.
func (e *CallError) failure() (failure publish.Failure, inDoubt bool) {
	// A stream keeps the credential that it began with, and a new one may carry its successor.
	outlived := e.Code() == codes.Unauthenticated && e.departures > 1
	if code, refused := refusals[e.Code()]; refused && !outlived {
		// Only an empty code or an unknown enum value is an error.
		failure, _ = publish.NewFailure(code, e.status.Message(), publish.OriginLocal, publish.RetryNever)
		// A refusal speaks for the last departure only.
		return failure, e.departures > 1
	}
	if e.departures == 0 {
		return publish.CodeServerUnreachable.Failure(e.status.Message()), false
	}
	return publish.CodeResponseLost.Failure(e.status.Message()), true
}

// unusable stands for a response that arrived but breaks the contract, and so proves nothing.
func unusable(why string) *CallError {
	return newCallError(status.Error(codes.Internal, "the server's response is unusable: "+why), 1)
}
