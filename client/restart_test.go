package client_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/app"
)

func TestAPipelineRunsThroughARestartOfTheServer(t *testing.T) {
	t.Parallel()
	ctx, config := t.Context(), app.Config{Listen: "127.0.0.1:0", DataDir: t.TempDir()}
	server := must(app.Start(ctx, config))
	t.Cleanup(func() { _ = server.Close() })
	// The new server gets a new port, since another test may take the old one.
	var address atomic.Value
	address.Store(server.Addr())
	c := connect(t, server.Addr(), client.WithDialOptions(grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address.Load().(string))
	})))
	l := &live{t: t, name: "orders", direct: c}
	must(c.CreateTopic(ctx, &client.Topic{Name: l.name}))
	must(c.CreateSubscription(ctx, &client.Subscription{Name: l.name, Topic: l.name}))

	const keys, each = 20, 50
	var handled [keys]atomic.Int32
	r := l.subscribe(c, client.SubscriberConfig{}, func(_ context.Context, delivery *client.Delivery) error {
		expect(t, "place in the key", int32(delivery.Data[1]), handled[delivery.Data[0]].Add(1)-1)
		return nil
	})
	closed := make(chan error, 1)
	go func() {
		publisher := c.NewPublisher(l.name, client.PublisherConfig{MaxPendingMessages: 10})
		for n := range keys * each {
			publisher.Publish(ctx, client.Message{OrderingKey: fmt.Sprint(n % keys), Data: []byte{byte(n % keys), byte(n / keys)}})
		}
		closed <- publisher.Close(ctx)
	}()
	for n := range keys * each {
		if line := await(t, r.settled); !strings.HasSuffix(line, "#1 SETTLED") {
			t.Error(line)
		}
		if n == 50 {
			expect(t, "stopping the server", server.Close(), nil)
			server = must(app.Start(ctx, config))
			address.Store(server.Addr())
		}
	}
	expect(t, "publishing", await(t, closed), nil)
	expect(t, "run", r.stop(), nil)
}
