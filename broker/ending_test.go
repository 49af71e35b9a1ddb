package broker

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/waybill/waybill/publish"
)

func summary(ending Ending) string {
	switch {
	case ending.Stored:
		return "stored"
	case ending.InDoubt():
		return "in doubt"
	case ending.Outrun:
		return "outrun"
	case ending.Transmission == publish.NotTransmitted:
		return "not sent"
	}
	return "refused"
}

func errorReply(code int, description string) string {
	return fmt.Sprintf(`{"error":{"code":400,"err_code":%d,"description":%q},"stream":"S","seq":0}`, code, description)
}

func TestEveryReplyHasOneMeaning(t *testing.T) {
	for reply, want := range map[string]string{
		`{"stream":"S","seq":7}`:                       "stored",
		`{"stream":"S","seq":7,"batch":"b","count":2}`: "stored",
		`{"stream":"S","seq":8}`:                       "in doubt",
		`{"stream":"other","seq":7}`:                   "in doubt",
		`{"stream":"S","seq":7,"duplicate":true}`:      "in doubt",
		``:                                       "in doubt",
		`{"stream":`:                             "in doubt",
		`{"error":{}}`:                           "in doubt",
		errorReply(99999, "from a later server"): "in doubt",
		errorReply(int(server.JSStreamSequenceNotMatchErr), ""):          "in doubt",
		errorReply(int(server.JSStreamWrongLastMsgIDErrF), ""):           "in doubt",
		errorReply(storeFailed, server.ErrStoreClosed.Error()):           "in doubt",
		errorReply(storeFailed, server.ErrMaxMsgs.Error()):               "refused",
		errorReply(storeFailed, server.ErrMaxBytes.Error()):              "refused",
		errorReply(storeFailed, server.ErrMaxMsgsPerSubject.Error()):     "refused",
		errorReply(storeFailed, server.ErrMsgTooLarge.Error()):           "refused",
		errorReply(int(server.JSStreamTooManyRequests), ""):              "refused",
		errorReply(int(server.JSAccountResourcesExceededErr), ""):        "refused",
		errorReply(int(server.JSInsufficientResourcesErr), ""):           "refused",
		errorReply(int(server.JSStreamSealedErr), ""):                    "refused",
		errorReply(int(server.JSAtomicPublishIncompleteBatchErr), ""):    "refused",
		errorReply(int(server.JSStreamWrongLastSequenceErrF), ""):        "outrun",
		errorReply(int(server.JSStreamWrongLastSequenceConstantErr), ""): "outrun",
	} {
		if got := summary(endingOfReply(&nats.Msg{Data: []byte(reply)}, "S", 7)); got != want {
			t.Errorf("%s: %s, want %s", reply, got, want)
		}
	}
	if got := summary(endingOfReply(&nats.Msg{Header: nats.Header{statusHeader: {statusNoResponders}}}, "S", 7)); got != "not sent" {
		t.Errorf("no responders: %s", got)
	}
}

func TestTheTableNamesOnlyCodesThatTheServerHas(t *testing.T) {
	for code := range endings.byErrorCode {
		if server.ApiErrors[server.ErrorIdentifier(code)] == nil {
			t.Errorf("the server has no code %d", code)
		}
	}
	wrong := server.NewJSStreamWrongLastSequenceError(41)
	if ending := endingOfAPIError(&apiError{int(wrong.ErrCode), wrong.Description}); !ending.HeadKnown || ending.Head != 41 {
		t.Errorf("%q gave %+v", wrong.Description, ending)
	}
}

func TestOnlyErrorsBeforeBufferingProveThatNothingWasSent(t *testing.T) {
	for err, want := range map[error]string{
		nats.ErrReconnectBufExceeded: "not sent", nats.ErrConnectionClosed: "not sent", nats.ErrMaxPayload: "not sent",
		io.ErrClosedPipe: "in doubt", errors.New("i/o timeout"): "in doubt",
	} {
		if got := summary(endingOfSendError(err)); got != want {
			t.Errorf("%v: %s, want %s", err, got, want)
		}
	}
}

func FuzzFrameHeader(f *testing.F) {
	f.Add("0 1 change writer")
	f.Add("2 3 snapshot writer")
	f.Fuzz(func(t *testing.T, header string) {
		if parsed, err := parseFrame(9, header, nil); err == nil && parsed.index >= parsed.count {
			t.Errorf("frame %d of %d", parsed.index, parsed.count)
		}
	})
}
