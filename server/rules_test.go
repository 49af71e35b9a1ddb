package server_test

import (
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/emptypb"

	v1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/server"
)

func requestOf(t *testing.T, method string) *dynamicpb.Message {
	name := protoreflect.FullName(strings.ReplaceAll(method[1:], "/", "."))
	return dynamicpb.NewMessage(rig.Must(protoregistry.GlobalFiles.FindDescriptorByName(name))(t).(protoreflect.MethodDescriptor).Input())
}

// firstAnswer calls a method of any kind. The response's content is kept as unknown fields.
func firstAnswer(ctx context.Context, conn *grpc.ClientConn, method string, request proto.Message) (*emptypb.Empty, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	response := &emptypb.Empty{}
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err != nil {
		return response, err
	}
	_, _ = stream.SendMsg(request), stream.CloseSend() // RecvMsg gives the status.
	if err := stream.RecvMsg(response); !errors.Is(err, io.EOF) {
		return response, err
	}
	return response, nil
}

func TestEveryMethodHasARuleThatFitsItsRequest(t *testing.T) {
	registered, ruled := server.RegisteredMethods(), server.RuledMethods()
	for method := range registered {
		if !slices.Contains(ruled, method) {
			t.Errorf("%s has no line in rules.go", method)
		}
		if missing := server.MissingFields(method, requestOf(t, method)); missing != nil {
			t.Errorf("the rule of %s names %q, which its request lacks", method, missing)
		}
		if server.IsLogged(method) && holdsBytes(requestOf(t, method).Descriptor()) {
			t.Errorf("%s is logged, but its request can hold a payload", method)
		}
	}
	for _, method := range ruled {
		if _, found := registered[method]; !found {
			t.Errorf("%s has a rule but is not registered", method)
		}
	}
}

func holdsBytes(message protoreflect.MessageDescriptor) bool {
	for i := range message.Fields().Len() {
		if field := message.Fields().Get(i); field.Kind() == protoreflect.BytesKind || field.Message() != nil && holdsBytes(field.Message()) {
			return true
		}
	}
	return false
}

// Whatever a new method's rule says, a stranger is refused, and a caller without grants is refused or told nothing.
func TestNoMethodIsLeftOpen(t *testing.T) {
	s := newSite(t)
	s.addToken("ungranted")
	s.start()
	s.publish(s.as("root"), "orders", "1")
	describesTheServer := []string{"GetServerInfo", "ServerReflectionInfo"}
	for method := range server.RegisteredMethods() {
		call := func(ctx context.Context) (*emptypb.Empty, error) {
			return firstAnswer(ctx, s.Conn, method, requestOf(t, method))
		}
		if strings.HasPrefix(method, "/grpc.health.") {
			s.wantCode(codes.OK, errorOf(call(rig.Context(t))), method)
			continue
		}
		s.wantCode(codes.Unauthenticated, errorOf(call(rig.Context(t))), method)
		s.wantCode(codes.Unauthenticated, errorOf(call(s.bearing("waybill_unknown"))), method)
		if slices.Contains(describesTheServer, path.Base(method)) {
			continue
		}
		if response, err := call(s.as("ungranted")); status.Code(err) != codes.PermissionDenied && (err != nil || proto.Size(response) > 0) {
			t.Errorf("%s answered a caller without grants with %v, %v", method, response, err)
		}
	}
}

func TestEachRightAllowsItsMethodsAndNoOthers(t *testing.T) {
	s := newSite(t)
	topic, subscription := &v1.Topic{Name: "t"}, &v1.Subscription{Name: "s", Topic: "t"}
	holders := []string{"t-publish", "t-subscribe", "t-inspect", "t-admin", "s-subscribe", "s-inspect", "s-admin"}
	for _, holder := range holders {
		// Each has the same right on the name of the other kind, which must not count.
		if kind, right, _ := strings.Cut(holder, "-"); kind == "t" {
			s.addToken(holder, auth.Grant{Topics: on{"t": {right}, "s": {right}}})
		} else {
			s.addToken(holder, auth.Grant{Subscriptions: on{"s": {right}, "t": {right}}})
		}
	}
	s.start()
	for request, allowed := range map[proto.Message]string{
		&v1.PublishRequest{Topic: "t"}: "t-publish", &v1.PublishBatchRequest{Topic: "t"}: "t-publish",
		&v1.PublishAtomicRequest{Topic: "t"}: "t-publish", &v1.PublishStreamRequest{Topic: "t"}: "t-publish",
		&v1.CancelScheduledRequest{Topic: "t"}: "t-publish t-admin", &v1.ResolveRequest{Topic: "t"}: "t-publish t-admin",
		&v1.LookupRequest{Topic: "t"}: "t-inspect", &v1.ListUnresolvedRequest{Topic: "t"}: "t-inspect", &v1.TraceMessageRequest{Topic: "t"}: "t-inspect",
		&v1.ReceiveRequest{Subscription: "s"}: "s-subscribe", &v1.ReceiveStreamRequest{Subscription: "s"}: "s-subscribe",
		&v1.ListDeadLettersRequest{Subscription: "s"}: "s-subscribe", &v1.GetDeadLetterRequest{Subscription: "s"}: "s-subscribe",
		&v1.PeekSubscriptionRequest{Name: "s"}:           "s-subscribe",
		&v1.RedriveDeadLettersRequest{Subscription: "s"}: "s-admin", &v1.DiscardDeadLettersRequest{Subscription: "s"}: "s-admin",
		&v1.CreateTopicRequest{Topic: topic}: "t-admin", &v1.UpdateTopicRequest{Topic: topic}: "t-admin", &v1.DeleteTopicRequest{Name: "t"}: "t-admin",
		&v1.GetTopicRequest{Name: "t"}: "t-publish t-subscribe t-inspect t-admin", &v1.GetSubscriptionRequest{Name: "s"}: "s-subscribe s-inspect s-admin",
		&v1.CreateSubscriptionRequest{Subscription: subscription}: "", &v1.UpdateSubscriptionRequest{Subscription: subscription}: "s-admin",
		&v1.DeleteSubscriptionRequest{Name: "s"}: "s-admin", &v1.SeekSubscriptionRequest{Name: "s"}: "s-admin",
		&v1.PauseSubscriptionRequest{Name: "s"}: "s-admin", &v1.ResumeSubscriptionRequest{Name: "s"}: "s-admin",
	} {
		methods := server.RuledMethods()
		method := methods[slices.IndexFunc(methods, func(method string) bool {
			return requestOf(t, method).Descriptor().FullName() == proto.MessageName(request)
		})]
		passed := slices.DeleteFunc(slices.Clone(holders), func(holder string) bool {
			return status.Code(errorOf(firstAnswer(s.as(holder), s.Conn, method, request))) == codes.PermissionDenied
		})
		if got := strings.Join(passed, " "); got != allowed {
			t.Errorf("%s allows %q, want %q", method, got, allowed)
		}
	}
}

func TestCreatingASubscriptionNeedsTheRightToReadItsTopic(t *testing.T) {
	s := newSite(t)
	s.addToken("team", auth.Grant{
		Topics:        on{"orders": {"subscribe"}, "payroll": {"publish", "inspect", "admin"}},
		Subscriptions: on{"team-*": {"admin", "subscribe"}},
	})
	s.start()
	create := func(name, topic string) error {
		return errorOf(s.CreateSubscription(s.as("team"), &v1.CreateSubscriptionRequest{Subscription: &v1.Subscription{Name: name, Topic: topic}}))
	}
	s.wantCode(codes.PermissionDenied, create("team-1", "payroll"))
	s.wantCode(codes.PermissionDenied, create("other", "orders"))
	s.wantCode(codes.OK, create("team-1", "orders"))
	s.wantCode(codes.InvalidArgument, errorOf(s.UpdateSubscription(s.as("team"), &v1.UpdateSubscriptionRequest{Subscription: &v1.Subscription{Name: "team-1", Topic: "payroll"}})))
	s.wantCode(codes.PermissionDenied, errorOf(s.Receive(s.as("team"), &v1.ReceiveRequest{Subscription: "billing"})))
	pushed := &v1.Subscription{Name: "team-2", Topic: "orders", Push: &v1.PushTarget{Provider: "shop"}}
	s.wantCode(codes.PermissionDenied, errorOf(s.CreateSubscription(s.as("team"), &v1.CreateSubscriptionRequest{Subscription: pushed})), "a provider")
}
