package client_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/internal/faultkit/proxy"
	"github.com/waybill/waybill/publish"
)

func TestAPublisherKeepsOrderAndOneCopyThroughCuts(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	c, between := throughProxy(t)
	publisher := c.NewPublisher(l.name, client.PublisherConfig{MaxPendingMessages: 100})
	keys := []string{"", "a", "b", "c"}
	const each = 300
	for i, action := range []proxy.Action{proxy.CutBeforeReply, proxy.CutMidRequest, proxy.CutBeforeRequest, proxy.CutBeforeReply} {
		between.Arm(proxy.Fault{Action: action, Containing: fmt.Sprint(keys[i], "/", 100+50*i)})
	}
	sequences := make([][]*client.Pending, len(keys))
	var producers sync.WaitGroup
	for i, key := range keys {
		producers.Go(func() {
			for n := range each {
				sequences[i] = append(sequences[i], publisher.Publish(t.Context(), client.Message{ID: fmt.Sprint(key, "/", n), OrderingKey: key}))
			}
		})
	}
	producers.Wait()
	expect(t, "close", publisher.Close(t.Context()), nil)
	expect(t, "stored", len(l.unsettled()), each*len(keys))
	for _, pendings := range sequences[1:] {
		var last uint64
		for _, pending := range pendings {
			position, _ := must(pending.Wait(t.Context())).Position()
			if position.Sequence <= last {
				t.Fatalf("%s is stored before the message ahead of it", pending.ID())
			}
			last = position.Sequence
		}
	}
}

func TestAFailedMessageHoldsItsKeyUntilResumed(t *testing.T) {
	t.Parallel()
	l, ctx := newLive(t), t.Context()
	l.publish(client.Message{ID: "taken"})
	publisher := l.direct.NewPublisher(l.name, client.PublisherConfig{})
	defer publisher.Close(ctx)
	send := func(id, key string) *client.Pending {
		return publisher.Publish(ctx, client.Message{ID: id, OrderingKey: key})
	}
	for pending, want := range map[*client.Pending]string{
		send("a1", "a"): "CONFIRMED", send("taken", "a"): "REJECTED ID_CONFLICT", send("a3", "a"): "REJECTED KEY_HELD",
		send("b1", "b"): "CONFIRMED", send("\xff", "b"): "REJECTED INVALID_ARGUMENT", send("b3", "b"): "REJECTED KEY_HELD",
		send("c1", "c"): "CONFIRMED", send("c2", "c"): "CONFIRMED",
	} {
		expectPending(t, want, pending)
	}
	expectPending(t, "REJECTED KEY_HELD", send("a4", "a"))
	expect(t, "held", fmt.Sprint(publisher.HeldKeys()), "[a b]")
	expect(t, "findings", len(must(publisher.ResumeKey(ctx, "a"))), 0)
	expectPending(t, "CONFIRMED", send("a3", "a"))
	expect(t, "held", fmt.Sprint(publisher.HeldKeys()), "[b]")
}

func TestResumingAKeyShutsOutTheAttemptThatIsStillOnItsWay(t *testing.T) {
	t.Parallel()
	l, ctx := newLive(t), t.Context()
	c, between := throughProxy(t, attempts(1))
	publisher := c.NewPublisher(l.name, client.PublisherConfig{})
	defer publisher.Close(ctx)
	trap := between.Arm(proxy.Fault{Action: proxy.StrandRequest, Containing: "first", ThenRefuse: true})
	expectPending(t, "AMBIGUOUS RESPONSE_LOST", publisher.Publish(ctx, client.Message{ID: "first", OrderingKey: "k"}))
	_, err := publisher.ResumeKey(ctx, "k")
	expect(t, "resuming during the outage is ErrAmbiguous", errors.Is(err, client.ErrAmbiguous), true)
	expectPending(t, "REJECTED KEY_HELD", publisher.Publish(ctx, client.Message{ID: "second", OrderingKey: "k"}))

	between.Accept()
	var findings []publish.Finding
	for err != nil && ctx.Err() == nil {
		findings, err = publisher.ResumeKey(ctx, "k")
	}
	expect(t, "finding", findings[0].Holding(), publish.Withdrawn)
	expectPending(t, "CONFIRMED", publisher.Publish(ctx, client.Message{ID: "second", OrderingKey: "k"}))
	trap.Release()
	expect(t, "stored", fmt.Sprint(l.unsettled()), "[second]")
}

func TestTooManyFailedKeysHoldThemAll(t *testing.T) {
	t.Parallel()
	l, ctx := newLive(t), t.Context()
	publisher := l.direct.NewPublisher(l.name, client.PublisherConfig{})
	defer publisher.Close(ctx)
	ended, end := context.WithCancel(ctx)
	end()
	for key := range 100_010 {
		publisher.Publish(ended, client.Message{ID: "id", OrderingKey: fmt.Sprint(key)})
	}
	expect(t, "keys remembered", len(publisher.HeldKeys()), 100_001)
	expectPending(t, "REJECTED KEY_HELD", publisher.Publish(ctx, client.Message{OrderingKey: "100005"}))
	expectPending(t, "CONFIRMED", publisher.Publish(ctx, client.Message{}))
}

// endsOnceAwaited is a context that ends at the moment that somebody blocks on it.
type endsOnceAwaited struct {
	context.Context
	end context.CancelFunc
}

func (c endsOnceAwaited) Done() <-chan struct{} {
	c.end()
	return c.Context.Done()
}

func impatient(ctx context.Context) context.Context {
	ctx, end := context.WithCancel(ctx)
	return endsOnceAwaited{ctx, end}
}

func TestAFullPublisherBlocksAndStaysTruthful(t *testing.T) {
	t.Parallel()
	for _, config := range []client.PublisherConfig{{MaxPendingMessages: 2}, {MaxPendingBytes: 1500}} {
		l, ctx := newLive(t), t.Context()
		c, between := throughProxy(t)
		publisher := c.NewPublisher(l.name, config)
		trap := between.Arm(proxy.Fault{Action: proxy.HoldReply})
		message := client.Message{Data: make([]byte, 1000)}
		first := publisher.Publish(impatient(ctx), message)
		publisher.Publish(impatient(ctx), message)
		await(t, trap.Sprung())
		expectPending(t, "REJECTED DEADLINE_EXCEEDED", publisher.Publish(impatient(ctx), message))

		result, err := first.Wait(impatient(ctx))
		expectPublish(t, "AMBIGUOUS DEADLINE_EXCEEDED", result, err)
		expect(t, "a flush that is cut short is ErrAmbiguous", errors.Is(publisher.Flush(impatient(ctx)), client.ErrAmbiguous), true)

		trap.Release()
		expectPending(t, "CONFIRMED", publisher.Publish(ctx, message))
		tally, _ := errors.AsType[*client.BatchError](publisher.Flush(ctx))
		expect(t, "tally", fmt.Sprint(tally.Total, tally.Rejected, tally.Ambiguous), "4 1 0")
		expect(t, "close", publisher.Close(ctx), nil)
	}
}

func TestClosingInHasteGivesEveryMessageATrueResult(t *testing.T) {
	t.Parallel()
	l, ctx := newLive(t), t.Context()
	c, between := throughProxy(t)
	publisher := c.NewPublisher(l.name, client.PublisherConfig{})
	trap := between.Arm(proxy.Fault{Action: proxy.HoldReply})
	sent := publisher.Publish(ctx, client.Message{ID: "sent", OrderingKey: "k"})
	await(t, trap.Sprung())
	unsent := publisher.Publish(ctx, client.Message{ID: "unsent", OrderingKey: "k"})
	ended, end := context.WithCancel(ctx)
	end()
	expect(t, "close is ErrAmbiguous", errors.Is(publisher.Close(ended), client.ErrAmbiguous), true)
	expectPending(t, "AMBIGUOUS RESPONSE_LOST", sent)
	expectPending(t, "REJECTED KEY_HELD", unsent)
	expectPending(t, "REJECTED SHUTTING_DOWN", publisher.Publish(ctx, client.Message{}))
	expect(t, "stored", fmt.Sprint(l.unsettled()), "[sent]")
}

func TestAPublisherLeavesAServerThatIsStopping(t *testing.T) {
	t.Parallel()
	var first atomic.Value
	server := &scripted{judge: func(stream context.Context, request scriptedRequest) (convert.PublishResults, error) {
		if first.CompareAndSwap(nil, stream); first.Load() == stream {
			return request.all(refusedWith(publish.CodeShuttingDown)), nil
		}
		return request.all(stored), nil
	}}
	result, err := ways["publisher"](t.Context(), connect(t, server.listen(t), attempts(2)), "orders", client.Message{})
	expectPublish(t, "CONFIRMED", result, err)
}
