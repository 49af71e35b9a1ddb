package convert_test

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

var noon = time.Date(2027, 1, 2, 12, 0, 0, 999_999_999, time.UTC)

func checkEnum[Domain interface {
	~uint8
	fmt.Stringer
}](t *testing.T, prefix string, names map[int32]string) {
	t.Helper()
	for number := range int32(len(names) + 1) {
		want, known := names[number]
		if !known {
			want = prefix + "UNSPECIFIED"
		}
		if got := prefix + Domain(number).String(); got != want {
			t.Errorf("%d is %s in the API and %s in Go", number, want, got)
		}
	}
}

// Conversion casts the numbers, so both sides must give each number one meaning.
func TestEnumsShareTheirNumbers(t *testing.T) {
	checkEnum[publish.Completion](t, "PUBLISH_COMPLETION_", waybillv1.PublishCompletion_name)
	checkEnum[publish.Transmission](t, "TRANSMISSION_", waybillv1.Transmission_name)
	checkEnum[publish.Level](t, "CONFIRMATION_LEVEL_", waybillv1.ConfirmationLevel_name)
	checkEnum[publish.Origin](t, "FAILURE_ORIGIN_", waybillv1.FailureOrigin_name)
	checkEnum[publish.Advice](t, "RETRY_ADVICE_", waybillv1.RetryAdvice_name)
	checkEnum[publish.Holding](t, "HOLDING_", waybillv1.Holding_name)
	checkEnum[settlement.Completion](t, "SETTLEMENT_COMPLETION_", waybillv1.SettlementCompletion_name)
	for action, want := range map[settlement.Action]string{settlement.Ack: "ACK", settlement.Release: "RELEASE", settlement.DeadLetter: "DEAD_LETTER"} {
		if got := convert.SettlementToProto(settlement.Request{Action: action}).GetAction().String(); got != "SETTLEMENT_ACTION_"+want {
			t.Errorf("%s became %s", want, got)
		}
	}
}

func TestNumbersThatWouldWrapAreUnknown(t *testing.T) {
	for _, number := range []int32{-255, -1, 257, 1<<16 + 1} {
		request := convert.SettlementsFromProto([]*waybillv1.Settlement{{Action: waybillv1.SettlementAction(number)}})[0]
		if convert.LevelFromProto(waybillv1.ConfirmationLevel(number)).Valid() || request.Validate() == nil {
			t.Errorf("%d passed for a known value", number)
		}
	}
}

func TestMessagesRoundTripWithinTheirSize(t *testing.T) {
	long := strings.Repeat("é", 128)
	for _, sent := range []publish.Message{{ID: "a"}, {
		ID: long, Data: make([]byte, publish.MaxDataBytes), Attributes: map[string]string{long: long, "\x00": ""},
		ContentType: long, OrderingKey: long, DeliverAt: noon, ExpireAt: noon.Add(time.Hour), TraceParent: long, TraceState: long,
	}} {
		wire := convert.MessageToProto(&sent)
		if got := convert.MessageFromProto(overTheWire(t, wire)); !reflect.DeepEqual(got, sent) {
			t.Errorf("the message %q changed", sent.ID)
		}
		if inBatch := proto.Size(&waybillv1.PublishBatchRequest{Messages: []*waybillv1.Message{wire}}); sent.Size() < inBatch {
			t.Errorf("Size is %d, but the message takes %d", sent.Size(), inBatch)
		}
	}
}

func TestRequestsToSettleAndExtendRoundTrip(t *testing.T) {
	for _, sent := range []settlement.Request{
		{Receipt: "r", Action: settlement.Release, Unprocessed: true},
		{Receipt: "r", Action: settlement.Release, Delay: new(time.Duration(0))},
		{Receipt: "r", Action: settlement.DeadLetter, Reason: "why"},
	} {
		if got := convert.SettlementsFromProto([]*waybillv1.Settlement{overTheWire(t, convert.SettlementToProto(sent))})[0]; !reflect.DeepEqual(got, sent) {
			t.Errorf("%+v came back as %+v", sent, got)
		}
	}
	for _, sent := range []settlement.Extension{{Receipt: "r"}, {Receipt: "r", Lease: time.Minute}} {
		if got := convert.ExtensionsFromProto([]*waybillv1.LeaseExtension{overTheWire(t, convert.ExtensionToProto(sent))})[0]; got != sent {
			t.Errorf("%+v came back as %+v", sent, got)
		}
	}
}

func TestAnExtensionHasATimeOrAFailure(t *testing.T) {
	stale := publish.CodeReceiptStale.Failure("why")
	sent := []settlement.Extended{{Until: noon}, {Failure: stale}, {}, {Until: noon, Failure: stale}}
	for i, wire := range convert.ExtendedToProto(sent) {
		got, err := convert.ExtendedFromProto(overTheWire(t, wire))
		if legal := i < 2; legal != (err == nil) || legal && got != sent[i] {
			t.Errorf("%+v came back as %+v, %v", sent[i], got, err)
		}
	}
}

func TestAnAtomicResponseHasItsResultsCompletion(t *testing.T) {
	response, err := convert.PublishAtomicToProto([]publish.Result{publish.Decide(publish.Recorded{})})
	if err != nil || response.GetCompletion() != waybillv1.PublishCompletion_PUBLISH_COMPLETION_AMBIGUOUS {
		t.Errorf("got %v, %v", response, err)
	}
	if _, err := convert.PublishAtomicToProto(nil); !errors.Is(err, convert.ErrZeroResult) {
		t.Errorf("no results gave %v", err)
	}
}
