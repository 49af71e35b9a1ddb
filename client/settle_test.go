package client_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/faultkit/proxy"
	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

func TestSettlingByHand(t *testing.T) {
	t.Parallel()
	l, ctx := newLive(t), t.Context()
	c, between := throughProxy(t)
	l.publish(numbered(4, 1)...)
	deliveries := l.receive(4)

	outcomes, err := c.ExtendLease(ctx, settlement.Extension{Receipt: deliveries[0].Receipt, Lease: 2 * time.Hour}, settlement.Extension{Receipt: "\xff"})
	failed, _ := errors.AsType[*client.LeaseError](err)
	expect(t, "extended", outcomes[0].Until.After(deliveries[0].LeaseExpiresAt), true)
	expect(t, "failure", failed.Failure.Code(), publish.CodeReceiptInvalid)

	between.Arm(proxy.Fault{Action: proxy.CutBeforeReply})
	expect(t, "an ack whose reply was lost", verdict(must(c.Ack(ctx, deliveries[0].Receipt))), "SETTLED")
	expect(t, "dead letter", verdict(must(c.DeadLetter(ctx, deliveries[1].Receipt, "why"))), "SETTLED")
	expect(t, "delayed release", verdict(must(c.ReleaseAfter(ctx, deliveries[2].Receipt, time.Hour))), "RELEASED")
	expect(t, "release", verdict(must(c.Release(ctx, deliveries[3].Receipt))), "RELEASED")

	again := l.receive(1)[0]
	expect(t, "redelivery", fmt.Sprint(again.ID, " ", again.DeliveryCount), "m3 2")
	results, err := c.Settle(ctx,
		settlement.Request{Receipt: deliveries[3].Receipt, Action: settlement.Ack},
		settlement.Request{Receipt: again.Receipt, Action: settlement.DeadLetter, Reason: "\xff"},
		settlement.Request{Receipt: again.Receipt, Action: settlement.Ack})
	for i, want := range []string{"REJECTED ALREADY_SETTLED", "REJECTED INVALID_ARGUMENT", "SETTLED"} {
		expect(t, "result", verdict(results[i]), want)
	}
	first, _ := errors.AsType[*client.SettleError](err)
	expect(t, "the error's result", first.Result, results[0])
}

func TestDeadLettersBeyondOnePageAndOneRequest(t *testing.T) {
	t.Parallel()
	l, ctx := newLive(t), t.Context()
	const count = 1100
	l.publish(numbered(count, 1)...)
	var requests []settlement.Request
	var ids []string
	for _, delivery := range l.receive(count) {
		requests = append(requests, settlement.Request{Receipt: delivery.Receipt, Action: settlement.DeadLetter, Reason: "why"})
		ids = append(ids, delivery.ID)
	}
	must(l.direct.Settle(ctx, requests...))
	expect(t, "listed", len(collect(l.direct.ListDeadLetters(ctx, l.name))), count)
	expect(t, "reason", must(l.direct.GetDeadLetter(ctx, l.name, "m7")).GetReason(), "why")

	var last client.Progress
	total := must(l.direct.DiscardDeadLetters(ctx, l.name, client.Selection{IDs: ids[10:]}, func(progress client.Progress) { last = progress }))
	expect(t, "discarded", total, client.Progress{Done: count - 10, Total: count - 10})
	expect(t, "last progress", last, total)
	expect(t, "redriven", must(l.direct.RedriveDeadLetters(ctx, l.name, client.Selection{All: true}, nil)), client.Progress{Done: 10, Total: 10})
	expect(t, "unsettled", fmt.Sprint(l.unsettled()), fmt.Sprint(ids[:10]))
	_, err := l.direct.RedriveDeadLetters(ctx, "missing", client.Selection{All: true}, nil)
	expect(t, "error is ErrNotFound", errors.Is(err, client.ErrNotFound), true)
}

func TestAdministration(t *testing.T) {
	t.Parallel()
	l, ctx := newLive(t), t.Context()
	c := l.direct
	expect(t, "embedded", must(c.ServerInfo(ctx)).GetEmbeddedBroker(), true)
	_, err := c.CreateTopic(ctx, &client.Topic{Name: l.name})
	failed, _ := errors.AsType[*client.CallError](err)
	expect(t, "error is ErrAlreadyExists, with a reason", errors.Is(err, client.ErrAlreadyExists) && failed.Reason() != "", true)

	expect(t, "cap", must(c.UpdateTopic(ctx, &client.Topic{Name: l.name, MaxMessages: 5000})).GetMaxMessages(), 5000)
	updated := must(c.UpdateSubscription(ctx, &client.Subscription{Name: l.name, Lease: durationpb.New(time.Minute), MaxDeliveries: 2}, "lease"))
	expect(t, "only the lease changed", fmt.Sprint(updated.GetLease().AsDuration(), updated.GetMaxDeliveries()), "1m0s 10")
	expect(t, "subscriptions", len(collect(c.ListSubscriptions(ctx, l.name))), 1)
	listed := false
	for _, topic := range collect(c.ListTopics(ctx)) {
		listed = listed || topic.GetName() == l.name
	}
	expect(t, "listed", listed, true)

	l.publish(numbered(3, 1)...)
	expect(t, "messages", must(c.GetTopic(ctx, l.name)).GetState().GetMessages(), 3)
	expect(t, "pause", c.PauseSubscription(ctx, l.name), nil)
	expect(t, "received while paused", len(must(c.Receive(ctx, l.name, 1, 0))), 0)
	expect(t, "resume", c.ResumeSubscription(ctx, l.name), nil)
	expect(t, "seek", must(c.SeekToSequence(ctx, l.name, 3)), 3)
	expect(t, "state", must(c.TraceMessage(ctx, l.name, "m0"))[0].GetState().String(), "MESSAGE_STATE_DONE")
	expect(t, "seek", must(c.SeekToTime(ctx, l.name, time.Now().Add(-time.Hour))), 1)
	expect(t, "deleting a backlog is refused", c.DeleteSubscription(ctx, l.name, false) != nil, true)
	expect(t, "forced", c.DeleteSubscription(ctx, l.name, true), nil)
	_, err = c.GetSubscription(ctx, l.name)
	expect(t, "error is ErrNotFound", errors.Is(err, client.ErrNotFound), true)
}

func TestACreationWhoseReplyIsLostIsNotRepeated(t *testing.T) {
	t.Parallel()
	c, between := throughProxy(t)
	between.Arm(proxy.Fault{Action: proxy.CutBeforeReply})
	_, err := c.CreateTopic(t.Context(), &client.Topic{Name: client.NewID()})
	failed, _ := errors.AsType[*client.CallError](err)
	expect(t, "ending", fmt.Sprint(failed.Code(), failed.Sent()), "Unavailable true")
}
