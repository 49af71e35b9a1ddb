package cli

import (
	"bytes"
	"context"
	"encoding/base64"
	"image"
	"image/png"
	"io"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/faultkit/proxy"
)

// picture is a PNG of nearly the largest size that a message can have.
func picture(t *testing.T) string {
	t.Helper()
	noise := image.NewGray(image.Rect(0, 0, 1020, 1020))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	var encoded bytes.Buffer
	if err := (&png.Encoder{CompressionLevel: png.NoCompression}).Encode(&encoded, noise); err != nil {
		t.Fatal(err)
	}
	return encoded.String()
}

func TestABinaryFileComesBackByteForByte(t *testing.T) {
	u, sent, dir := newUser(t), picture(t), t.TempDir()
	for _, id := range []string{"file", "raw", "../dir/é", "shown"} {
		u.run(0, "publish orders --content-type image/png --id", id, "--file", u.writeFile(sent))
	}
	u.run(0, "receive billing --wait 1m --ack --output", filepath.Join(dir, "out.png")).says("image/png", "SETTLED 1 message")
	u.requireFile(filepath.Join(dir, "out.png"), sent)
	if got := u.run(0, "receive billing --wait 1m --ack --output -"); got.stdout != sent {
		t.Errorf("standard output got %d bytes, want the %d sent", len(got.stdout), len(sent))
	}
	u.run(0, "receive billing --wait 1m --ack --output-dir", filepath.Join(dir, "new"))
	u.requireFile(filepath.Join(dir, "new", "3-.._dir_é"), sent)
	u.run(0, "receive billing --wait 1m --ack").says(base64.StdEncoding.EncodeToString([]byte(sent)))
	if state := u.state(); state.GetBacklog() != 0 {
		t.Errorf("got %v", state)
	}
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(data []byte) (int, error) { return w(data) }

func TestWhatWasNotWrittenIsNotAcked(t *testing.T) {
	u := newUser(t)
	u.run(0, "publish orders --id a --data new")
	taken := u.writeFile("old")
	u.run(1, "receive billing --wait 1m --ack --output", taken).says("already holds other data")
	u.requireFile(taken, "old")
	for _, harmless := range []string{"", "new"} {
		path := u.writeFile(harmless)
		delivery := decode[*waybillv1.Delivery](u.run(0, "receive billing --wait 1m --json --output", path), 1)[0]
		u.requireFile(path, "new")
		u.run(0, "settle release --unprocessed", delivery.GetReceipt())
	}

	broken := u
	broken.stdout = writerFunc(func([]byte) (int, error) { return 0, io.ErrClosedPipe })
	broken.run(1, "receive billing --wait 1m --ack --json").says("write the output")
	broken.run(3, "publish orders --id a --data other").says("write the output")
	if again := u.receiveOne(); again.GetDeliveryCount() != 1 {
		t.Errorf("got %v", again)
	}
}

func TestUsersTextCannotControlTheTerminal(t *testing.T) {
	u := newUser(t)
	const text = "x\x1b[2J\r\a\u009b\u202e\nCONFIRMED forged"
	outputs := []output{
		u.run(0, "publish orders", "--id", text, "--data", text, "--attr", text+"="+text, "--content-type", text, "--ordering-key", text),
		u.run(3, "publish orders", "--id", text, "--data", ""),
		u.run(0, "subscription peek billing"), u.run(0, "subscription peek billing --json"), u.run(0, "lookup orders", text),
		u.run(1, "topic show", text), u.run(1, "publish orders --id a --file", text), u.run(2, "topic list", "--"+text),
		u.run(0, "receive billing --wait 1m"),
	}
	receipt := strings.Fields(strings.SplitAfter(outputs[len(outputs)-1].stdout, " receipt ")[1])[0]
	u.run(0, "settle dead-letter", receipt, "--reason", text)
	for _, out := range append(outputs, u.run(0, "dead-letter list billing"), u.run(0, "dead-letter show billing", text)) {
		if requireNoControls(t, out.stdout+out.stderr); strings.Contains(out.stdout, "\nCONFIRMED forged") {
			t.Errorf("a line was forged: %s", out.stdout)
		}
	}
}

func TestSettleAndExtend(t *testing.T) {
	u := newUser(t)
	u.run(0, "receive billing --wait 10ms").says("No messages")
	u.run(0, "publish orders --id a --data x")
	first := u.receiveOne().GetReceipt()
	u.run(0, "extend --lease 1h", first).says("Leased until")
	u.run(0, "settle release --delay 0", first).says("RELEASED")
	second := u.receiveOne()
	u.run(3, "settle ack", first).says("REJECTED: ALREADY_SETTLED")
	decode[*waybillv1.LeaseExtensionResult](u.run(3, "extend --json", first), 1)

	unlucky, faulty := u.behindProxy()
	faulty.Arm(proxy.Fault{Action: proxy.CutBeforeReply})
	unlucky.run(4, "settle ack --attempts 1", second.GetReceipt()).says("AMBIGUOUS", "again is safe")
	results := decode[*waybillv1.SettlementResult](u.run(3, "settle ack --json", second.GetReceipt(), "nonsense"), 2)
	if second.GetDeliveryCount() != 2 || !results[0].GetBrokerConfirmed() || results[1].GetFailure().GetCode() != "RECEIPT_INVALID" {
		t.Errorf("got %v and %v", second, results)
	}
}

func TestFollowOutlastsACutAndAcksBeforeItEnds(t *testing.T) {
	u := newUser(t)
	u.run(0, "publish orders --id a --data x")
	follower, faulty := u.behindProxy()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var seen strings.Builder
	follower.ctx, follower.stdout = ctx, writerFunc(func(data []byte) (int, error) {
		if seen.Len() == 0 {
			faulty.Arm(proxy.Fault{Action: proxy.CutBeforeRequest, Containing: "\n\abilling\x10"})
			u.run(0, "publish orders --id b --data x")
		} else {
			interrupt()
		}
		return seen.Write(data)
	})
	follower.run(0, "receive billing --follow --ack --attempts 1").says("trying again", "SETTLED 2 messages")
	if state := u.state(); state.GetBacklog() != 0 || !strings.Contains(seen.String(), "Message b") {
		t.Errorf("got %v after %s", state, &seen)
	}
}

func TestASlowReaderDoesNotUseUpDeliveries(t *testing.T) {
	u := newUser(t)
	u.run(0, "subscription update billing --lease 100ms --backoff 200ms")
	u.run(0, "publish orders --id a --data x")
	slow := u
	slow.stdout = writerFunc(func(data []byte) (int, error) {
		// Only the end of the lease lets this second delivery begin.
		u.receiveOne()
		return len(data), nil
	})
	slow.run(0, "receive billing --max 0 --wait 1m").says("first leases have ended")
}
