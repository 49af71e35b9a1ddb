package server_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/auth"
)

const (
	confirmed = v1.PublishCompletion_PUBLISH_COMPLETION_CONFIRMED
	settled   = v1.SettlementCompletion_SETTLEMENT_COMPLETION_SETTLED
)

var shop = auth.Grant{Topics: on{"ord*": {"publish", "inspect"}}, Subscriptions: on{"billing": {"subscribe"}}}

func (s *site) receiveOne(subscription string) *v1.Delivery {
	s.Helper()
	deliveries := rig.Must(s.Receive(s.as("root"), &v1.ReceiveRequest{Subscription: subscription, Wait: durationpb.New(time.Minute)}))(s).GetDeliveries()
	if len(deliveries) != 1 {
		s.Fatalf("received %v", deliveries)
	}
	return deliveries[0]
}

func ack(delivery *v1.Delivery) *v1.Settlement {
	return &v1.Settlement{Receipt: delivery.GetReceipt(), Action: v1.SettlementAction_SETTLEMENT_ACTION_ACK}
}

func TestReceiptsAreCheckedByTheirSubscription(t *testing.T) {
	s := newSite(t)
	s.addToken("shop", shop)
	s.start()
	s.publish(s.as("shop"), "orders", "1")
	s.publish(s.as("root"), "payroll", "1")
	own, foreign := s.receiveOne("billing"), s.receiveOne("wages")
	if own.GetProducer() != "token:shop" {
		t.Errorf("the producer is %q", own.GetProducer())
	}
	extended := rig.Must(s.ExtendLease(s.as("shop"), &v1.ExtendLeaseRequest{Extensions: []*v1.LeaseExtension{{Receipt: foreign.GetReceipt()}, {Receipt: own.GetReceipt()}}}))(t).GetResults()
	results := rig.Must(s.Settle(s.as("shop"), &v1.SettleRequest{Settlements: []*v1.Settlement{ack(foreign), ack(own)}}))(t).GetResults()
	stream := rig.Must(s.ReceiveStream(s.as("shop")))(t)
	_ = stream.Send(&v1.ReceiveStreamRequest{Subscription: "billing"})
	_ = stream.Send(&v1.ReceiveStreamRequest{Settlements: []*v1.Settlement{ack(foreign)}})
	for _, failure := range []*v1.Failure{extended[0].GetFailure(), results[0].GetFailure(), rig.Must(stream.Recv())(t).GetSettlementResults()[0].GetFailure()} {
		if failure.GetCode() != "PERMISSION_DENIED" {
			t.Errorf("a foreign receipt gave %v", failure)
		}
	}
	if extended[1].GetFailure() != nil || results[1].GetCompletion() != settled {
		t.Errorf("its neighbour gave %v and %v", extended[1], results[1])
	}
	if state := rig.Must(s.GetSubscription(s.as("root"), &v1.GetSubscriptionRequest{Name: "wages"}))(t).GetSubscription().GetState(); state.GetBacklog() != 1 {
		t.Errorf("the foreign subscription is at %v", state)
	}
}

func TestListsShowOnlyWhatIsGranted(t *testing.T) {
	s := newSite(t)
	s.addToken("shop", shop)
	s.config.RateLimits = []auth.RateLimit{{Callers: []string{"token:root"}, MessagesPerSecond: 0.001}}
	s.start()
	rig.Must(s.CreateSubscription(s.as("root"), &v1.CreateSubscriptionRequest{Subscription: &v1.Subscription{Name: "wages-2", Topic: "orders"}}))(t)
	s.publish(s.as("root"), "orders", "1")
	// A refused retry leaves its doubt on record.
	for _, topic := range []string{"orders", "payroll"} {
		rig.Must(s.Publish(s.as("root"), &v1.PublishRequest{Topic: topic, Message: &v1.Message{Id: "2"}, UnresolvedSince: timestamppb.Now()}))(t)
	}
	for _, caller := range []string{"root", "shop"} {
		ctx := s.as(caller)
		for _, list := range []fmt.Stringer{
			rig.Must(s.ListTopics(ctx, &v1.ListTopicsRequest{}))(t), rig.Must(s.ListSubscriptions(ctx, &v1.ListSubscriptionsRequest{}))(t),
			rig.Must(s.ListUnresolved(ctx, &v1.ListUnresolvedRequest{}))(t), rig.Must(s.TraceMessage(ctx, &v1.TraceMessageRequest{Topic: "orders", MessageId: "1"}))(t),
		} {
			has := func(a, b string) bool {
				return strings.Contains(list.String(), a) || strings.Contains(list.String(), b)
			}
			if !has("orders", "billing") || has("payroll", "wages") != (caller == "root") {
				t.Errorf("%s sees %v", caller, list)
			}
		}
	}
	if token := rig.Must(s.ListTopics(s.as("shop"), &v1.ListTopicsRequest{PageSize: 1}))(t).GetNextPageToken(); token != "" {
		t.Errorf("the page token %q points at a hidden topic", token)
	}
	s.wantCode(codes.OK, errorOf(s.ListSubscriptions(s.as("shop"), &v1.ListSubscriptionsRequest{Topic: "absent"})))
}

func TestARefusalEndsAPublishStreamOnlyAfterEarlierAnswers(t *testing.T) {
	s := newSite(t)
	s.addToken("shop", shop)
	s.start()
	const allowed = 200
	stream := rig.Must(s.PublishStream(s.as("shop")))(t)
	for i := range allowed + 5 {
		request := &v1.PublishStreamRequest{Topic: "orders", Messages: []*v1.Message{{Id: fmt.Sprint(i)}}}
		if i == allowed {
			request.Topic = "payroll"
		}
		_ = stream.Send(request)
	}
	for range allowed {
		if result := rig.Must(stream.Recv())(t).GetResults()[0]; result.GetCompletion() != confirmed {
			t.Fatal(result)
		}
	}
	s.wantCode(codes.PermissionDenied, errorOf(stream.Recv()))
	s.wantStored("orders", allowed)
	s.wantStored("payroll", 0)
	s.awaitLog("access refused", "PublishStream", "caller=token:shop", "payroll")
}

func (s *site) wantStored(topic string, want uint64) {
	s.Helper()
	if got := rig.Must(s.GetTopic(s.as("root"), &v1.GetTopicRequest{Name: topic}))(s).GetTopic().GetState().GetMessages(); got != want {
		s.Errorf("%s holds %d messages, want %d", topic, got, want)
	}
}

func TestRateLimitRejectsWithARetryAfterAndNamesTheProducer(t *testing.T) {
	s := newSite(t)
	s.addToken("shop", shop)
	s.addToken("brisk", shop)
	s.config.RateLimits = []auth.RateLimit{
		{Callers: []string{"token:brisk"}, MessagesPerSecond: 50, Burst: 1}, {Callers: []string{"token:*"}, MessagesPerSecond: 0.01, Burst: 2},
	}
	s.start()
	batch := func(caller, prefix string) *v1.PublishResult {
		request := &v1.PublishBatchRequest{Topic: "orders"}
		for i := range 10 {
			request.Messages = append(request.Messages, &v1.Message{Id: fmt.Sprint(prefix, i)})
		}
		return rig.Must(s.PublishBatch(s.as(caller), request))(t).GetResults()[9]
	}
	if result := batch("shop", "a"); result.GetCompletion() != confirmed {
		t.Fatalf("a batch over the burst gave %v", result)
	}
	result := batch("shop", "b")
	if wait := result.GetFailure().GetRetryAfter().AsDuration(); result.GetCompletion() != v1.PublishCompletion_PUBLISH_COMPLETION_REJECTED ||
		result.GetFailure().GetCode() != "RATE_LIMITED" || wait < 700*time.Second || wait > 901*time.Second {
		t.Errorf("with a debt of 900 s: %v", result)
	}
	for _, id := range []string{"a0", "b0"} {
		if attempts := rig.Must(s.Lookup(s.as("shop"), &v1.LookupRequest{Topic: "orders", MessageId: id}))(t).GetAttempts(); len(attempts) != 1 || attempts[0].GetProducer() != "token:shop" {
			t.Errorf("the evidence of %s is %v", id, attempts)
		}
	}
	if result := s.publish(s.as("root"), "orders", "c"); result.GetCompletion() != confirmed {
		t.Errorf("another caller under the same limit got %v", result)
	}
	batch("brisk", "d")
	if result = batch("brisk", "e"); result.GetCompletion() != confirmed {
		time.Sleep(result.GetFailure().GetRetryAfter().AsDuration())
		batch("brisk", "e")
	}
	s.wantStored("orders", 31)
}

func TestAdminActionsAndResolvesAreLoggedWithTheirCaller(t *testing.T) {
	s := newSite(t)
	s.addToken("shop", shop)
	s.start()
	s.publish(s.as("shop"), "orders", "1")
	rig.Must(s.Resolve(s.as("shop"), &v1.ResolveRequest{Topic: "orders", MessageId: "two\nlines"}))(t)
	s.awaitLog("audit", "method=Resolve", "caller=token:shop", "topic=orders", "two", "lines", "finding=WITHDRAWN")
	s.wantCode(codes.FailedPrecondition, errorOf(s.DeleteTopic(s.as("root"), &v1.DeleteTopicRequest{Name: "orders"})))
	s.awaitLog("audit", "method=DeleteTopic", "caller=token:root", "status=FailedPrecondition")
	rig.Must(s.RedriveDeadLetters(s.as("root"), &v1.RedriveDeadLettersRequest{Subscription: "billing", Selection: &v1.DeadLetterSelection{All: true}}))(t)
	s.awaitLog("audit", "method=RedriveDeadLetters", "caller=token:root", "subscription=billing", "status=OK")
	if strings.Contains(s.log.String(), "the payload") {
		t.Error("the log shows a payload")
	}
}
