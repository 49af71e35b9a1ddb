package server

import (
	"cmp"
	"context"
	"log/slog"
	"path"
	"sync/atomic"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/publish"
)

const (
	maxAuditedBytes = 2048
	// Anyone who reaches the port can cause refusals, so they must not be able to fill the log.
	refusalsLoggedPerSecond = 5
	refusalsLoggedAtOnce    = 100
)

// audit logs who changed what, and who was refused.
type audit struct {
	logger   *slog.Logger
	refusals *rate.Limiter
	unlogged atomic.Int64
}

func newAudit(logger *slog.Logger) *audit {
	return &audit{logger: cmp.Or(logger, slog.New(slog.DiscardHandler)), refusals: rate.NewLimiter(refusalsLoggedPerSecond, refusalsLoggedAtOnce)}
}

func whoAndWhat(ctx context.Context, method string) []any {
	attributes := []any{"method", path.Base(method), "caller", auth.CallerOf(ctx).Name()}
	if from, known := peer.FromContext(ctx); known {
		attributes = append(attributes, "peer", from.Addr.String())
	}
	return attributes
}

func (a *audit) refused(ctx context.Context, method string, cause error) {
	if !a.refusals.Allow() {
		a.unlogged.Add(1)
		return
	}
	attributes := append(whoAndWhat(ctx, method), "cause", cause.Error())
	if skipped := a.unlogged.Swap(0); skipped > 0 {
		attributes = append(attributes, "not_logged", skipped)
	}
	a.logger.WarnContext(ctx, "access refused", attributes...)
}

// acted logs a call that was allowed, however it ended: one that timed out may still have taken effect.
func (a *audit) acted(ctx context.Context, method string, rule rule, request, response any, err error) {
	attributes := whoAndWhat(ctx, method)
	for _, need := range rule.needs {
		name, _ := need.nameIn(request)
		attributes = append(attributes, string(need.kind), publish.Clip(name, maxAuditedBytes))
	}
	if message, isProto := request.(proto.Message); isProto {
		encoded, _ := protojson.Marshal(message) // A request that cannot be shown is logged by its names.
		attributes = append(attributes, "request", publish.Clip(string(encoded), maxAuditedBytes))
	}
	attributes = append(attributes, "status", status.Code(err).String())
	switch response := response.(type) {
	case *waybillv1.ResolveResponse:
		if finding, err := convert.FindingFromProto(response.GetFinding()); err == nil {
			attributes = append(attributes, "finding", finding.Holding().String())
		}
	case interface{ GetProgress() *waybillv1.Progress }:
		attributes = append(attributes, "done", response.GetProgress().GetDone())
	}
	a.logger.InfoContext(ctx, "audit", attributes...)
}
