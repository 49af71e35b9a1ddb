// Package rig starts Waybill and NATS inside a test, and calls Waybill through default gRPC stubs.
package rig

import (
	"context"
	"errors"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/waybill/waybill/broker"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/app"
	"github.com/waybill/waybill/internal/faultkit/procs"
)

// patience is far longer than anything takes, so that only a hang meets it.
const patience = 2 * time.Minute

// Context ends with the test, or after a hang.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// Must unwraps a call that the test needs to succeed: rig.Must(call())(t).
func Must[Value any](value Value, err error) func(testing.TB) Value {
	return func(t testing.TB) Value {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// Eventually repeats a check until it returns nil.
func Eventually(t testing.TB, check func(context.Context) error) {
	t.Helper()
	if err := procs.Await(Context(t), check); err != nil {
		t.Fatal(err)
	}
}

// NATS starts a server on a loopback port, with JetStream, sync always and otherwise default settings.
func NATS(t testing.TB, adjust ...func(*natsserver.Options)) *natsserver.Server {
	t.Helper()
	options := &natsserver.Options{Host: "127.0.0.1", Port: -1, NoSigs: true, NoLog: true, JetStream: true, SyncAlways: true, StoreDir: t.TempDir()}
	for _, change := range adjust {
		change(options)
	}
	server := Must(natsserver.NewServer(options))(t)
	server.Start()
	t.Cleanup(func() {
		server.Shutdown()
		server.WaitForShutdown()
	})
	if !server.ReadyForConnections(patience) {
		t.Fatal("NATS did not become ready")
	}
	return server
}

// Stubs is the whole API of one instance.
type Stubs struct {
	waybillv1.PublisherServiceClient
	waybillv1.SubscriberServiceClient
	waybillv1.EvidenceServiceClient
	waybillv1.DeadLetterServiceClient
	waybillv1.AdminServiceClient
	Conn *grpc.ClientConn
}

// Dial connects with gRPC's default limits.
func Dial(t testing.TB, address string) Stubs {
	t.Helper()
	conn := Must(grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
	t.Cleanup(func() { _ = conn.Close() })
	return Stubs{
		waybillv1.NewPublisherServiceClient(conn), waybillv1.NewSubscriberServiceClient(conn), waybillv1.NewEvidenceServiceClient(conn),
		waybillv1.NewDeadLetterServiceClient(conn), waybillv1.NewAdminServiceClient(conn), conn,
	}
}

// WaitReady waits until the instance says that it is ready, or that it is not.
func (s Stubs) WaitReady(t testing.TB, ready bool) {
	t.Helper()
	Eventually(t, func(ctx context.Context) error {
		info, err := s.GetServerInfo(ctx, &waybillv1.GetServerInfoRequest{})
		if err == nil && info.GetReady() != ready {
			return errors.New("readiness has not changed")
		}
		return err
	})
}

// Instance is a Waybill in this process.
type Instance struct {
	Stubs
	App    *app.App
	Config app.Config
}

// Config is that of an instance on a new data directory. An empty URL means the embedded broker.
func Config(t testing.TB, natsURL string) app.Config {
	return app.Config{Listen: "127.0.0.1:0", DataDir: t.TempDir(), NATS: broker.Config{URL: natsURL, SyncAlways: true}}
}

// Launch starts an instance without waiting for it to be ready.
func Launch(t testing.TB, config app.Config) *Instance {
	t.Helper()
	running := Must(app.Start(Context(t), config))(t)
	t.Cleanup(func() {
		if err := running.Close(); err != nil {
			t.Error(err)
		}
	})
	return &Instance{Stubs: Dial(t, running.Addr()), App: running, Config: config}
}

// Start starts a ready instance. An empty URL means the embedded broker.
func Start(t testing.TB, natsURL string) *Instance {
	t.Helper()
	instance := Launch(t, Config(t, natsURL))
	instance.WaitReady(t, true)
	return instance
}

// Restart stops the instance cleanly and starts another on its data, without waiting for it to be ready.
func (i *Instance) Restart(t testing.TB) *Instance {
	t.Helper()
	if err := i.App.Close(); err != nil {
		t.Fatal(err)
	}
	return Launch(t, i.Config)
}
