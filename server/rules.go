package server

import (
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	v1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/auth"
)

// rules says what each method needs. A method that is not here is refused, even without authentication.
// Only Subscribe on a subscription ever shows a message's content.
var rules = map[string]rule{
	grpc_health_v1.Health_Check_FullMethodName: open,
	grpc_health_v1.Health_List_FullMethodName:  open,
	grpc_health_v1.Health_Watch_FullMethodName: open,

	grpc_reflection_v1.ServerReflection_ServerReflectionInfo_FullMethodName:      anyCaller,
	grpc_reflection_v1alpha.ServerReflection_ServerReflectionInfo_FullMethodName: anyCaller,

	v1.PublisherService_Publish_FullMethodName:         onTopicIn("topic", auth.Publish),
	v1.PublisherService_PublishBatch_FullMethodName:    onTopicIn("topic", auth.Publish),
	v1.PublisherService_PublishAtomic_FullMethodName:   onTopicIn("topic", auth.Publish),
	v1.PublisherService_PublishStream_FullMethodName:   onTopicIn("topic", auth.Publish),
	v1.PublisherService_CancelScheduled_FullMethodName: onTopicIn("topic", auth.Publish|auth.Admin).logged(),

	v1.SubscriberService_Receive_FullMethodName:       onSubscriptionIn("subscription", auth.Subscribe),
	v1.SubscriberService_ReceiveStream_FullMethodName: onSubscriptionIn("subscription", auth.Subscribe).ofFirstRequest(),
	v1.SubscriberService_Settle_FullMethodName:        perItem,
	v1.SubscriberService_ExtendLease_FullMethodName:   perItem,

	v1.EvidenceService_Lookup_FullMethodName:         onTopicIn("topic", auth.Inspect),
	v1.EvidenceService_Resolve_FullMethodName:        onTopicIn("topic", auth.Publish|auth.Admin).logged(),
	v1.EvidenceService_ListUnresolved_FullMethodName: onTopicIn("topic", auth.Inspect).orPerItem(),

	v1.DeadLetterService_ListDeadLetters_FullMethodName:    onSubscriptionIn("subscription", auth.Subscribe),
	v1.DeadLetterService_GetDeadLetter_FullMethodName:      onSubscriptionIn("subscription", auth.Subscribe),
	v1.DeadLetterService_RedriveDeadLetters_FullMethodName: onSubscriptionIn("subscription", auth.Admin).logged(),
	v1.DeadLetterService_DiscardDeadLetters_FullMethodName: onSubscriptionIn("subscription", auth.Admin).logged(),

	v1.PushService_Notify_FullMethodName:              onNotifications(auth.Topic, auth.Publish),
	v1.PushService_ListPushDeliveries_FullMethodName:  onSubscriptionIn("subscription", mayFollowPush).orPerItem(),
	v1.PushService_WatchPushDeliveries_FullMethodName: onSubscriptionIn("subscription", mayFollowPush),
	v1.PushService_ResolvePushDelivery_FullMethodName: onSubscriptionIn("subscription", auth.Admin).logged(),
	v1.PushService_ListInvalidContacts_FullMethodName: onNotifications(auth.Subscription, auth.Subscribe),
	v1.PushService_ClearInvalidContact_FullMethodName: onNotifications(auth.Subscription, auth.Admin).logged(),
	v1.PushService_ListProviders_FullMethodName:       onNotifications(auth.Subscription, mayFollowPush),

	v1.AdminService_GetServerInfo_FullMethodName: anyCaller,
	v1.AdminService_CreateTopic_FullMethodName:   onTopicIn("topic.name", auth.Admin).logged(),
	v1.AdminService_GetTopic_FullMethodName:      onTopicIn("name", auth.AnyRight),
	v1.AdminService_ListTopics_FullMethodName:    perItem,
	v1.AdminService_UpdateTopic_FullMethodName:   onTopicIn("topic.name", auth.Admin).logged(),
	v1.AdminService_DeleteTopic_FullMethodName:   onTopicIn("name", auth.Admin).logged(),
	v1.AdminService_TraceMessage_FullMethodName:  onTopicIn("topic", auth.Inspect),

	v1.AdminService_CreateSubscription_FullMethodName: onSubscriptionIn("subscription.name", auth.Admin).and(onTopicIn("subscription.topic", auth.Subscribe)).logged(),
	v1.AdminService_GetSubscription_FullMethodName:    onSubscriptionIn("name", auth.AnyRight),
	v1.AdminService_ListSubscriptions_FullMethodName:  perItem,
	v1.AdminService_UpdateSubscription_FullMethodName: onSubscriptionIn("subscription.name", auth.Admin).logged(),
	v1.AdminService_DeleteSubscription_FullMethodName: onSubscriptionIn("name", auth.Admin).logged(),
	v1.AdminService_PauseSubscription_FullMethodName:  onSubscriptionIn("name", auth.Admin).logged(),
	v1.AdminService_ResumeSubscription_FullMethodName: onSubscriptionIn("name", auth.Admin).logged(),
	v1.AdminService_SeekSubscription_FullMethodName:   onSubscriptionIn("name", auth.Admin).logged(),
	v1.AdminService_PeekSubscription_FullMethodName:   onSubscriptionIn("name", auth.Subscribe),
}
