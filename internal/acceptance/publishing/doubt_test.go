package publishing

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/internal/faultkit/proxy"
	"github.com/waybill/waybill/publish"
)

// silence is the deadline of a call whose reply is held back. The answer has to come ahead of it.
const silence = 2 * time.Second

var unknown time.Time

// doubt is a deployment in which a fault has left the publish of order-1 ambiguous.
type doubt struct {
	faulty  *rig.Instance
	link    *proxy.Proxy
	trap    *proxy.Trap
	healthy caller
	first   publish.Result
}

// leaveInDoubt stores the earlier messages, and then publishes order-1 into a fault. The server keeps only 400 ms of any
// deadline for its journal and its answer, so a stall that makes it miss one is met with a new deployment, twice at most.
func leaveInDoubt(t *testing.T, fault proxy.Fault, earlier ...*waybillv1.Message) (d doubt) {
	t.Helper()
	fault.Containing = "order-1"
	for try := 1; ; try++ {
		d.faulty, d.link, d.healthy = behindProxy(t)
		for _, message := range earlier {
			confirmed(t, d.healthy.publish(message), false)
		}
		d.trap = d.link.Arm(fault)
		ctx, cancel := context.WithTimeout(t.Context(), silence)
		response, err := d.faulty.Publish(ctx, &waybillv1.PublishRequest{Topic: topic, Message: order("order-1", "x")})
		cancel()
		result := response.GetResult()
		late := status.Code(err) == codes.DeadlineExceeded || result.GetFailure().GetCode() == string(publish.CodeDeadlineExceeded)
		if err == nil {
			d.first = rig.Must(convert.PublishResultFromProto(result))(t)
			late = late || !d.first.EvidenceRecorded()
		}
		if !late || try == 3 {
			rig.Must(response, err)(t)
			failed(t, d.first, publish.Ambiguous, publish.CodeBrokerSilent)
			return d
		}
		t.Logf("try %d missed its deadline: %v, %v", try, result, err)
		d.trap.Release()
		d.link.Accept()
	}
}

func TestALostAcknowledgementIsFoundOutWithinTheDeadline(t *testing.T) {
	t.Parallel()
	for name, action := range map[string]proxy.Action{"before the request": proxy.CutBeforeRequest, "in mid-request": proxy.CutMidRequest, "before the reply": proxy.CutBeforeReply} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			faulty, link, healthy := behindProxy(t)
			trap := link.Arm(proxy.Fault{Action: action, Containing: "order-1"})
			confirmed(t, call(t, faulty.Stubs).publish(order("order-1", "x")), false)
			<-trap.Sprung()
			if got := len(healthy.drain()); got != 1 {
				t.Errorf("%d copies", got)
			}
		})
	}
}

func TestDoubtOutlivesRefusalsAndRestartsUntilItIsResolved(t *testing.T) {
	t.Parallel()
	d := leaveInDoubt(t, proxy.Fault{Action: proxy.CutBeforeReply, ThenRefuse: true})
	first, healthy := d.first, d.healthy
	if !first.EvidenceRecorded() || first.UnresolvedSince().IsZero() {
		t.Fatalf("recorded %v, unresolved since %v", first.EvidenceRecorded(), first.UnresolvedSince())
	}

	c := call(t, d.faulty.Restart(t).Stubs)
	fresh := c.publish(order("order-2", "x"))
	failed(t, fresh, publish.Rejected, publish.CodeBrokerUnavailable)
	if got := fresh.Evidence().Transmission(); got != publish.NotTransmitted {
		t.Errorf("with the broker down: %v", got)
	}
	retry := c.publish(order("order-1", "x"))
	failed(t, retry, publish.Ambiguous, publish.CodeBrokerUnavailable)
	if !retry.UnresolvedSince().Equal(first.UnresolvedSince()) {
		t.Errorf("the doubt began at %v, and now at %v", first.UnresolvedSince(), retry.UnresolvedSince())
	}
	finding, attempts := c.lookup("order-1", unknown)
	holds(t, finding, publish.Unknown)
	if len(attempts) != 2 || attempts[0].Result.Completion() != publish.Ambiguous {
		t.Errorf("the journal has %+v", attempts)
	}
	holds(t, c.resolve("order-1", unknown), publish.Unknown)
	if ids := c.unresolved(0); !slices.Equal(ids, []string{"order-1"}) {
		t.Errorf("unresolved: %v", ids)
	}

	d.link.Accept()
	c.WaitReady(t, true)
	holds(t, c.resolve("order-1", unknown), publish.Held)
	confirmed(t, c.publishSince(order("order-1", "x"), first.UnresolvedSince()), true)
	rig.Eventually(t, func(context.Context) error {
		if _, attempts := healthy.lookup("order-1", unknown); len(attempts) != 3 {
			return fmt.Errorf("the other instance knows %d attempts", len(attempts))
		}
		return nil
	})
	if ids, received := healthy.unresolved(0), healthy.drain(); len(ids) != 0 || len(received) != 1 {
		t.Errorf("unresolved %v, received %v", ids, received)
	}
}

func TestANeighboursConflictDoesNotEndAnotherRequestsDoubt(t *testing.T) {
	t.Parallel()
	d := leaveInDoubt(t, proxy.Fault{Action: proxy.CutBeforeRequest, ThenRefuse: true}, order("taken", "x"))
	c := call(t, d.faulty.Stubs)
	d.link.Accept()
	c.WaitReady(t, true)

	expect := func(want waybillv1.PublishCompletion) {
		t.Helper()
		request := &waybillv1.PublishAtomicRequest{Topic: topic, Messages: []*waybillv1.Message{order("order-1", "x"), order("taken", "y")}}
		for _, result := range rig.Must(c.PublishAtomic(c.ctx, request))(t).GetResults() {
			if result.GetCompletion() != want {
				t.Fatalf("got %v, want %v", result, want)
			}
		}
	}
	expect(waybillv1.PublishCompletion_PUBLISH_COMPLETION_AMBIGUOUS)
	expect(waybillv1.PublishCompletion_PUBLISH_COMPLETION_AMBIGUOUS)
	holds(t, c.resolve("order-1", unknown), publish.Withdrawn)
	expect(waybillv1.PublishCompletion_PUBLISH_COMPLETION_REJECTED)
}

func TestAWriteThatLandsAfterItsResolveIsRefused(t *testing.T) {
	t.Parallel()
	d := leaveInDoubt(t, proxy.Fault{Action: proxy.HoldRequest})
	c, first, healthy := call(t, d.faulty.Stubs), d.first, d.healthy

	finding, _ := healthy.lookup("order-1", first.UnresolvedSince())
	holds(t, finding, publish.NotStoredYet)
	holds(t, healthy.resolve("order-1", first.UnresolvedSince()), publish.Withdrawn)
	d.trap.Release()

	// Whatever the faulty instance confirms now was sent behind the held write.
	rig.Eventually(t, func(context.Context) error {
		if c.publish(order("order-2", "x")).Completion() != publish.Confirmed {
			return errors.New("not recovered")
		}
		return nil
	})
	if advice := failed(t, c.publishSince(order("order-1", "x"), first.UnresolvedSince()), publish.Rejected, publish.CodeIDWithdrawn).Advice(); advice != publish.RetryNewID {
		t.Errorf("advice %v", advice)
	}
	holds(t, c.resolve("order-1", unknown), publish.Withdrawn)
	if received := healthy.drain(); len(received) != 1 || received[0].GetId() != "order-2" {
		t.Errorf("received %v", received)
	}
}

func TestAPausedBrokerStoresTheWriteLaterAndARetryLeavesOneCopy(t *testing.T) {
	t.Parallel()
	d := leaveInDoubt(t, proxy.Fault{Action: proxy.HoldRequest})
	first, healthy := d.first, d.healthy
	d.trap.Release()
	healthy.ack(healthy.receive(time.Minute))
	confirmed(t, healthy.publishSince(order("order-1", "x"), first.UnresolvedSince()), true)
	if received := healthy.drain(); len(received) != 0 || healthy.state().GetMessages() != 1 {
		t.Errorf("received again: %v", received)
	}
}

func TestOnlyProofAboutTheIDEndsAStatedDoubt(t *testing.T) {
	t.Parallel()
	c := call(t, rig.Start(t, "").Stubs).create(&waybillv1.Topic{MaxMessages: 1})
	since := time.Now().Add(-time.Minute)
	confirmed(t, c.publishSince(order("a", "one"), since), false)
	failed(t, c.publishSince(order("a", "two"), since), publish.Rejected, publish.CodeIDConflict)
	failed(t, c.publish(order("b", "")), publish.Rejected, publish.CodeTopicFull)
	failed(t, c.publishSince(order("c", ""), since), publish.Ambiguous, publish.CodeTopicFull)

	retried := c
	retried.ctx = metadata.AppendToOutgoingContext(c.ctx, "grpc-previous-rpc-attempts", "1")
	failed(t, retried.publish(order("d", "")), publish.Ambiguous, publish.CodeTopicFull)
}

func TestUnresolvedPublishesArePagedAcrossInstances(t *testing.T) {
	t.Parallel()
	url := rig.NATS(t).ClientURL()
	callers := []caller{call(t, rig.Start(t, url).Stubs).create(&waybillv1.Topic{MaxBytes: 1}), call(t, rig.Start(t, url).Stubs)}
	var want []string
	for i := range 7 {
		want = append(want, fmt.Sprint("order-", i))
		failed(t, callers[i%2].publishSince(order(want[i], "x"), time.Now()), publish.Ambiguous, publish.CodeTopicFull)
	}
	for _, c := range callers {
		rig.Eventually(t, func(context.Context) error {
			if got := c.unresolved(3); !slices.Equal(got, want) {
				return fmt.Errorf("unresolved: %v", got)
			}
			return nil
		})
	}
	// The second instance refuses on its own, but knows of the first one's doubt.
	failed(t, callers[1].publish(order("order-0", "x")), publish.Ambiguous, publish.CodeTopicFull)
	holds(t, callers[1].resolve("order-0", unknown), publish.Withdrawn)
	if got := callers[1].unresolved(3); !slices.Equal(got, want[1:]) {
		t.Errorf("after a resolve: %v", got)
	}
}

func TestAbsenceIsNeverClaimedBehindTheHorizon(t *testing.T) {
	t.Parallel()
	short := func() *waybillv1.Topic {
		return &waybillv1.Topic{Retention: durationpb.New(time.Second), RetryWindow: durationpb.New(time.Second)}
	}
	for name, forget := range map[string]func(caller){
		"trimmed": func(c caller) {
			c.drain()
			rig.Eventually(c.t, func(context.Context) error {
				if c.state().GetMessages() > 0 {
					return errors.New("not trimmed")
				}
				return nil
			})
		},
		"created again": func(c caller) {
			rig.Must(c.DeleteTopic(c.ctx, &waybillv1.DeleteTopicRequest{Name: topic, Force: true}))(c.t)
			c.create(short())
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			instance := rig.Start(t, "")
			c := call(t, instance.Stubs).create(short())
			since := time.Now()
			confirmed(t, c.publish(order("old", "x")), false)
			forget(c)
			// Another trim would move the horizon, and drop the tombstones that are looked up below.
			kept := &waybillv1.Topic{Name: topic, Retention: durationpb.New(time.Hour)}
			rig.Must(c.UpdateTopic(c.ctx, &waybillv1.UpdateTopicRequest{Topic: kept}))(t)
			c = call(t, instance.Restart(t).Stubs)

			if advice := failed(t, c.publishSince(order("old", "x"), since), publish.Ambiguous, publish.CodeBeyondHorizon).Advice(); advice != publish.RetryNever {
				t.Errorf("advice %v", advice)
			}
			finding, _ := c.lookup("old", since)
			holds(t, finding, publish.Unknown)
			for _, given := range []time.Time{since, since, unknown} {
				holds(t, c.resolve("old", given), publish.Unknown)
			}
			failed(t, c.publishSince(order("old", "x"), since), publish.Ambiguous, publish.CodeBeyondHorizon)
			holds(t, c.resolve("of unknown age", unknown), publish.Unknown)
			if received := c.drain(); len(received) != 0 {
				t.Errorf("stored blind: %v", received)
			}

			// The margin for clock skew is a tenth of this topic's retry window.
			<-time.After(time.Until(finding.Horizon().Add(101 * time.Millisecond)))
			holds(t, c.resolve("recent", time.Now()), publish.Withdrawn)
			finding, _ = c.lookup("recent", unknown)
			holds(t, finding, publish.Withdrawn)
		})
	}
}
