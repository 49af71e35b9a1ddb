package publishing

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/publish"
)

func roundTrip(t *testing.T, c caller, messages []*waybillv1.Message) {
	t.Helper()
	for _, result := range c.batch(messages...) {
		confirmed(t, result, false)
	}
	received := c.drain()
	if len(received) != len(messages) {
		t.Fatalf("received %d of %d", len(received), len(messages))
	}
	for i, message := range messages {
		if !proto.Equal(message, received[i]) {
			t.Errorf("message %q came back changed", message.GetId())
		}
	}
}

func TestAnyTextRoundTripsExactly(t *testing.T) {
	t.Parallel()
	var messages []*waybillv1.Message
	for _, text := range []string{
		"1", "1 ", " 1", "a b", "a\nb", "a\r\nb", "a\x00b", "*", ">", "a.b", "..", "A", "a", "é", "e\u0301", "注文🙂", "\ufeff",
		"Nats-Rollup", "Nats-Expected-Last-Sequence", "\r\nPUB x 0\r\n\r\n", strings.Repeat("é", 128),
	} {
		messages = append(messages, &waybillv1.Message{Id: text, ContentType: text, Attributes: map[string]string{text: text, "empty": ""}})
	}
	roundTrip(t, embedded(t), messages)
}

func attributes(count, keyBytes, valueBytes int) map[string]string {
	all := map[string]string{}
	for i := range count {
		all[fmt.Sprintf("%0*d", keyBytes, i)] = strings.Repeat("v", valueBytes)
	}
	return all
}

// The largest message is over a default NATS server's max_payload, and several are over a default stub's limit.
func TestTheLargestMessagesReachADefaultStubFromAnotherInstance(t *testing.T) {
	t.Parallel()
	url := rig.NATS(t).ClientURL()
	c := call(t, rig.Start(t, url).Stubs).create(&waybillv1.Topic{})
	var messages []*waybillv1.Message
	for i := range 6 {
		messages = append(messages, &waybillv1.Message{
			Id: fmt.Sprintf("%0256d", i), Data: bytes.Repeat([]byte{byte(i), '\r', '\n', 0xff}, publish.MaxDataBytes/4),
			Attributes: attributes(100, 256, 399), ContentType: strings.Repeat("t", 256),
		})
	}
	c.SubscriberServiceClient = rig.Start(t, url).SubscriberServiceClient
	roundTrip(t, c, messages)
}

func TestABadMessageNamesItsFieldAndSparesItsNeighbours(t *testing.T) {
	t.Parallel()
	c := embedded(t)
	for i, bad := range []struct {
		field   string
		message *waybillv1.Message
	}{
		{"id", &waybillv1.Message{}},
		{"id", &waybillv1.Message{Id: strings.Repeat("é", 3<<20)}},
		{"data", &waybillv1.Message{Id: "x", Data: bytes.Repeat([]byte("secret"), publish.MaxDataBytes)}},
		{"attributes", &waybillv1.Message{Id: "x", Attributes: attributes(101, 3, 1)}},
		{"attributes", &waybillv1.Message{Id: "x", Attributes: attributes(1, 257, 1)}},
		{"attributes", &waybillv1.Message{Id: "x", Attributes: map[string]string{"k": strings.Repeat("secret", 1000)}}},
		{"attributes", &waybillv1.Message{Id: "x", Attributes: attributes(20, 3, 4000)}},
		{"content_type", &waybillv1.Message{Id: "x", ContentType: strings.Repeat("t", 257)}},
		{"ordering_key", &waybillv1.Message{Id: "x", OrderingKey: strings.Repeat("k", 257)}},
		{"deliver_at", &waybillv1.Message{Id: "x", DeliverAt: timestamppb.New(time.Now().AddDate(2, 0, 0))}},
		{"expire_at", &waybillv1.Message{Id: "x", ExpireAt: &timestamppb.Timestamp{Seconds: 1 << 50}}},
	} {
		results := c.batch(order(fmt.Sprint("before-", i), ""), bad.message, order(fmt.Sprint("after-", i), ""))
		confirmed(t, results[0], false)
		confirmed(t, results[2], false)
		text := failed(t, results[1], publish.Rejected, publish.CodeInvalidArgument).Text()
		if !strings.Contains(text, bad.field) || strings.Contains(text, "secret") || !results[1].EvidenceRecorded() {
			t.Errorf("bad %s: %q, recorded %v", bad.field, text, results[1].EvidenceRecorded())
		}
	}
	failed(t, c.publish(nil), publish.Rejected, publish.CodeInvalidArgument)
	confirmed(t, c.publish(order("x", "the id is still free")), false)
}

func TestAnUnknownTopicSaysHowToCreateIt(t *testing.T) {
	t.Parallel()
	c := call(t, rig.Start(t, "").Stubs)
	if text := failed(t, c.publish(order("a", "")), publish.Rejected, publish.CodeTopicNotFound).Text(); !strings.Contains(text, "waybill topic create orders") {
		t.Errorf("got %q", text)
	}
}

func numbered(prefix string, count int) []*waybillv1.Message {
	messages := make([]*waybillv1.Message, count)
	for i := range messages {
		messages[i] = order(fmt.Sprint(prefix, i), "data")
	}
	return messages
}

func TestAnOversizedBatchIsRefusedBeforeAnythingIsQueued(t *testing.T) {
	t.Parallel()
	c := embedded(t)
	_, err := c.PublishBatch(c.ctx, &waybillv1.PublishBatchRequest{Topic: topic, Messages: numbered("m", 1001)})
	if status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), "messages") || c.state().GetMessages() != 0 {
		t.Fatalf("got %v, with %d stored", err, c.state().GetMessages())
	}
	roundTrip(t, c, numbered("m", 1000))
}

func TestAStreamAnswersInOrderUpToARequestThatEndsIt(t *testing.T) {
	t.Parallel()
	const requests, each = 300, 50
	c := embedded(t)
	stream := rig.Must(c.PublishStream(c.ctx))(t)
	go func() {
		for i := range requests {
			_ = stream.Send(&waybillv1.PublishStreamRequest{Topic: topic, Messages: numbered(fmt.Sprint(i, "-"), each)})
		}
		_ = stream.Send(&waybillv1.PublishStreamRequest{Topic: topic, Messages: numbered("too-many-", 1001)})
	}()
	for i := range requests {
		for n, result := range rig.Must(convert.Each(rig.Must(stream.Recv())(t).GetResults(), convert.PublishResultFromProto))(t) {
			if confirmed(t, result, false).Sequence != uint64(i*each+n+1) || result.MessageID() != fmt.Sprint(i, "-", n) {
				t.Fatalf("request %d, result %d is for %s", i, n, result.MessageID())
			}
		}
	}
	if _, err := stream.Recv(); status.Code(err) != codes.InvalidArgument || c.state().GetMessages() != requests*each {
		t.Fatalf("got %v, with %d stored", err, c.state().GetMessages())
	}

	stream = rig.Must(c.PublishStream(c.ctx))(t)
	if err := cmp.Or(stream.Send(&waybillv1.PublishStreamRequest{Topic: topic, Messages: numbered("last", 1)}), stream.CloseSend()); err != nil {
		t.Fatal(err)
	}
	rig.Must(stream.Recv())(t)
	if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
		t.Fatalf("a closed stream ended with %v", err)
	}
}
