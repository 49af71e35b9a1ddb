// Package publishing tests publishing, lookup and resolve as a caller with default stubs sees them.
package publishing

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/publish"
)

func TestADuplicateKeepsItsPositionAfterConsumptionAndRestart(t *testing.T) {
	t.Parallel()
	instance := rig.Start(t, "")
	c := call(t, instance.Stubs).create(&waybillv1.Topic{})
	c.publish(order("other", "x"))
	result := c.publish(order("a", "one"))
	first := confirmed(t, result, false)
	if level := result.Evidence().Level(); level != publish.LevelSynced {
		t.Errorf("level %v, want SYNCED", level)
	}
	if until := result.RememberedUntil(); !until.Equal(first.StoredAt.Add(10 * time.Minute)) {
		t.Errorf("remembered until %v for a message stored at %v", until, first.StoredAt)
	}
	if got := len(c.drain()); got != 2 {
		t.Fatalf("received %d messages, want 2", got)
	}

	c = call(t, instance.Restart(t).Stubs)
	if again := confirmed(t, c.publish(order("a", "one")), true); again.Sequence != first.Sequence || !again.StoredAt.Equal(first.StoredAt) {
		t.Errorf("the duplicate is at %+v, the original at %+v", again, first)
	}
	if failure := failed(t, c.publish(order("a", "two")), publish.Rejected, publish.CodeIDConflict); failure.Advice() != publish.RetryNever {
		t.Errorf("a conflict advises %v", failure.Advice())
	}
	if got := c.drain(); len(got) != 0 {
		t.Errorf("delivered again: %v", got)
	}
}

func TestContentIsEverythingButTheTraceContext(t *testing.T) {
	t.Parallel()
	c := embedded(t)
	soon := time.Now().Add(time.Hour)
	original := &waybillv1.Message{
		Id: "a", Data: []byte("d"), ContentType: "text/plain", OrderingKey: "k", Attributes: map[string]string{"ab": "c", "x": "", "y": "1"},
		DeliverAt: timestamppb.New(soon), ExpireAt: timestamppb.New(soon.Add(time.Hour)),
	}
	confirmed(t, c.publish(original), false)
	for name, change := range map[string]func(*waybillv1.Message){
		"data":               func(m *waybillv1.Message) { m.Data = nil },
		"content type":       func(m *waybillv1.Message) { m.ContentType = "" },
		"ordering key":       func(m *waybillv1.Message) { m.OrderingKey = "" },
		"empty attribute":    func(m *waybillv1.Message) { delete(m.Attributes, "x") },
		"attribute boundary": func(m *waybillv1.Message) { m.Attributes = map[string]string{"a": "bc", "x": "", "y": "1"} },
		"field boundary":     func(m *waybillv1.Message) { m.OrderingKey, m.Data = "kd", nil },
		"deliver_at":         func(m *waybillv1.Message) { m.DeliverAt.Seconds++ },
		"expire_at":          func(m *waybillv1.Message) { m.ExpireAt = nil },
	} {
		changed := proto.CloneOf(original)
		change(changed)
		t.Run(name, func(t *testing.T) { failed(t, c.publish(changed), publish.Rejected, publish.CodeIDConflict) })
	}
	original.TraceContext = &waybillv1.TraceContext{Traceparent: "00-" + string(make([]byte, 600))}
	confirmed(t, c.publish(original), true)
}

func TestOneBatchCanRepeatAnID(t *testing.T) {
	t.Parallel()
	results := embedded(t).batch(order("a", "one"), order("a", "one"), order("a", "two"), order("b", "one"))
	if confirmed(t, results[0], false).Sequence != confirmed(t, results[1], true).Sequence {
		t.Error("the repeat has another position")
	}
	failed(t, results[2], publish.Rejected, publish.CodeIDConflict)
	confirmed(t, results[3], false)
}

func TestRacingInstancesFillEachCellOnce(t *testing.T) {
	t.Parallel()
	const ids = 150
	url := rig.NATS(t).ClientURL()
	callers := []caller{call(t, rig.Start(t, url).Stubs).create(&waybillv1.Topic{}), call(t, rig.Start(t, url).Stubs), call(t, rig.Start(t, url).Stubs)}
	var results [2][ids]*waybillv1.PublishResponse
	var findings [ids]*waybillv1.ResolveResponse
	for i := range ids {
		id := fmt.Sprint("order-", i)
		var race sync.WaitGroup
		for n, c := range callers[:2] {
			race.Go(func() {
				results[n][i], _ = c.Publish(c.ctx, &waybillv1.PublishRequest{Topic: topic, Message: order(id, fmt.Sprint(n))})
			})
		}
		race.Go(func() {
			findings[i], _ = callers[2].Resolve(callers[2].ctx, &waybillv1.ResolveRequest{Topic: topic, MessageId: id})
		})
		race.Wait()
	}
	stored := map[string]string{}
	for _, message := range callers[2].drain() {
		if _, twice := stored[message.GetId()]; twice {
			t.Errorf("%s is stored twice", message.GetId())
		}
		stored[message.GetId()] = string(message.GetData())
	}
	for i := range ids {
		data, held := stored[fmt.Sprint("order-", i)]
		finding, loss := rig.Must(convert.FindingFromProto(findings[i].GetFinding()))(t), publish.CodeIDConflict
		if held {
			holds(t, finding, publish.Held)
		} else {
			holds(t, finding, publish.Withdrawn)
			loss = publish.CodeIDWithdrawn
		}
		for n := range results {
			if result := rig.Must(convert.PublishResultFromProto(results[n][i].GetResult()))(t); data == fmt.Sprint(n) {
				confirmed(t, result, false)
			} else {
				failed(t, result, publish.Rejected, loss)
			}
		}
	}
}

func TestAFullTopicRefusesAndLosesNothing(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]*waybillv1.Topic{"count": {MaxMessages: 2}, "bytes": {MaxBytes: 2500}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, data := call(t, rig.Start(t, "").Stubs).create(settings), string(make([]byte, 1000))
			results := c.batch(order("a", data), order("b", data), order("c", data), order("small", ""))
			confirmed(t, results[1], false)
			for _, result := range results[2:] {
				if wait, _ := failed(t, result, publish.Rejected, publish.CodeTopicFull).RetryAfter(); wait <= 0 {
					t.Error("no retry-after")
				}
			}
			confirmed(t, c.publish(order("a", data)), true)
			holds(t, c.resolve("c", time.Time{}), publish.Withdrawn)
			if got := len(c.drain()); got != 2 {
				t.Errorf("received %d messages, want 2", got)
			}
		})
	}
}
