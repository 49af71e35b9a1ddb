package console

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// reply is a line of JSON for each response, and then one for the status. Without that last line, a page
// knows that it has lost the answer.
type reply struct {
	w       http.ResponseWriter
	control *http.ResponseController
	begun   bool
	hurried atomic.Bool
}

// httpStatuses are for proxies' logs. The pages read the status line.
var httpStatuses = map[codes.Code]int{
	codes.OK:                 http.StatusOK,
	codes.InvalidArgument:    http.StatusBadRequest,
	codes.Unauthenticated:    http.StatusUnauthorized,
	codes.PermissionDenied:   http.StatusForbidden,
	codes.NotFound:           http.StatusNotFound,
	codes.Unimplemented:      http.StatusNotFound,
	codes.Aborted:            http.StatusConflict,
	codes.FailedPrecondition: http.StatusConflict,
	codes.ResourceExhausted:  http.StatusTooManyRequests,
	codes.Unavailable:        http.StatusServiceUnavailable,
}

func newReply(w http.ResponseWriter) *reply {
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("Cache-Control", "no-store")
	return &reply{w: w, control: http.NewResponseController(w)}
}

func forbidCall(w http.ResponseWriter, cause error) {
	newReply(w).end(status.Error(codes.PermissionDenied, cause.Error()))
}

func (r *reply) sendProto(response proto.Message) error {
	encoded, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(response)
	if err != nil {
		return err
	}
	return r.writeLine("response", encoded)
}

func (r *reply) send(response any) error {
	encoded, err := json.Marshal(response)
	if err != nil {
		return err
	}
	return r.writeLine("response", encoded)
}

func (r *reply) end(err error) {
	ending := status.Convert(err)
	if !r.begun {
		httpStatus, known := httpStatuses[ending.Code()]
		if !known {
			httpStatus = http.StatusInternalServerError
		}
		if httpStatus == http.StatusUnauthorized {
			r.w.Header().Set("WWW-Authenticate", `Bearer realm="waybill"`)
		}
		r.w.WriteHeader(httpStatus)
	}
	// Strings always encode, and a browser that has gone cannot be told so.
	encoded, _ := json.Marshal(map[string]string{"code": code.Code(ending.Code()).String(), "message": ending.Message()})
	_ = r.writeLine("status", encoded)
}

func (r *reply) writeLine(key string, value []byte) error {
	r.begun = true
	if !r.hurried.Load() {
		_ = r.control.SetWriteDeadline(time.Now().Add(transferTimeout))
	}
	if _, err := fmt.Fprintf(r.w, "{%q:%s}\n", key, value); err != nil {
		return err
	}
	return r.control.Flush()
}

// hurry keeps a browser that is not reading from holding up a shutdown.
func (r *reply) hurry() {
	r.hurried.Store(true)
	_ = r.control.SetWriteDeadline(time.Now().Add(time.Second))
}
