package dispatch_test

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/app"
	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/push/pushtest"
	"github.com/waybill/waybill/internal/service"
)

const (
	waiting     = waybillv1.PushState_PUSH_STATE_WAITING
	sending     = waybillv1.PushState_PUSH_STATE_SENDING
	reconciling = waybillv1.PushState_PUSH_STATE_RECONCILING
	parked      = waybillv1.PushState_PUSH_STATE_PARKED
	accepted    = waybillv1.PushState_PUSH_STATE_ACCEPTED
	failed      = waybillv1.PushState_PUSH_STATE_FAILED
	dropped     = waybillv1.PushState_PUSH_STATE_DROPPED

	markDelivered    = waybillv1.PushAction_PUSH_ACTION_MARK_DELIVERED
	markNotDelivered = waybillv1.PushAction_PUSH_ACTION_MARK_NOT_DELIVERED
	resend           = waybillv1.PushAction_PUSH_ACTION_RESEND

	notifications = client.Notifications
)

var (
	loseReply   = pushtest.Step{Cut: pushtest.CutBeforeReply}
	unavailable = pushtest.Step{Answer: pushtest.Unavailable}
	unknown     = pushtest.Step{Answer: pushtest.UnknownContact}
)

// receiver starts a provider's server whose retries come at once and whose circuit stays closed.
func receiver(t *testing.T, kind string) *pushtest.Server {
	server := pushtest.Start(t, kind)
	server.Config.Backoff, server.Config.BreakerFailures = time.Millisecond, 1e6
	return server
}

// configOf has the topic orders, which the subscription hook pushes if the first server is a webhook.
func configOf(t *testing.T, natsURL string, servers ...*pushtest.Server) app.Config {
	config := rig.Config(t, natsURL)
	config.HTTP, config.Push = "127.0.0.1:0", pushtest.Settings()
	for _, server := range servers {
		config.Providers = append(config.Providers, server.Config)
	}
	if first := servers[0].Config; first.Type == "webhook" {
		config.Declarations = service.Declarations{
			Topics:        []service.DeclaredTopic{{Name: "orders"}},
			Subscriptions: []service.DeclaredSubscription{{Name: "hook", Topic: "orders", Settings: catalog.SubscriptionSettings{PushProvider: first.Name}}},
		}
	}
	return config
}

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// user drives one instance through the SDK.
type user struct {
	*testing.T
	*client.Client
	ctx      context.Context
	instance *rig.Instance
	log      *lockedBuffer
}

func start(t *testing.T, config app.Config) user {
	t.Helper()
	log := &lockedBuffer{}
	config.Logger = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	instance := rig.Launch(t, config)
	instance.WaitReady(t, true)
	u := userAt(t, instance.App.Addr())
	u.instance, u.log = instance, log
	return u
}

func userAt(t *testing.T, address string) user {
	c := rig.Must(client.New(address))(t)
	t.Cleanup(func() { _ = c.Close() })
	return user{T: t, Client: c, ctx: rig.Context(t)}
}

func (u user) check(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func (u user) restart() user {
	u.Helper()
	u.check(u.instance.App.Close())
	return start(u.T, u.instance.Config)
}

func (u user) publish(key string, ids ...string) {
	u.Helper()
	messages := make([]client.Message, len(ids))
	for i, id := range ids {
		messages[i] = client.Message{ID: id, Data: []byte(id), OrderingKey: key}
	}
	rig.Must(u.PublishBatch(u.ctx, "orders", messages))(u)
}

func numbered(prefix string, count int) (ids []string) {
	for i := range count {
		ids = append(ids, fmt.Sprint(prefix, i))
	}
	return ids
}

// notification has one recipient, customer-7, with a contact point at each server.
func notification(id string, servers ...*pushtest.Server) *client.Notification {
	recipient := &client.Recipient{Id: "customer-7"}
	for _, server := range servers {
		recipient.ContactPoints = append(recipient.ContactPoints, &client.ContactPoint{Provider: server.Config.Name, Address: server.Address})
	}
	return &client.Notification{Id: id, Content: &client.NotificationContent{Title: "Shipped", Body: id}, Recipients: []*client.Recipient{recipient}}
}

func (u user) notify(id string, servers ...*pushtest.Server) {
	u.Helper()
	rig.Must(u.Notify(u.ctx, notification(id, servers...)))(u)
}

func all[Item any](t testing.TB, list iter.Seq2[Item, error]) (items []Item) {
	t.Helper()
	for item, err := range list {
		if err != nil {
			t.Fatal(err)
		}
		items = append(items, item)
	}
	return items
}

func (u user) list(query client.PushQuery) []*client.PushDelivery {
	u.Helper()
	return all(u, u.ListPushDeliveries(u.ctx, query))
}

// await waits until a message's first delivery is in a state, after exactly that many attempts.
func (u user) await(subscription, id string, state waybillv1.PushState, attempts uint32) (found *client.PushDelivery) {
	u.Helper()
	rig.Eventually(u, func(ctx context.Context) error {
		for d, err := range u.ListPushDeliveries(ctx, client.PushQuery{Subscription: subscription, MessageID: id}) {
			if found = d; err == nil && d.GetAttemptCount() > attempts {
				u.Fatalf("%s has more than %d attempts: %v", id, attempts, d)
			}
			if err == nil && (d.GetState() != state || d.GetAttemptCount() != attempts) {
				return fmt.Errorf("want %s after %d attempts, have %v", state, attempts, d)
			}
			return err
		}
		return fmt.Errorf("%s has no delivery", id)
	})
	return found
}

func (u user) awaitState(reached func(*waybillv1.SubscriptionState) bool) {
	u.Helper()
	rig.Eventually(u, func(ctx context.Context) error {
		found, err := u.GetSubscription(ctx, "hook")
		if err == nil && !reached(found.GetState()) {
			return fmt.Errorf("the state is still %v", found.GetState())
		}
		return err
	})
}

func (u user) awaitEmptyBacklog() {
	u.Helper()
	u.awaitState(func(state *waybillv1.SubscriptionState) bool { return state.GetBacklog() == 0 })
}

func (u user) resolve(d *client.PushDelivery, action waybillv1.PushAction) *client.PushDelivery {
	u.Helper()
	return rig.Must(u.ResolvePushDelivery(u.ctx, d, action))(u)
}

func bodies(server *pushtest.Server) (texts []string) {
	for _, received := range server.Accepted() {
		texts = append(texts, string(received.Body))
	}
	return texts
}

func same[Value any](t testing.TB, what string, got, want Value) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
