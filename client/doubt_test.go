package client_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

type step func(scriptedRequest) (convert.PublishResults, error)

func fails(code codes.Code) step {
	return func(scriptedRequest) (convert.PublishResults, error) { return nil, status.Error(code, "scripted") }
}

func observes(seen publish.Observation) step {
	return func(request scriptedRequest) (convert.PublishResults, error) { return request.all(seen), nil }
}

func tampers(change func(*waybillv1.PublishResult)) step {
	return func(request scriptedRequest) (convert.PublishResults, error) {
		results := request.all(stored)
		change(results[0])
		return results, nil
	}
}

func TestAttemptsFoldIntoOneResult(t *testing.T) {
	t.Parallel()
	lost, overloaded := fails(codes.Unavailable), observes(refusedWith(publish.CodeOverloaded))
	silent := observes(publish.Failed(publish.Transmitted, publish.CodeBrokerSilent.Failure("scripted")))
	illegal := tampers(func(result *waybillv1.PublishResult) { result.Evidence.BrokerAccepted = false })
	foreign := tampers(func(result *waybillv1.PublishResult) { result.MessageId = "another" })
	empty := func(scriptedRequest) (convert.PublishResults, error) { return nil, nil }
	for name, scenario := range map[string]struct {
		steps   []step
		doubted bool
		want    string
	}{
		"refused, then stored":       {[]step{overloaded, observes(stored)}, false, "CONFIRMED"},
		"refused twice":              {[]step{overloaded, overloaded}, false, "REJECTED OVERLOADED"},
		"refused for good":           {[]step{observes(refusedWith(publish.CodeIDConflict))}, false, "REJECTED ID_CONFLICT"},
		"turned away by status":      {[]step{fails(codes.Unauthenticated)}, false, "REJECTED PERMISSION_DENIED"},
		"not a Waybill":              {[]step{fails(codes.Unimplemented)}, false, "REJECTED UNIMPLEMENTED"},
		"refused, then lost":         {[]step{overloaded, lost}, false, "AMBIGUOUS RESPONSE_LOST"},
		"lost, then stored":          {[]step{lost, observes(stored)}, true, "CONFIRMED"},
		"lost, then refused":         {[]step{lost, overloaded}, true, "AMBIGUOUS OVERLOADED"},
		"silent, then refused":       {[]step{silent, observes(refusedWith(publish.CodeBrokerRefused))}, true, "AMBIGUOUS BROKER_REFUSED"},
		"lost, then turned away":     {[]step{lost, fails(codes.PermissionDenied)}, true, "AMBIGUOUS PERMISSION_DENIED"},
		"lost, then proof about it":  {[]step{lost, observes(refusedWith(publish.CodeIDWithdrawn))}, true, "REJECTED ID_WITHDRAWN"},
		"an illegal confirmation":    {[]step{illegal, illegal}, true, "AMBIGUOUS RESPONSE_LOST"},
		"a result for another id":    {[]step{foreign, foreign}, true, "AMBIGUOUS RESPONSE_LOST"},
		"a response without results": {[]step{empty, empty}, true, "AMBIGUOUS RESPONSE_LOST"},
	} {
		for way, send := range ways {
			t.Run(name+"/"+way, func(t *testing.T) {
				requests := make(chan scriptedRequest, 10)
				server := &scripted{judge: func(_ context.Context, request scriptedRequest) (convert.PublishResults, error) {
					requests <- request
					return scenario.steps[min(len(requests), len(scenario.steps))-1](request)
				}}
				result, err := send(t.Context(), connect(t, server.listen(t), attempts(2)), "orders", client.Message{})
				expectPublish(t, scenario.want, result, err)
				expect(t, "attempts", len(requests), len(scenario.steps))
				for i := range len(requests) {
					request := <-requests
					expect(t, "id", request.messages[0].Id, result.MessageID())
					expect(t, "unresolved_since sent", request.doubted, i > 0 && scenario.doubted)
				}
			})
		}
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	t.Parallel()
	for way, send := range ways {
		for wait, want := range map[time.Duration]string{30 * time.Millisecond: "CONFIRMED", time.Hour: "REJECTED RATE_LIMITED"} {
			var calls atomic.Int32
			server := &scripted{judge: func(_ context.Context, request scriptedRequest) (convert.PublishResults, error) {
				if calls.Add(1) > 1 {
					return request.all(stored), nil
				}
				return request.all(publish.NotQueued(must(publish.CodeRateLimited.Failure("scripted").WithRetryAfter(wait)))), nil
			}}
			began := time.Now()
			result, err := send(t.Context(), connect(t, server.listen(t)), "orders", client.Message{})
			if expectPublish(t, want, result, err); err == nil && time.Since(began) < wait {
				t.Errorf("%s retried too soon", way)
			}
		}
	}
}

func TestASilentServerEndsInAmbiguous(t *testing.T) {
	t.Parallel()
	for way, send := range ways {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			var reached atomic.Bool
			server := &scripted{judge: func(ctx context.Context, _ scriptedRequest) (convert.PublishResults, error) {
				reached.Store(true)
				<-ctx.Done()
				return nil, ctx.Err()
			}}
			c := connect(t, server.listen(t), client.WithTimeout(200*time.Millisecond))
			// A loaded machine may need more than one timeout to connect.
			result, err := send(t.Context(), c, "orders", client.Message{})
			for result.Completion() == publish.Rejected && !reached.Load() {
				result, err = send(t.Context(), c, "orders", client.Message{})
			}
			expectPublish(t, "AMBIGUOUS RESPONSE_LOST", result, err)
			expect(t, "error is DeadlineExceeded", errors.Is(err, context.DeadlineExceeded), true)
		})
	}
}

func TestAnAtomicBatchWithMixedResultsIsAmbiguous(t *testing.T) {
	t.Parallel()
	server := &scripted{judge: func(context.Context, scriptedRequest) (convert.PublishResults, error) {
		return convert.PublishResults{answer("a", stored), answer("b", refusedWith(publish.CodeTopicFull))}, nil
	}}
	results, err := connect(t, server.listen(t), attempts(1)).PublishAtomic(t.Context(), "orders", []client.Message{{ID: "a"}, {ID: "b"}})
	for _, result := range results {
		expectPublish(t, "AMBIGUOUS RESPONSE_LOST", result, err)
	}
}

func TestSettlementsFoldDoubt(t *testing.T) {
	t.Parallel()
	refused := func(code publish.Code) settlement.Result {
		return settlement.Decide(settlement.Ack, settlement.Observation{Failure: code.Failure("scripted")})
	}
	settled := settlement.Decide(settlement.Ack, settlement.Observation{Level: publish.LevelSynced})
	for _, scenario := range []struct {
		action settlement.Action
		second settlement.Result
		want   string
	}{
		{settlement.Ack, settled, "SETTLED"},
		{settlement.Ack, refused(publish.CodeOverloaded), "AMBIGUOUS OVERLOADED"},
		{settlement.Ack, refused(publish.CodeAlreadySettled), "REJECTED ALREADY_SETTLED"},
		{settlement.Ack, refused(publish.CodeReceiptStale), "AMBIGUOUS RECEIPT_STALE"},
		{settlement.Release, settled, "AMBIGUOUS RESPONSE_LOST"},
	} {
		var calls atomic.Int32
		server := &scripted{settle: func([]*waybillv1.Settlement) (convert.SettlementResults, error) {
			if calls.Add(1) == 1 {
				return nil, status.Error(codes.Unavailable, "scripted")
			}
			return convert.SettlementResultsToProto([]settlement.Result{scenario.second})
		}}
		results, err := connect(t, server.listen(t), attempts(2)).Settle(t.Context(), settlement.Request{Receipt: "r", Action: scenario.action})
		expect(t, "result", verdict(results[0]), scenario.want)
		expect(t, "error is nil", err == nil, scenario.want == "SETTLED")
		expect(t, "error is ErrAmbiguous", errors.Is(err, client.ErrAmbiguous), results[0].Completion() == settlement.Ambiguous)
	}
}

func TestASubscriberRetriesSettlementsThatFailedForNow(t *testing.T) {
	t.Parallel()
	for most, want := range map[int]string{2: "m#1 AMBIGUOUS OVERLOADED", 3: "m#1 SETTLED"} {
		answers := make(chan settlement.Observation, 3)
		answers <- settlement.Observation{Failure: publish.CodeBrokerSilent.Failure("scripted"), MayHaveBeenWritten: true}
		answers <- settlement.Observation{Failure: publish.CodeOverloaded.Failure("scripted")}
		answers <- settlement.Observation{Level: publish.LevelSynced}
		server := &scripted{settle: func([]*waybillv1.Settlement) (convert.SettlementResults, error) {
			return convert.SettlementResultsToProto([]settlement.Result{settlement.Decide(settlement.Ack, <-answers)})
		}}
		l := &live{t: t, name: "billing"}
		l.subscribe(connect(t, server.listen(t), attempts(most)), client.SubscriberConfig{}, ack).expectSettled(t, want)
	}
}
