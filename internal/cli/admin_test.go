package cli

import (
	"encoding/json"
	"strings"
	"testing"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/cli/load"
)

func TestTopics(t *testing.T) {
	u := newUser(t)
	u.run(0, "status").says("is ready", "confirms at SYNCED")
	decode[*waybillv1.Topic](u.run(0, "topic create audit --retention 7d --max-bytes 1.5GiB --json"), 1)
	u.run(1, "topic create audit").says("exists")
	u.run(0, "publish audit --id a --data x")
	u.run(0, "topic show audit").says("retention 168h", "max bytes 1.5 GiB", "messages 1")
	u.run(0, "topic update audit --retention 0 --retry-window 1m").says("retention 24h", "retry window 1m", "max bytes 1.5 GiB")
	u.run(0, "topic list").says("TOPIC MESSAGES", "audit 1", "orders 0")
	u.run(1, "topic delete audit").says("--force")
	u.run(0, "topic delete audit --force").says("Deleted topic audit")
	decode[*waybillv1.Topic](u.run(0, "--json topic list"), 1)
}

func TestSubscriptions(t *testing.T) {
	u := newUser(t)
	u.run(1, "subscription create x --topic invoices").says("waybill topic create invoices")
	u.run(1, "receive shipping").says("waybill subscription create shipping --topic TOPIC")
	u.run(0, "subscription create eu --topic orders --max-deliveries 3 --backoff 2s --filter", `attributes.region == "eu"`)
	u.run(0, "subscription update eu --lease 1m").says("lease 1m", "max deliveries 3", "backoff 2s", `filter attributes.region == "eu"`)
	u.typing(numberedLines(3)).run(0, "publish orders --lines -")
	u.run(0, "subscription peek billing --max 2").says("1 order-0 queued 0", "lamp 1", "There are more")
	decode[*waybillv1.PeekedMessage](u.run(0, "subscription peek billing --json"), 3)

	u.run(0, "subscription pause billing")
	u.run(0, "subscription list --topic orders").says("billing orders paused 3")
	u.run(0, "receive billing --wait 0").says("No messages")
	u.run(0, "subscription resume billing")
	u.run(0, "subscription seek billing --sequence 3").says("from sequence 3")
	u.run(0, "receive billing --wait 1m --max 0").says("Message order-2")
	u.run(0, "subscription seek billing --time 2001-01-01T00:00:00Z --json").says(`{"sequence":"1"}`)

	u.run(1, "subscription delete billing").says("--force")
	u.run(0, "subscription delete billing --force")
	decode[*waybillv1.Subscription](u.run(0, "subscription list --json"), 1)
}

func TestDeadLetters(t *testing.T) {
	u := newUser(t)
	u.typing(numberedLines(4)).run(0, "publish orders --lines -")
	for range 4 {
		u.run(0, "settle dead-letter --reason unpaid", u.receiveOne().GetReceipt()).says("SETTLED")
	}
	u.run(0, "dead-letter list billing").says("order-3", "1 receiver unpaid")
	u.run(0, "dead-letter show billing order-1").says("reason unpaid", "dead lettered", "data lamp 1")
	if got := u.run(0, "dead-letter show billing order-1 --output -"); got.stdout != "lamp 1" {
		t.Errorf("got %q", got.stdout)
	}
	u.run(0, "dead-letter discard billing order-0 unknown").says("Discarded 1 dead letter.", "Passed over 1 id")
	u.run(2, "dead-letter discard billing").says("--all")
	u.run(0, "dead-letter redrive billing order-1 --json").says(`{"done":"1","total":"1"}`)
	decode[*waybillv1.DeadLetter](u.run(0, "dead-letter list billing --json"), 2)
	u.run(0, "dead-letter redrive billing").says("Redrove 2 dead letters")
	if state := u.state(); state.GetBacklog() != 3 || state.GetDeadLetters() != 0 {
		t.Errorf("got %v", state)
	}
}

func TestCompletionOffersNames(t *testing.T) {
	u := newUser(t)
	for line, want := range map[string]string{
		"publish SERVER o": "orders\n", "publish SERVER x": "", "receive SERVER b": "billing\n", "unresolved SERVER o": "orders\n",
		"subscription create SERVER x --topic o": "orders\n", "lookup SERVER orders o": "",
	} {
		got := u.runExactly(0, strings.Fields("__complete "+strings.Replace(line, "SERVER", "--server "+u.server, 1))...)
		if got.stdout != want+":4\n" {
			t.Errorf("%s offers %q, want %q", line, got.stdout, want)
		}
	}
	u.runExactly(0, "completion", "bash").says("__start_waybill")
}

func TestBenchMeasuresEachShapeAndLeavesNothing(t *testing.T) {
	u := newUser(t)
	decoder := json.NewDecoder(strings.NewReader(u.run(0, "bench --duration 5ms --payload 1KiB --json").stdout))
	for _, shape := range load.Shapes {
		var got load.Figures
		if err := decoder.Decode(&got); err != nil || got.Shape != shape || got.Payload != 1024 || got.Messages == 0 || got.P99Millis < got.P50Millis {
			t.Errorf("%s gave %+v, %v", shape, got, err)
		}
	}
	u.run(0, "bench --duration 1ms --shape unary1").says("MESSAGES/S", "unary1 256 B")
	decode[*waybillv1.Topic](u.run(0, "topic list --json"), 1)
	decode[*waybillv1.Subscription](u.run(0, "subscription list --json"), 1)
}
