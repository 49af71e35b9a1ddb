package client_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/faultkit/proxy"
	"github.com/waybill/waybill/settlement"
)

// running is a Subscriber at work.
type running struct {
	// settled gets a line such as "m0#1 SETTLED" for each result.
	settled chan string
	errors  chan error
	cancel  context.CancelFunc
	wait    func() error
}

func (r *running) stop() error {
	r.cancel()
	return r.wait()
}

func (l *live) subscribe(c *client.Client, config client.SubscriberConfig, handler client.Handler) *running {
	ctx, cancel := context.WithCancel(l.t.Context())
	ended := make(chan error, 1)
	r := &running{make(chan string, 10_000), make(chan error, 10_000), cancel, sync.OnceValue(func() error { return await(l.t, ended) })}
	config.OnError = func(err error) { r.errors <- err }
	config.OnSettled = func(delivery *client.Delivery, result settlement.Result, _ error) {
		r.settled <- fmt.Sprintf("%s#%d %s", delivery.ID, delivery.DeliveryCount, verdict(result))
	}
	go func() { ended <- c.NewSubscriber(l.name, config).Run(ctx, handler) }()
	l.t.Cleanup(func() { _ = r.stop() })
	return r
}

func (r *running) expectSettled(t testing.TB, lines ...string) {
	t.Helper()
	open := map[string]bool{}
	for _, line := range lines {
		open[line] = true
	}
	for range lines {
		line := await(t, r.settled)
		expect(t, line+" is expected", open[line], true)
		delete(open, line)
	}
}

func ack(context.Context, *client.Delivery) error { return nil }

// blocking returns a handler that signals when it begins and acks once it is let go, unless its context ends first.
func blocking() (handler client.Handler, begun chan *client.Delivery, letGo func()) {
	begun, gate := make(chan *client.Delivery, 10_000), make(chan struct{})
	return func(ctx context.Context, delivery *client.Delivery) error {
		begun <- delivery
		select {
		case <-gate:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}, begun, func() { close(gate) }
}

func TestWhatAHandlerReturnsDecidesTheSettlement(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	l.publish(client.Message{ID: "fails"}, client.Message{ID: "panics"}, client.Message{ID: "exits"}, client.Message{ID: "dead"}, client.Message{ID: "later"})
	r := l.subscribe(l.direct, client.SubscriberConfig{Concurrency: 1}, func(_ context.Context, delivery *client.Delivery) error {
		switch delivery.Receipt = "spoiled"; fmt.Sprint(delivery.ID, delivery.DeliveryCount) {
		case "fails1":
			return errors.New("no")
		case "panics1":
			panic("the payload")
		case "exits1":
			runtime.Goexit()
		case "dead1":
			return fmt.Errorf("wrapped: %w", client.DeadLetter("bad\xff"+strings.Repeat("!", 2000)))
		case "later1":
			return client.RetryAfter(30 * 24 * time.Hour)
		}
		return nil
	})
	r.expectSettled(t, "fails#1 RELEASED", "fails#2 SETTLED", "panics#1 RELEASED", "panics#2 SETTLED", "exits#1 RELEASED", "exits#2 SETTLED",
		"dead#1 SETTLED", "later#1 RELEASED")
	expect(t, "stop", r.stop(), nil)
	expect(t, "unsettled", fmt.Sprint(l.unsettled()), "[later]")
	expect(t, "reason", must(l.direct.GetDeadLetter(t.Context(), l.name, "dead")).GetReason()[:4], "bad!")
	for range 2 {
		panicked, _ := errors.AsType[*client.PanicError](await(t, r.errors))
		expect(t, "has the value", panicked.Value == "the payload", panicked.MessageID == "panics")
		expect(t, "prints the value", strings.Contains(panicked.Error(), "the payload"), false)
	}
}

func TestASlowHandlerKeepsItsMessage(t *testing.T) {
	t.Parallel()
	// A stall of the machine can outlast the short lease, so only the loss of the long one is a failure.
	const short, long = 1500 * time.Millisecond, 10 * time.Second
	for _, length := range []time.Duration{short, long} {
		l := newLive(t, lease(length))
		l.publish(numbered(1, 1)...)
		handler, begun, letGo := blocking()
		r := l.subscribe(l.direct, client.SubscriberConfig{}, handler)
		await(t, begun)
		rivals := len(must(l.direct.Receive(t.Context(), l.name, 1, 2*length)))
		letGo()
		got := fmt.Sprint(await(t, r.settled), ", ", rivals, " to a rival, ", len(begun), " further runs")
		if want := "m0#1 SETTLED, 0 to a rival, 0 further runs"; got == want || length == long {
			expect(t, "outcome", got, want)
			return
		}
		t.Log("with the short lease:", got)
	}
}

func TestAHandlerLearnsThatItsLeaseIsLost(t *testing.T) {
	t.Parallel()
	for name, maxHold := range map[string]time.Duration{"by a seek": 0, "by MaxHold": 50 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLive(t, lease(time.Second))
			l.publish(numbered(1, 1)...)
			blocked, begun, _ := blocking()
			causes := make(chan error, 100)
			l.subscribe(l.direct, client.SubscriberConfig{Concurrency: 1, MaxHold: maxHold}, func(ctx context.Context, delivery *client.Delivery) error {
				err := ctx.Err()
				if len(causes) == 0 {
					err = blocked(ctx, delivery)
				}
				causes <- err
				begun <- delivery
				return err
			})
			if await(t, begun); maxHold == 0 {
				must(l.direct.SeekToSequence(t.Context(), l.name, 1))
			}
			await(t, begun)
			await(t, begun)
			expect(t, "first cause", await(t, causes), client.ErrLeaseLost)
			expect(t, "the next handler's context", await(t, causes), nil)
		})
	}
}

func TestAHandlerLearnsOfALeaseThatRanOutWhileCutOff(t *testing.T) {
	t.Parallel()
	l := newLive(t, lease(300*time.Millisecond))
	c, between := throughProxy(t)
	l.publish(numbered(1, 1)...)
	causes, cutOff := make(chan error, 100), sync.OnceFunc(between.Freeze)
	l.subscribe(c, client.SubscriberConfig{}, func(ctx context.Context, _ *client.Delivery) error {
		if cutOff(); len(causes) == 0 {
			<-ctx.Done()
		}
		causes <- context.Cause(ctx)
		return nil
	})
	expect(t, "cause", await(t, causes), client.ErrLeaseLost)
	causes <- nil
	between.Thaw()
}

// warmedUp returns a Subscriber that has been fast, and so has credit to spare, and whose handlers now block.
func (l *live) warmedUp(config client.SubscriberConfig, backlog int) (r *running, letGo func()) {
	blocked, begun, letGo := blocking()
	r = l.subscribe(l.direct, config, func(ctx context.Context, delivery *client.Delivery) error {
		if delivery.ContentType == "quick" {
			return nil
		}
		return blocked(ctx, delivery)
	})
	quick := make([]client.Message, 500)
	for i := range quick {
		quick[i].ContentType = "quick"
	}
	l.publish(quick...)
	for range quick {
		await(l.t, r.settled)
	}
	l.publish(numbered(backlog, 1)...)
	for range config.Concurrency {
		await(l.t, begun)
	}
	return r, letGo
}

func TestASubscriberThatSlowsDownDoesNotHoard(t *testing.T) {
	t.Parallel()
	l := newLive(t, oneDelivery)
	_, letGo := l.warmedUp(client.SubscriberConfig{Concurrency: 2}, 50)
	defer letGo()
	for _, delivery := range l.receive(48) {
		expect(t, "delivery count", delivery.DeliveryCount, 1)
	}
}

func TestASubscriberTakesNoMoreThanItsLimits(t *testing.T) {
	t.Parallel()
	for config, want := range map[*client.SubscriberConfig]int{{Concurrency: 3}: 3, {MaxMessages: 2}: 2, {MaxBytes: 3500}: 4, {MaxBytes: 1}: 1} {
		l := newLive(t)
		l.publish(numbered(20, 1000)...)
		handler, begun, letGo := blocking()
		r := l.subscribe(l.direct, *config, handler)
		for range want {
			await(t, begun)
		}
		expect(t, "in flight", must(l.direct.GetSubscription(t.Context(), l.name)).GetState().GetInFlight(), uint64(want))
		letGo()
		for range 20 {
			await(t, r.settled)
		}
	}
}

func TestShutdownFinishesWhatIsBegunAndGivesBackTheRest(t *testing.T) {
	t.Parallel()
	l := newLive(t, oneDelivery)
	r, letGo := l.warmedUp(client.SubscriberConfig{Concurrency: 2}, 50)
	r.cancel()
	for _, delivery := range l.receive(48) {
		expect(t, "delivery count", delivery.DeliveryCount, 1)
	}
	letGo()
	expect(t, "run", r.wait(), nil)
	r.expectSettled(t, "m0#1 SETTLED", "m1#1 SETTLED")
	expect(t, "dead letters", len(collect(l.direct.ListDeadLetters(t.Context(), l.name))), 0)
}

func TestAHandlerCutShortByShutdownUsesUpNoDelivery(t *testing.T) {
	t.Parallel()
	l := newLive(t, oneDelivery)
	l.publish(numbered(1, 1)...)
	handler, begun, _ := blocking()
	r := l.subscribe(l.direct, client.SubscriberConfig{ShutdownGrace: time.Millisecond}, handler)
	await(t, begun)
	expect(t, "run", r.stop(), nil)
	r.expectSettled(t, "m0#1 RELEASED")
	expect(t, "delivery count", l.receive(1)[0].DeliveryCount, 1)
}

func TestShutdownUnderLoadLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	l := newLive(t, oneDelivery)
	const count = 3000
	l.publish(numbered(count, 1)...)
	var handled atomic.Int32
	for round := 0; handled.Load() < count && round < 100; round++ {
		enough, goal := make(chan struct{}), min(handled.Load()+400, count)
		r := l.subscribe(l.direct, client.SubscriberConfig{}, func(context.Context, *client.Delivery) error {
			if handled.Add(1) == goal {
				close(enough)
			}
			return nil
		})
		await(t, enough)
		expect(t, "run", r.stop(), nil)
		state := must(l.direct.GetSubscription(t.Context(), l.name)).GetState()
		expect(t, "in flight, dead and unsettled", fmt.Sprint(state.GetInFlight(), state.GetDeadLetters(), state.GetBacklog()), fmt.Sprint(0, 0, count-handled.Load()))
	}
}

func TestReceivingResumesAndResendsSettlementsAfterACut(t *testing.T) {
	t.Parallel()
	for _, action := range []proxy.Action{proxy.CutBeforeRequest, proxy.CutBeforeReply} {
		l := newLive(t)
		c, between := throughProxy(t)
		l.publish(client.Message{ID: "before"})
		handler, begun, letGo := blocking()
		r := l.subscribe(c, client.SubscriberConfig{}, handler)
		trap := between.Arm(proxy.Fault{Action: action, Containing: await(t, begun).Receipt, ThenRefuse: true})
		letGo()
		await(t, trap.Sprung())
		_, reported := errors.AsType[*client.CallError](await(t, r.errors))
		expect(t, "the cut is reported", reported, true)
		between.Accept()
		r.expectSettled(t, "before#1 SETTLED")
		l.publish(client.Message{ID: "after"})
		r.expectSettled(t, "after#1 SETTLED")
	}
}

func TestStoppingDuringAnOutageReportsTheDoubt(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	c, between := throughProxy(t, client.WithTimeout(500*time.Millisecond))
	l.publish(numbered(1, 1)...)
	handler, begun, letGo := blocking()
	r := l.subscribe(c, client.SubscriberConfig{}, handler)
	trap := between.Arm(proxy.Fault{Action: proxy.CutBeforeRequest, Containing: await(t, begun).Receipt, ThenRefuse: true})
	letGo()
	await(t, trap.Sprung())
	expect(t, "run is ErrAmbiguous", errors.Is(r.stop(), client.ErrAmbiguous), true)
	r.expectSettled(t, "m0#1 AMBIGUOUS RESPONSE_LOST")
}

func TestRunFailsVisiblyWhenTheSubscriptionIsGone(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	l.publish(numbered(1, 1)...)
	r := l.subscribe(l.direct, client.SubscriberConfig{}, ack)
	r.expectSettled(t, "m0#1 SETTLED")
	expect(t, "delete", l.direct.DeleteSubscription(t.Context(), l.name, true), nil)
	expect(t, "run is ErrNotFound", errors.Is(r.wait(), client.ErrNotFound), true)
}

func TestTraceContextReachesTheHandler(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	spans := make(chan trace.SpanContext, 10)
	l.subscribe(l.direct, client.SubscriberConfig{}, func(ctx context.Context, _ *client.Delivery) error {
		spans <- trace.SpanContextFromContext(ctx)
		return nil
	})
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceState: must(trace.ParseTraceState("k=v"))})
	ctx := trace.ContextWithSpanContext(t.Context(), span)
	for way, send := range ways {
		must(send(ctx, l.direct, l.name, client.Message{}))
		expect(t, way, await(t, spans).Equal(span.WithRemote(true)), true)
	}
	must(l.direct.Publish(ctx, l.name, client.Message{TraceParent: "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}))
	expect(t, "the message's own span", await(t, spans).SpanID().String(), "b7ad6b7169203331")
}
