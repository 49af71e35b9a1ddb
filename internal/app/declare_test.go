package app_test

import (
	"errors"
	"net/http"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/faultkit/proxy"
	"github.com/waybill/waybill/internal/service"
)

// unreachableNATS returns the URL of a server that turns connections away until the proxy accepts them.
func unreachableNATS(t *testing.T, address string) (*proxy.Proxy, string) {
	link := rig.Must(proxy.Start(address, proxy.NATS))(t)
	t.Cleanup(link.Close)
	link.Refuse()
	return link, "nats://" + link.Addr()
}

func TestInstancesDeclareAtOnceWhenNATSComesUpLater(t *testing.T) {
	t.Parallel()
	nats := rig.NATS(t)
	link, url := unreachableNATS(t, nats.Addr().String())
	instances := make([]*rig.Instance, 3)
	for i := range instances {
		instances[i] = rig.Launch(t, shop(t, url))
	}
	wantProbes(t, instances[0], http.StatusServiceUnavailable)

	link.Accept()
	var asking sync.WaitGroup
	for _, instance := range instances {
		asking.Go(func() {
			for ctx := rig.Context(t); !instance.App.Info().Ready && ctx.Err() == nil; {
				time.Sleep(100 * time.Microsecond)
			}
			if _, err := instance.GetSubscription(rig.Context(t), &waybillv1.GetSubscriptionRequest{Name: "billing"}); err != nil {
				t.Errorf("ready before the declarations were applied: %v", err)
			}
		})
	}
	asking.Wait()
	wantProbes(t, instances[0], http.StatusOK)
	// The catalog, the evidence, the topic and the subscription: those who lost a race left nothing behind.
	if streams := rig.Must(nats.Jsz(nil))(t).Streams; streams > 4 {
		t.Errorf("%d streams", streams)
	}

	link.Refuse()
	link.CutAll()
	instances[0].WaitReady(t, false)
	wantProbes(t, instances[0], http.StatusServiceUnavailable)
}

func wantProbes(t *testing.T, instance *rig.Instance, readiness int) {
	t.Helper()
	alive, _ := get(t, instance.App.HTTPAddr(), "/healthz")
	if ready, why := get(t, instance.App.HTTPAddr(), "/readyz"); ready != readiness || alive != http.StatusOK {
		t.Errorf("liveness %d, readiness %d (%s); want 200 and %d", alive, ready, why, readiness)
	}
}

func TestDeclaringChangesOnlyWhatIsStatedAndDeletesNothing(t *testing.T) {
	t.Parallel()
	ctx, config := rig.Context(t), shop(t, "")
	instance, c := launch(t, config)
	rig.Must(c.Publish(ctx, "orders", client.Message{ID: "kept"}))(t)
	rig.Must(c.CreateTopic(ctx, &client.Topic{Name: "undeclared"}))(t)
	rig.Must(c.UpdateSubscription(ctx, &client.Subscription{Name: "billing", Lease: durationpb.New(time.Hour)}, "lease"))(t)
	check(t, instance.App.Close())

	config.Declarations.Topics[0].Settings.RetryWindow = 48 * time.Hour
	config.Declarations.Subscriptions[0].Settings.MaxDeliveries = 3
	_, c = launch(t, config)
	rig.Must(c.GetTopic(ctx, "undeclared"))(t)
	if topic := rig.Must(c.GetTopic(ctx, "orders"))(t); topic.GetRetryWindow().AsDuration() != 48*time.Hour {
		t.Errorf("got %v", topic)
	}
	got := rig.Must(c.GetSubscription(ctx, "billing"))(t)
	if got.GetMaxDeliveries() != 3 || got.GetLease().AsDuration() != time.Hour || got.GetState().GetBacklog() != 1 {
		t.Errorf("got %v", got)
	}
}

func TestADeclarationThatCannotBeAppliedStopsTheInstanceAndChangesNothing(t *testing.T) {
	t.Parallel()
	nats := rig.NATS(t)
	_, c := launch(t, shop(t, nats.ClientURL()))
	link, url := unreachableNATS(t, nats.Addr().String())
	for phrase, subscription := range map[string]service.DeclaredSubscription{
		`is on topic "orders", not "refunds"`: {Name: "billing", Topic: "refunds"},
		`has the filter "", not "true"`:       {Name: "billing", Topic: "orders", Filter: "true"},
	} {
		link.Refuse()
		config := shop(t, url)
		config.Declarations = service.Declarations{Topics: []service.DeclaredTopic{{Name: "refunds"}}, Subscriptions: []service.DeclaredSubscription{subscription}}
		late := rig.Launch(t, config)
		link.Accept()
		select {
		case err := <-late.App.Failed():
			wantError(t, err, phrase)
		case <-rig.Context(t).Done():
			t.Fatal("the instance did not fail")
		}
		wantProbes(t, late, http.StatusServiceUnavailable)
		check(t, late.App.Close())
		wantRefusal(t, config, phrase)
	}
	if _, err := c.GetTopic(rig.Context(t), "refunds"); !errors.Is(err, client.ErrNotFound) {
		t.Errorf("half of the file was applied: %v", err)
	}
}
