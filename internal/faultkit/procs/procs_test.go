package procs_test

import (
	"context"
	"errors"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/waybill/waybill/internal/faultkit/procs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestClusterStepsDownAndRestarts(t *testing.T) {
	ctx, lab := t.Context(), procs.ForTest(t)
	cluster, err := lab.StartNATS(ctx, 3)
	must(t, err)
	conn, err := nats.Connect(cluster.URL())
	must(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	must(t, err)
	must(t, procs.Await(ctx, func(ctx context.Context) error {
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "s", Replicas: 3})
		return err
	}))
	before, err := cluster.Leaders(ctx)
	must(t, err)

	must(t, procs.Await(ctx, func(ctx context.Context) error {
		now, err := cluster.Leaders(ctx)
		if err == nil && now["s"] != nil && now["s"] != before["s"] {
			return nil
		}
		return errors.Join(errors.New("no new leader"), cluster.StepDown(ctx, "s"))
	}))

	node := cluster.Nodes[0]
	pid := node.PID()
	node.Kill()
	if node.Running() || node.WaitReady(ctx) == nil {
		t.Error("a killed node counts as running or ready")
	}
	must(t, node.Start())
	if !node.Running() || node.PID() == pid {
		t.Error("the node did not start again")
	}
	lab.Close()
	for _, process := range lab.Processes() {
		if process.Running() {
			t.Errorf("%s outlived its lab", process.Name)
		}
	}
}
