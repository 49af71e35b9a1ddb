package client_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/app"
	"github.com/waybill/waybill/internal/faultkit/proxy"
)

// waybill is the real server that the tests share, each with a topic of its own.
var waybill string

func TestMain(m *testing.M) {
	dir := must(os.MkdirTemp("", "client-test-"))
	server := must(app.Start(context.Background(), app.Config{Listen: "127.0.0.1:0", DataDir: dir}))
	waybill = server.Addr()
	code := m.Run()
	if err := errors.Join(server.Close(), os.RemoveAll(dir)); err != nil {
		panic(err)
	}
	os.Exit(code)
}

// live is a topic and a subscription, both called name, on the real server.
type live struct {
	t    testing.TB
	name string
	// direct reaches the server whatever the proxy does.
	direct *client.Client
}

func newLive(t testing.TB, change ...func(*client.Subscription)) *live {
	t.Helper()
	l := &live{t: t, name: client.NewID(), direct: connect(t, waybill)}
	must(l.direct.CreateTopic(t.Context(), &client.Topic{Name: l.name}))
	subscription := &client.Subscription{Name: l.name, Topic: l.name, Lease: durationpb.New(time.Hour), Backoff: durationpb.New(time.Millisecond)}
	for _, apply := range change {
		apply(subscription)
	}
	must(l.direct.CreateSubscription(t.Context(), subscription))
	t.Cleanup(func() { _ = l.direct.DeleteTopic(context.Background(), l.name, true) })
	return l
}

func lease(length time.Duration) func(*client.Subscription) {
	return func(s *client.Subscription) { s.Lease = durationpb.New(length) }
}

func oneDelivery(s *client.Subscription) { s.MaxDeliveries = 1 }

func throughProxy(t *testing.T, options ...client.Option) (*client.Client, *proxy.Proxy) {
	t.Helper()
	between := proxyTo(t, waybill)
	return connect(t, between.Addr(), options...), between
}

func numbered(count, size int) []client.Message {
	messages, data := make([]client.Message, count), make([]byte, size)
	for i := range messages {
		messages[i] = client.Message{ID: fmt.Sprint("m", i), Data: data}
	}
	return messages
}

func (l *live) publish(messages ...client.Message) {
	must(l.direct.PublishBatch(l.t.Context(), l.name, messages))
}

// unsettled is the ids that the subscription holds, in order.
func (l *live) unsettled() (ids []string) {
	for _, peeked := range collect(l.direct.PeekSubscription(l.t.Context(), l.name)) {
		ids = append(ids, peeked.GetStored().GetMessage().GetId())
	}
	return ids
}

func (l *live) receive(count int) (deliveries []client.Delivery) {
	l.t.Helper()
	for len(deliveries) < count {
		more := must(l.direct.Receive(l.t.Context(), l.name, count-len(deliveries), time.Minute))
		if len(more) == 0 {
			l.t.Fatalf("received %d of %d", len(deliveries), count)
		}
		deliveries = append(deliveries, more...)
	}
	return deliveries
}

func collect[Item any](items iter.Seq2[Item, error]) (all []Item) {
	for item, err := range items {
		all = append(all, must(item, err))
	}
	return all
}
