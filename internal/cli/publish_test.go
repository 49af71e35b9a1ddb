package cli

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/faultkit/proxy"
)

func TestPublishOutcomesAndExitStatuses(t *testing.T) {
	u := newUser(t)
	u.run(0, "publish orders --id a --data lamp").says("CONFIRMED a: stored at sequence 1 (SYNCED)")
	u.run(0, "publish orders --id a --data lamp").says("a duplicate, already stored at sequence 1")
	u.run(0, "publish orders --id a --data lamp --json").says(`{"completion":"PUBLISH_COMPLETION_CONFIRMED"`, `"duplicate":true`)
	u.run(3, "publish orders --id a --data chair").says("REJECTED a: ID_CONFLICT", "another id")
	conflict := decode[*waybillv1.PublishResult](u.run(3, "publish orders --id a --data chair --json"), 1)[0]
	if conflict.GetFailure().GetAdvice() != waybillv1.RetryAdvice_RETRY_ADVICE_NEVER {
		t.Errorf("got %v", conflict)
	}
	u.run(3, "publish orders --data x --json --id", "\xff").says("not valid UTF-8")
	u.run(2, "publish orders --data x --id", "").says("--id is missing")
	u.typing(strings.Repeat("x", 1<<20+1)).run(3, "publish orders --id big --file -").says("more than 1048576 bytes")
	u.run(1, "publish orders --id b --file", t.TempDir()+"/absent").says("absent")

	u.paste(0, u.run(3, "publish invoices --id a --data x").says("TOPIC_NOT_FOUND"), "topic create")
	u.run(0, "publish invoices --id a --data x")
}

func TestTheRetryOfALostReplyRepeatsTheContentExactly(t *testing.T) {
	u, faulty := newUser(t).behindProxy()
	faulty.Arm(proxy.Fault{Action: proxy.CutBeforeReply})
	lost := u.run(4, "publish orders --attempts 1 --delay 1h --expire-in 1h --token s3cret",
		"--id", "-it's \x1b[2J", "--data", "$(id)\n`x` \"y\"", "--attr", "a=b,c=d", "--attr", "e= ").says("AMBIGUOUS", "--deliver-at", "--unresolved-since")
	requireNoControls(t, lost.stdout+lost.stderr)
	if strings.Contains(lost.stderr, "s3cret") {
		t.Errorf("the token is shown: %s", lost.stderr)
	}
	u.paste(0, lost, "publish").says("a duplicate")
	u.paste(0, lost, "resolve").says("HELD")
}

func TestTheRetryKeepsDataThatCameThroughAPipe(t *testing.T) {
	u, faulty := newUser(t).behindProxy()
	faulty.Arm(proxy.Fault{Action: proxy.CutBeforeReply})
	lost := u.typing("\x00\xff").run(4, "publish orders --id a --file - --attempts 1 --json").says("PUBLISH_COMPLETION_AMBIGUOUS")
	u.paste(0, lost, "publish").says(`"duplicate":true`)
	if err := os.Remove(shellWords(t, regexp.MustCompile(`--file (.+?) --`).FindStringSubmatch(lost.stderr)[1])[0]); err != nil {
		t.Error(err)
	}
}

func TestALostRequestIsWithdrawn(t *testing.T) {
	u, faulty := newUser(t).behindProxy()
	faulty.Arm(proxy.Fault{Action: proxy.CutBeforeRequest})
	lost := u.run(4, "publish orders --id a --data x --attempts 1")
	u.run(4, "lookup orders a").says("NOT_STORED_YET", "waybill resolve orders a")
	u.paste(3, lost, "resolve").says("WITHDRAWN")
	u.paste(3, lost, "publish").says("ID_WITHDRAWN")
	looked := decode[*waybillv1.LookupResponse](u.run(3, "lookup orders a --json"), 1)[0]
	resolved := decode[*waybillv1.ResolveResponse](u.run(3, "resolve orders a --json"), 1)[0]
	if want := waybillv1.Holding_HOLDING_WITHDRAWN; looked.GetFinding().GetHolding() != want || resolved.GetFinding().GetHolding() != want {
		t.Errorf("got %v and %v", looked, resolved)
	}
}

func TestLookupShowsAttemptsAndStandings(t *testing.T) {
	u := newUser(t)
	u.run(0, "publish orders --id a --data x")
	u.run(3, "publish orders --id a --data y")
	u.receiveOne()
	u.run(0, "lookup orders a").says("HELD a", "sequence 1", "ID_CONFLICT", "billing: in flight, delivered 1 time")
	u.run(0, "trace orders a").says("billing in flight 1")
	decode[*waybillv1.MessageStanding](u.run(0, "trace orders a --json"), 1)
	u.run(1, "lookup invoices a").says("waybill topic create invoices")
}

func TestUnresolvedListsDoubtUntilItIsResolved(t *testing.T) {
	u := newUser(t)
	u.run(0, "topic update orders --max-messages 1")
	u.run(0, "publish orders --id first --data x")
	since := exactTime(time.Now())
	u.run(4, "publish orders --id a --data x --attempts 1 --unresolved-since", since).says("AMBIGUOUS a: TOPIC_FULL")
	u.run(0, "unresolved").says("orders a " + since)
	decode[*waybillv1.Attempt](u.run(0, "unresolved orders --json"), 1)
	u.run(3, "resolve orders a")
	decode[*waybillv1.Attempt](u.run(0, "unresolved --json"), 0)
}

func TestAScheduledMessageCanBeCancelled(t *testing.T) {
	u := newUser(t)
	u.run(0, "publish orders --id later --data x --delay 1d").says("deliver at")
	u.run(0, "receive billing --wait 0").says("No messages")
	u.run(0, "cancel orders later").says("Cancelled later")
	u.run(1, "cancel orders unknown")
}
