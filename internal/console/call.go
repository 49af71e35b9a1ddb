package console

import (
	"context"
	"io"
	"mime"
	"net/http"
	"path"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	v1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/auth"
)

const (
	// maxRequestBytes has room for the largest message, in base64.
	maxRequestBytes = 2 << 20
	maxCalls        = 256
	// transferTimeout bounds how long a browser takes to send a request, or to read one response.
	transferTimeout = 30 * time.Second
	// changeHeader carries a random key with each call that changes something.
	changeHeader      = "Waybill-Change"
	maxChangeKeyBytes = 64
	rememberedChanges = 16384
)

// methods is the part of the API that the pages use.
var methods = []string{
	v1.AdminService_GetServerInfo_FullMethodName,
	v1.AdminService_ListTopics_FullMethodName,
	v1.AdminService_ListSubscriptions_FullMethodName,
	v1.AdminService_GetSubscription_FullMethodName,
	v1.AdminService_PauseSubscription_FullMethodName,
	v1.AdminService_ResumeSubscription_FullMethodName,
	v1.AdminService_SeekSubscription_FullMethodName,
	v1.AdminService_PeekSubscription_FullMethodName,
	v1.AdminService_TraceMessage_FullMethodName,
	v1.PublisherService_Publish_FullMethodName,
	v1.EvidenceService_Lookup_FullMethodName,
	v1.EvidenceService_Resolve_FullMethodName,
	v1.EvidenceService_ListUnresolved_FullMethodName,
	v1.DeadLetterService_ListDeadLetters_FullMethodName,
	v1.DeadLetterService_GetDeadLetter_FullMethodName,
	v1.DeadLetterService_RedriveDeadLetters_FullMethodName,
	v1.DeadLetterService_DiscardDeadLetters_FullMethodName,
	v1.PushService_ListPushDeliveries_FullMethodName,
	v1.PushService_ResolvePushDelivery_FullMethodName,
	v1.PushService_ListProviders_FullMethodName,
}

// handler answers one call. Its error is a gRPC status.
type handler func(ctx context.Context, request []byte, out *reply) error

func (c *Console) serveCall(w http.ResponseWriter, r *http.Request) {
	out := newReply(w)
	out.end(c.call(r, out))
}

func (c *Console) call(r *http.Request, out *reply) error {
	name := r.PathValue("method")
	handle := c.handlerOf(name)
	if handle == nil {
		return status.Error(codes.Unimplemented, "the console has no such method")
	}
	ctx, err := c.options.API.AuthenticateHTTP(r, name)
	if err != nil {
		return err
	}
	request, err := readRequest(out.w, r)
	if err != nil {
		return err
	}
	if err := c.checkFirstArrival(r.Header.Get(changeHeader)); err != nil {
		return err
	}
	if !c.calls.TryAcquire(1) {
		return status.Error(codes.Unavailable, "the console has too many calls under way, or the server is shutting down")
	}
	defer c.calls.Release(1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.open, func() { cancel(); out.hurry() })()
	return handle(ctx, request, out)
}

// handlerOf is nil for an unknown name.
func (c *Console) handlerOf(name string) handler {
	switch name {
	case "GetSession":
		return c.getSession
	case "GetHistory":
		return c.options.History.get
	}
	index := slices.IndexFunc(methods, func(method string) bool { return path.Base(method) == name })
	if index < 0 {
		return nil
	}
	return func(ctx context.Context, request []byte, out *reply) error {
		fill := func(empty proto.Message) error { return protojson.Unmarshal(request, empty) }
		return c.options.API.Call(ctx, methods[index], fill, out.sendProto)
	}
}

func readRequest(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	// No form can send this type, so it also stops a cross-site post from a browser too old to say where it comes from.
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != "application/json" {
		return nil, status.Error(codes.InvalidArgument, "the content type must be application/json")
	}
	request, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "the request must arrive within %s and hold at most %d bytes: %v", transferTimeout, maxRequestBytes, err)
	}
	// The deadline that protect set would otherwise end a long call.
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
	return request, nil
}

// checkFirstArrival lets a change run once. A browser silently sends a request again when a kept connection breaks,
// and the page would take the answer to the repeat, perhaps a refusal, for the answer to both.
func (c *Console) checkFirstArrival(key string) error {
	if key == "" {
		return nil
	}
	if len(key) > maxChangeKeyBytes {
		return status.Errorf(codes.InvalidArgument, "%s is longer than %d bytes", changeHeader, maxChangeKeyBytes)
	}
	if repeated, _ := c.seen.ContainsOrAdd(key, struct{}{}); repeated {
		return status.Error(codes.Aborted, "the connection broke, and the answer to this request was lost")
	}
	return nil
}

func (c *Console) getSession(ctx context.Context, _ []byte, out *reply) error {
	return out.send(struct {
		Caller string `json:"caller"`
	}{auth.CallerOf(ctx).Name()})
}
