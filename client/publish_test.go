package client_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/faultkit/proxy"
	"github.com/waybill/waybill/publish"
)

func TestARetryAfterACutLeavesOneCopy(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	c, between := throughProxy(t)
	var ids []string
	for way, send := range ways {
		for _, action := range []proxy.Action{proxy.CutBeforeRequest, proxy.CutMidRequest, proxy.CutBeforeReply, proxy.StrandRequest} {
			trap := between.Arm(proxy.Fault{Action: action, Containing: l.name})
			result, err := send(t.Context(), c, l.name, client.Message{Data: []byte("x")})
			await(t, trap.Sprung())
			trap.Release()
			expectPublish(t, "CONFIRMED", result, err)
			position, _ := result.Position()
			expect(t, fmt.Sprint(way, action, " duplicate"), position.Duplicate, action == proxy.CutBeforeReply)
			ids = append(ids, result.MessageID())
		}
	}
	expect(t, "stored", fmt.Sprint(l.unsettled()), fmt.Sprint(ids))
}

func TestDoubtOutlastsAnOutageUntilResolved(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	for _, send := range ways {
		for action, want := range map[proxy.Action]publish.Holding{proxy.CutBeforeReply: publish.Held, proxy.CutBeforeRequest: publish.Withdrawn} {
			c, between := throughProxy(t, attempts(3))
			between.Arm(proxy.Fault{Action: action, ThenRefuse: true})
			result, err := send(t.Context(), c, l.name, client.Message{})
			expect(t, "completion", result.Completion(), publish.Ambiguous)
			expect(t, "error is ErrAmbiguous", errors.Is(err, client.ErrAmbiguous), true)
			expect(t, "finding", must(l.direct.Resolve(t.Context(), l.name, result.MessageID(), result.UnresolvedSince())).Holding(), want)

			again, err := l.direct.Publish(t.Context(), l.name, client.Message{ID: result.MessageID()}, client.UnresolvedSince(result.UnresolvedSince()))
			expectPublish(t, map[publish.Holding]string{publish.Held: "CONFIRMED", publish.Withdrawn: "REJECTED ID_WITHDRAWN"}[want], again, err)
		}
	}
}

func TestBadMessagesDoNotFailTheirNeighbours(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	messages := []client.Message{
		{ID: "good", TraceParent: "\xff"},
		{ID: "\xff"},
		{ID: strings.Repeat("x", 300)},
		{Data: make([]byte, publish.MaxRequestBytes+1)},
		{Attributes: map[string]string{"k": "\xff"}},
		{OrderingKey: "\xff"},
		{DeliverAt: time.Now().AddDate(2, 0, 0)},
		{ID: "also good"},
	}
	results, err := l.direct.PublishBatch(t.Context(), l.name, messages)
	tally, _ := errors.AsType[*client.BatchError](err)
	expect(t, "tally", fmt.Sprint(tally.Total, tally.Rejected, tally.Ambiguous), "8 6 0")
	expect(t, "a batch that is partly stored is ErrRejected", errors.Is(err, client.ErrRejected), false)
	publisher := l.direct.NewPublisher(l.name, client.PublisherConfig{})
	for i, message := range messages {
		want := "REJECTED INVALID_ARGUMENT"
		if strings.Contains(message.ID, "good") {
			want = "CONFIRMED"
		}
		expect(t, "result", verdict(results[i]), want)
		expectPending(t, want, publisher.Publish(t.Context(), message))
	}
	expect(t, "Close reports the failures", publisher.Close(t.Context()) != nil, true)
	expect(t, "stored", fmt.Sprint(l.unsettled()), "[good also good]")
	for _, send := range ways {
		result, err := send(t.Context(), l.direct, "\xff", client.Message{})
		expectPublish(t, "REJECTED INVALID_ARGUMENT", result, err)
	}
}

func TestABatchLargerThanARequestIsSplit(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	messages := numbered(publish.MaxBatchMessages+50, 1)
	for i := range 17 {
		messages[i].Data = make([]byte, publish.MaxDataBytes)
	}
	for i, result := range must(l.direct.PublishBatch(t.Context(), l.name, messages)) {
		position, _ := result.Position()
		expect(t, "sequence", position.Sequence, uint64(i+1))
	}
}

func TestAnAtomicBatchIsAllOrNone(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	l.publish(client.Message{ID: "taken"})
	for want, messages := range map[string][]client.Message{
		"REJECTED INVALID_ARGUMENT": {{ID: "new"}, {ID: "\xff"}},
		"REJECTED ID_CONFLICT":      {{ID: "new"}, {ID: "taken", Data: []byte("other")}},
	} {
		results, err := l.direct.PublishAtomic(t.Context(), l.name, messages)
		expectPublish(t, "REJECTED BATCH_REFUSED", results[0], err)
		expectPublish(t, want, results[1], err)
	}
	results, err := l.direct.PublishAtomic(t.Context(), l.name, numbered(publish.MaxBatchMessages+1, 0))
	expectPublish(t, "REJECTED INVALID_ARGUMENT", results[0], err)
	expect(t, "stored", fmt.Sprint(l.unsettled()), "[taken]")
}

func TestANeighboursConflictLeavesAMembersOwnDoubt(t *testing.T) {
	t.Parallel()
	l, since := newLive(t), time.Now()
	l.publish(client.Message{ID: "doubted"}, client.Message{ID: "taken"})
	results, err := l.direct.PublishAtomic(t.Context(), l.name, []client.Message{{ID: "doubted"}, {ID: "taken", Data: []byte("other")}},
		client.UnresolvedByID(map[string]time.Time{"doubted": since}))
	for _, result := range results {
		expectPublish(t, "AMBIGUOUS BATCH_REFUSED", result, err)
		expect(t, "the doubt's beginning is kept", result.UnresolvedSince().Equal(since), true)
	}
}

func TestLookupAndCancel(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	l.publish(client.Message{ID: "later", DeliverAt: time.Now().Add(time.Hour)})
	finding, past, err := l.direct.Lookup(t.Context(), l.name, "later", time.Time{})
	expect(t, "lookup", fmt.Sprint(finding.Holding(), len(past), err), "HELD 1 <nil>")
	expect(t, "unresolved", len(collect(l.direct.ListUnresolved(t.Context(), l.name))), 0)
	expect(t, "cancel", l.direct.CancelScheduled(t.Context(), l.name, "later"), nil)
	expect(t, "an unknown id is ErrNotFound", errors.Is(l.direct.CancelScheduled(t.Context(), l.name, "none"), client.ErrNotFound), true)
}

func TestABatchHoldsAKeyBehindAFailedMessage(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	l.publish(client.Message{ID: "taken"})
	results, _ := l.direct.PublishBatch(t.Context(), l.name, []client.Message{
		{ID: "a1", OrderingKey: "a"}, {ID: "taken", OrderingKey: "a"}, {ID: "b1", OrderingKey: "b"}, {ID: "a3", OrderingKey: "a"}, {ID: "b2", OrderingKey: "b"},
	})
	for i, want := range []string{"CONFIRMED", "REJECTED ID_CONFLICT", "CONFIRMED", "REJECTED KEY_HELD", "CONFIRMED"} {
		expect(t, "result", verdict(results[i]), want)
	}
	expect(t, "stored", fmt.Sprint(l.unsettled()), "[taken a1 b1 b2]")
}
