package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/faultkit/proxy"
)

func numberedLines(count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, `{"id":"order-%d","text":"lamp %d"}`+"\n", i, i)
	}
	return text.String()
}

func TestLinesAreSafeToRunAgainAndCanBeCopied(t *testing.T) {
	u := newUser(t)
	file := u.writeFile(numberedLines(2500))
	u.run(0, "publish orders --attr region=eu --lines", file).says("2,500 confirmed (2,500 new, 0 already stored), 0 rejected, 0 ambiguous")
	u.run(0, "publish orders --attr region=eu --lines", file).says("2,500 confirmed (0 new, 2,500 already stored)")

	received := u.run(0, "receive billing --max 2500 --wait 1m --ack --json")
	last := decode[*waybillv1.Delivery](received, 2500)[2499].GetMessage()
	if string(last.GetData()) != "lamp 2499" || last.GetAttributes()["region"] != "eu" || u.state().GetBacklog() != 0 {
		t.Errorf("got %v and %v", last, u.state())
	}
	u.typing(received.stdout).run(0, "publish orders --lines -").says("(0 new, 2,500 already stored)")
}

func TestBadLinesAreNamedAndTheOthersPublished(t *testing.T) {
	u := newUser(t)
	input := `{"id":"a","text":"x"}` + "\n\nnonsense\n" + `{"id":"a","text":"y"}` + "\n" + `{"id":""}` + "\n" + `{"id":"b"}`
	u.typing(input).run(3, "publish orders --lines -").says(
		"line 3: REJECTED INVALID_ARGUMENT: not a JSON object", "line 4 (a): REJECTED ID_CONFLICT", `line 5: REJECTED INVALID_ARGUMENT: "id" is empty`,
		"2 confirmed (2 new, 0 already stored), 3 rejected")
	results := decode[*waybillv1.PublishResult](u.typing(input).run(3, "publish orders --lines - --json"), 5)
	if results[1].GetFailure().GetCode() != "INVALID_ARGUMENT" || results[4].GetMessageId() != "b" {
		t.Errorf("got %v", results)
	}
}

func TestRecordsArePublishedAsTheyAre(t *testing.T) {
	u := newUser(t)
	const record = `{"total": 1.10, "order": 17}`
	u.typing(record+"\r\n").run(0, "publish orders --lines - --id-field order --content-type application/json")
	if got := u.receiveOne().GetMessage(); got.GetId() != "17" || string(got.GetData()) != record || got.GetContentType() != "application/json" {
		t.Errorf("got %v", got)
	}
}

func TestAtomicLinesAreAllOrNone(t *testing.T) {
	u := newUser(t)
	u.run(0, "publish orders --id taken --data x")
	u.typing(numberedLines(3)+`{"id":"taken"}`).run(3, "publish orders --lines - --atomic").says("lines 1 to 3: REJECTED BATCH_REFUSED", "line 4 (taken)")
	u.typing(numberedLines(3)+`{`).run(3, "publish orders --lines - --atomic").says("line 4 of the batch is bad", "0 confirmed")
	u.typing(numberedLines(1001)).run(1, "publish orders --lines - --atomic").says("nothing was published", "at most 1000")
	u.typing(numberedLines(1000)).run(0, "publish orders --lines - --atomic").says("1,000 confirmed (1,000 new")
}

func TestAmbiguousLinesComeWithASafeCommand(t *testing.T) {
	u, faulty := newUser(t).behindProxy()
	faulty.Arm(proxy.Fault{Action: proxy.CutBeforeReply, Containing: "order-0"})
	lost := u.run(4, "publish orders --attempts 1 --lines", u.writeFile(numberedLines(1)+`{"id":"a","attributes":{"":""}}`)).says("1 ambiguous", "--unresolved-since")
	u.paste(3, lost, "publish").says("1 confirmed (0 new, 1 already stored)", "0 ambiguous")
}

// silence is an input that has more to come, and says when it is waited for.
type silence struct {
	reached func()
	ended   <-chan struct{}
}

func (s silence) Read([]byte) (int, error) {
	s.reached()
	<-s.ended
	return 0, io.EOF
}

func TestLinesStopAtAFailureThatAllWouldMeet(t *testing.T) {
	u := newUser(t)
	u.stdin = io.MultiReader(strings.NewReader(numberedLines(1)), silence{func() {}, t.Context().Done()})
	u.run(3, "publish invoices --lines -").says("TOPIC_NOT_FOUND", "waybill topic create invoices", "stopped after line 1")
}

func TestAnInterruptEndsAWaitForInput(t *testing.T) {
	u := newUser(t)
	for _, line := range []string{"publish orders --lines -", "publish orders --id a --file -"} {
		ctx, interrupt := context.WithCancel(t.Context())
		u.ctx, u.stdin = ctx, silence{interrupt, t.Context().Done()}
		u.run(1, line).says("interrupted")
	}
}
