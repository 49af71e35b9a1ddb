package publishing

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/app"
	"github.com/waybill/waybill/internal/faultkit/procs"
	"github.com/waybill/waybill/internal/faultkit/proxy"
	"github.com/waybill/waybill/publish"
)

func refusesToStart(t *testing.T, config app.Config, cause string) error {
	t.Helper()
	running, err := app.Start(rig.Context(t), config)
	if err == nil {
		_ = running.Close()
	}
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got %v, want an error about %q", err, cause)
	}
	return err
}

func openJetStream(t *testing.T, url string) jetstream.JetStream {
	nc := rig.Must(nats.Connect(url))(t)
	t.Cleanup(nc.Close)
	return rig.Must(jetstream.New(nc))(t)
}

func TestADataDirectoryHasOneUser(t *testing.T) {
	t.Parallel()
	_ = refusesToStart(t, rig.Start(t, "").Config, "in use")
}

func TestHealthAndReflectionAreOn(t *testing.T) {
	t.Parallel()
	c := embedded(t)
	watch := rig.Must(grpc_health_v1.NewHealthClient(c.Conn).Watch(c.ctx, &grpc_health_v1.HealthCheckRequest{}))(t)
	for status := grpc_health_v1.HealthCheckResponse_UNKNOWN; status != grpc_health_v1.HealthCheckResponse_SERVING; {
		status = rig.Must(watch.Recv())(t).GetStatus()
	}
	reflection := rig.Must(grpc_reflection_v1.NewServerReflectionClient(c.Conn).ServerReflectionInfo(c.ctx))(t)
	if err := reflection.Send(&grpc_reflection_v1.ServerReflectionRequest{MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_ListServices{}}); err != nil {
		t.Fatal(err)
	}
	services := rig.Must(reflection.Recv())(t).GetListServicesResponse().GetService()
	if !slices.ContainsFunc(services, func(s *grpc_reflection_v1.ServiceResponse) bool { return s.GetName() == "waybill.v1.PublisherService" }) {
		t.Errorf("reflection lists %v", services)
	}
}

func TestAStreamThatBreaksAPromiseIsRefusedByName(t *testing.T) {
	t.Parallel()
	url := rig.NATS(t).ClientURL()
	js, ctx := openJetStream(t, url), rig.Context(t)
	for setting, change := range map[string]func(*jetstream.StreamConfig){
		"no_ack":               func(c *jetstream.StreamConfig) { c.NoAck = true },
		"storage":              func(c *jetstream.StreamConfig) { c.Storage = jetstream.MemoryStorage },
		"retention":            func(c *jetstream.StreamConfig) { c.Retention = jetstream.InterestPolicy },
		"max_age":              func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour },
		"discard":              func(c *jetstream.StreamConfig) { c.MaxBytes = 1 << 20 },
		"max_msgs_per_subject": func(c *jetstream.StreamConfig) { c.MaxMsgsPerSubject = 10 },
		"persist_mode": func(c *jetstream.StreamConfig) {
			c.PersistMode, c.AllowAtomicPublish = jetstream.AsyncPersistMode, false
		},
		"stored format": func(c *jetstream.StreamConfig) { c.Metadata["waybill.format"] = "2" },
	} {
		config := jetstream.StreamConfig{
			Name: "WAYBILL_CATALOG", Subjects: []string{"waybill.log.CATALOG"}, AllowDirect: true, AllowAtomicPublish: true,
			Metadata: map[string]string{"waybill.format": "1"},
		}
		change(&config)
		stream := rig.Must(js.CreateStream(ctx, config))(t)
		_ = refusesToStart(t, rig.Config(t, url), setting)
		if written := rig.Must(stream.Info(ctx))(t).State.LastSeq; written != 0 {
			t.Errorf("with bad %s, %d messages were written", setting, written)
		}
		if err := js.DeleteStream(ctx, config.Name); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAnUnsuitableServerIsRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	_ = refusesToStart(t, rig.Config(t, rig.NATS(t, func(o *natsserver.Options) { o.JetStream = false }).ClientURL()), "JetStream is not enabled")

	// An old server is played as far as the handshake, which is all that Waybill should need.
	listener := rig.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, `INFO {"server_id":"old","version":"2.11.4","proto":1,"headers":true,"jetstream":true,"api_lvl":1,"max_payload":1048576}`+"\r\n")
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			if lines.Text() == "PING" {
				fmt.Fprint(conn, "PONG\r\n")
			}
		}
	}()
	_ = refusesToStart(t, rig.Config(t, "nats://"+listener.Addr().String()), "2.11.4 is too old")
}

func TestAPasswordIsUsedAndNeverShown(t *testing.T) {
	t.Parallel()
	address := rig.NATS(t, func(o *natsserver.Options) { o.Username, o.Password = "waybill", "right-secret" }).Addr().String()
	for url, cause := range map[string]string{"nats://waybill:wrong-secret@" + address: "uthorization", "nats://waybill:bad%secret@" + address: "URL"} {
		if err := refusesToStart(t, rig.Config(t, url), cause); strings.Contains(err.Error(), "secret") {
			t.Errorf("the error shows the password: %v", err)
		}
	}
	config := rig.Config(t, "nats://waybill:right-secret@"+address)
	config.NATS.SyncAlways = false
	result := call(t, rig.Launch(t, config).Stubs).create(&waybillv1.Topic{}).publish(order("a", ""))
	if confirmed(t, result, false); result.Evidence().Level() != publish.LevelStored {
		t.Errorf("on a lazy server the level is %v", result.Evidence().Level())
	}
}

func TestATopicIsCreatedThoughTheBrokersAnswerIsLost(t *testing.T) {
	t.Parallel()
	faulty, link, _ := behindProxy(t)
	c, trap := call(t, faulty.Stubs), link.Arm(proxy.Fault{Action: proxy.DropReply, Containing: "STREAM.CREATE.WAYBILL_TOPIC_"})
	rig.Must(c.CreateTopic(c.ctx, &waybillv1.CreateTopicRequest{Topic: &waybillv1.Topic{Name: "refunds"}}))(t)
	<-trap.Sprung()
}

func TestAClusterGetsThreeReplicasAndRetriesConvergeAcrossLeaders(t *testing.T) {
	t.Parallel()
	ctx := rig.Context(t)
	cluster := rig.Must(procs.ForTest(t).StartNATS(ctx, 3))(t)
	c := call(t, rig.Start(t, cluster.URL()).Stubs).create(&waybillv1.Topic{})
	if level := c.publish(order("first", "")).Evidence().Level(); level != publish.LevelReplicatedSynced {
		t.Errorf("level %v", level)
	}
	var topicStream string
	for info := range openJetStream(t, cluster.URL()).ListStreams(ctx).Info() {
		if info.Config.Replicas != 3 {
			t.Errorf("%s has %d replicas", info.Config.Name, info.Config.Replicas)
		}
		if strings.HasPrefix(info.Config.Name, "WAYBILL_TOPIC_") {
			topicStream = info.Config.Name
		}
	}
	steppedDown := make(chan error, 1)
	go func() { steppedDown <- cluster.StepDown(ctx, topicStream) }()
	count := 1
	for after := 0; after < 20; count++ {
		var since time.Time
		rig.Eventually(t, func(context.Context) error {
			result := c.publishSince(order(fmt.Sprint("order-", count), ""), since)
			if failure, failed := result.Failure(); failed {
				since = result.UnresolvedSince()
				return fmt.Errorf("%v", failure)
			}
			return nil
		})
		after += len(steppedDown)
	}
	if err := <-steppedDown; err != nil || c.state().GetMessages() != uint64(count) {
		t.Errorf("%d stored of %d; step-down: %v", c.state().GetMessages(), count, err)
	}
}
