package app_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"go.etcd.io/bbolt"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/app"
	"github.com/waybill/waybill/internal/backup"
	"github.com/waybill/waybill/internal/datadir"
	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

var backedUpIDs = []string{"acked", "dead", "leased", "waiting", "withdrawn", "in-doubt"}

// fill leaves one id in each state, and returns the receipt of the leased one.
func fill(t *testing.T, c *client.Client, address string) string {
	ctx := rig.Context(t)
	for _, id := range backedUpIDs[:4] {
		rig.Must(c.Publish(ctx, "orders", client.Message{ID: id, Data: []byte("data of " + id), Attributes: map[string]string{"of": id}}))(t)
	}
	deliveries := rig.Must(c.Receive(ctx, "billing", 3, time.Minute))(t)
	rig.Must(c.Ack(ctx, deliveries[0].Receipt))(t)
	rig.Must(c.DeadLetter(ctx, deliveries[1].Receipt, "no such customer"))(t)
	rig.Must(c.Resolve(ctx, "orders", "withdrawn", time.Time{}))(t)
	if result, _ := c.Publish(ctx, "orders", client.Message{ID: "acked", Data: []byte("other")}); result.Completion() != publish.Rejected {
		t.Fatalf("got %v", result)
	}
	// A full topic refuses, and the earlier doubt keeps that ambiguous.
	rig.Must(c.UpdateTopic(ctx, &client.Topic{Name: "orders", MaxMessages: 4}, "max_messages"))(t)
	brief := connect(t, address, client.WithRetry(client.Retry{MaxAttempts: 1}))
	if result, _ := brief.Publish(ctx, "orders", client.Message{ID: "in-doubt"}, client.UnresolvedSince(time.Now())); result.Completion() != publish.Ambiguous {
		t.Fatalf("got %v", result)
	}
	rig.Must(c.UpdateTopic(ctx, &client.Topic{Name: "orders"}, "max_messages"))(t)
	return deliveries[2].Receipt
}

// inventory lists the messages, ids, settlements and evidence that callers can see.
func inventory(t *testing.T, c *client.Client) (seen []string) {
	ctx := rig.Context(t)
	note := func(what ...any) { seen = append(seen, fmt.Sprintln(what...)) }
	for _, id := range backedUpIDs {
		finding, attempts, _ := c.Lookup(ctx, "orders", id, time.Time{})
		position, _ := finding.Position()
		standings, _ := c.TraceMessage(ctx, "orders", id)
		note(id, finding.Holding() == publish.Held, finding.Holding() == publish.Withdrawn, position, standings)
		for _, attempt := range attempts {
			failure, _ := attempt.Result.Failure()
			note("attempt", id, attempt.At, attempt.Instance, attempt.Result.Completion(), attempt.Result.Evidence(), failure)
		}
	}
	for message, err := range c.PeekSubscription(ctx, "billing") {
		note("unsettled", rig.Must(message, err)(t))
	}
	for letter, err := range c.ListDeadLetters(ctx, "billing") {
		note("dead letter", rig.Must(letter, err)(t))
	}
	for doubt, err := range c.ListUnresolved(ctx, "orders") {
		note("unresolved", rig.Must(doubt, err)(t).Result.MessageID(), doubt.At)
	}
	// Six ids, six attempts, two unsettled messages, a dead letter and a doubt.
	if len(seen) != 16 {
		t.Fatalf("the inventory is incomplete: %s", seen)
	}
	return seen
}

// publishLater publishes what a restore will forget, and returns when.
func publishLater(t *testing.T, c *client.Client) time.Time {
	ctx, at := rig.Context(t), time.Now()
	rig.Must(c.CreateTopic(ctx, &client.Topic{Name: "newer"}))(t)
	for _, topic := range []string{"orders", "newer"} {
		rig.Must(c.Publish(ctx, topic, client.Message{ID: "later"}))(t)
	}
	return at
}

func wantRestored(t *testing.T, c *client.Client, before []string, receipt string, later time.Time) {
	ctx := rig.Context(t)
	if after := inventory(t, c); !slices.Equal(before, after) {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
	result, _ := c.Ack(ctx, receipt)
	if failure, _ := result.Failure(); result.Completion() != settlement.Rejected || failure.Code() != publish.CodeReceiptInvalid {
		t.Errorf("an old receipt gave %v", result)
	}
	rig.Must(c.CreateTopic(ctx, &client.Topic{Name: "newer"}))(t)
	for _, topic := range []string{"orders", "newer"} {
		for _, since := range []time.Time{later, {}} {
			finding, _ := c.Resolve(ctx, topic, "later", since)
			if failure, _ := finding.Failure(); finding.Holding() != publish.Unknown || failure.Code() != publish.CodeBeyondHorizon {
				t.Errorf("an id published to %s since the backup resolves as %v", topic, finding)
			}
		}
	}
	repeat := rig.Must(c.Publish(ctx, "orders", client.Message{ID: "acked", Data: []byte("data of acked"), Attributes: map[string]string{"of": "acked"}}))(t)
	if position, _ := repeat.Position(); !position.Duplicate {
		t.Errorf("a restored id was stored again: %v", repeat)
	}
}

func longLeases(config app.Config) app.Config {
	config.Declarations.Subscriptions[0].Settings.Lease = time.Hour
	return config
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	ctx, config, archive := rig.Context(t), longLeases(shop(t, "")), filepath.Join(t.TempDir(), "backup.tar.gz")
	instance, c := launch(t, config)
	receipt := fill(t, c, instance.App.Addr())
	before := inventory(t, c)
	_, err := backup.Create(ctx, config.DataDir, archive, "test")
	wantError(t, err, "stop it first")
	check(t, instance.App.Close())
	rig.Must(backup.Create(ctx, config.DataDir, archive, "test"))(t)
	_, c = launch(t, config)
	later := publishLater(t, c)

	config.DataDir = filepath.Join(t.TempDir(), "restored")
	rig.Must(backup.Restore(ctx, archive, config.DataDir))(t)
	instance, c = launch(t, config)
	wantRestored(t, c, before, receipt, later)

	// The store is marked once: a receipt from after the restore outlives a restart.
	delivery := rig.Must(c.Receive(ctx, "billing", 1, time.Minute))(t)[0]
	check(t, instance.App.Close())
	_, c = launch(t, config)
	rig.Must(c.Ack(ctx, delivery.Receipt))(t)
}

func TestAnExternalNATSCanBeDeclaredRestored(t *testing.T) {
	t.Parallel()
	store, copied := t.TempDir(), t.TempDir()
	config := longLeases(shop(t, ""))
	session := func(store string, use func(c *client.Client, address string)) {
		nats := rig.NATS(t, func(options *natsserver.Options) { options.StoreDir = store })
		config.NATS.URL = nats.ClientURL()
		if store == copied {
			if topics := rig.Must(app.MarkRestored(rig.Context(t), config))(t); topics != 1 {
				t.Errorf("marked %d topics", topics)
			}
		}
		instance, c := launch(t, config)
		use(c, instance.App.Addr())
		check(t, instance.App.Close())
		nats.Shutdown()
		nats.WaitForShutdown()
	}
	var receipt string
	var before []string
	var later time.Time
	session(store, func(c *client.Client, address string) { receipt, before = fill(t, c, address), inventory(t, c) })
	check(t, os.CopyFS(copied, os.DirFS(store)))
	session(store, func(c *client.Client, _ string) { later = publishLater(t, c) })
	session(copied, func(c *client.Client, _ string) { wantRestored(t, c, before, receipt, later) })
}

func usedDataDir(t *testing.T, natsURL string) app.Config {
	config := shop(t, natsURL)
	instance, _ := launch(t, config)
	check(t, instance.App.Close())
	return config
}

func TestANewerDataDirectoryIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	config := usedDataDir(t, "")
	check(t, os.WriteFile(filepath.Join(config.DataDir, datadir.StateFile), []byte(`{"format": 2, "broker": {}}`), 0o600))
	check(t, os.Remove(filepath.Join(config.DataDir, datadir.LockFile)))
	before := fingerprint(t, config.DataDir)
	wantRefusal(t, config, "has format 2")
	_, err := backup.Create(rig.Context(t), config.DataDir, filepath.Join(t.TempDir(), "backup"), "test")
	wantError(t, err, "has format 2")
	if fingerprint(t, config.DataDir) != before {
		t.Error("the directory was changed")
	}
}

func TestANewerJournalIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	config := usedDataDir(t, "")
	path := filepath.Join(config.DataDir, datadir.JournalFile)
	journal := rig.Must(bbolt.Open(path, 0o600, nil))(t)
	check(t, journal.Update(func(tx *bbolt.Tx) error { return tx.Bucket([]byte("meta")).Put([]byte("format"), []byte("99")) }))
	check(t, journal.Close())
	before := fingerprint(t, path)
	wantRefusal(t, config, `"99"`)
	if fingerprint(t, path) != before {
		t.Error("the journal was changed")
	}
}

func TestADataDirectoryNeverSilentlyLooksEmpty(t *testing.T) {
	t.Parallel()
	url := rig.NATS(t).ClientURL()
	embedded, external := usedDataDir(t, ""), usedDataDir(t, url)
	embedded.NATS, external.NATS = external.NATS, embedded.NATS
	wantRefusal(t, embedded, "holds the embedded broker's messages")
	wantRefusal(t, external, "last used with an external NATS")

	embedded.NATS.URL = ""
	check(t, os.RemoveAll(filepath.Join(embedded.DataDir, datadir.BrokerDir)))
	wantRefusal(t, embedded, "is missing, and the messages with it")
}
