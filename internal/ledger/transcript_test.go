package ledger_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/waybill/waybill/internal/ledger"
	"github.com/waybill/waybill/internal/receipt"
	"github.com/waybill/waybill/settlement"
)

// TestTranscripts plays the files in testdata. A line is one round: a command, and after "->" what it gives.
// "2#3" is the third hand-out of message 2. Leases last 30 s, backoff is 2 to 4 s at first, and the delivery limit is 3.
func TestTranscripts(t *testing.T) {
	t.Parallel()
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("no transcripts")
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		p := newPlayer()
		for number, line := range strings.Split(string(text), "\n") {
			command, want, _ := strings.Cut(line, "->")
			if words := strings.Fields(command); len(words) > 0 && words[0] != "#" {
				if got := p.play(words...); got != strings.TrimSpace(want) {
					t.Fatalf("%s:%d: %s\ngot %q", path, number+1, line, got)
				}
			}
		}
	}
}

type player struct {
	*ledger.Ledger
	now, started time.Time
	record       uint64
	receipts     map[string]receipt.Claim
}

func newPlayer() *player {
	return &player{Ledger: ledger.New(), now: time.Unix(1e9, 0), receipts: map[string]receipt.Claim{}}
}

var (
	actions = map[string]settlement.Request{
		"ack": {Action: settlement.Ack}, "dead-letter": {Action: settlement.DeadLetter},
		"release": {Action: settlement.Release}, "give-back": {Action: settlement.Release, Unprocessed: true},
	}
	stateNames = []string{"", "queued", "scheduled", "leased", "retrying", "dead"}
	causeNames = []string{"", "by-receiver", "exhausted", "expired", "filter-failed"}
	endNames   = []string{"", "released", "lease-expired", "dead-lettered"}
)

func (p *player) begin() {
	p.record++
	p.Begin(p.record, p.now, ledger.Policy{Lease: 30 * time.Second, Backoff: 4 * time.Second, MaxBackoff: time.Minute, MaxDeliveries: 3, StartedAt: p.started})
}

func (p *player) play(words ...string) string {
	command, argument := words[0], words[min(1, len(words)-1)]
	if command == "wait" || command == "stop-for" {
		p.now = p.after(argument)
	}
	if command == "stop-for" {
		p.started = p.now
	}
	p.begin()
	defer p.Commit()
	sequence, _ := strconv.ParseUint(argument, 10, 64)
	switch command {
	case "admit":
		p.admit(sequence, words[2:])
	case "wait", "stop-for":
		p.RunTimers()
		_ = p.QueueScheduled(p.now.UnixNano(), func(*ledger.Item) (bool, error) { return false, nil })
	case "receive":
		return p.receive()
	case "show":
		return p.show(p.Item(sequence))
	case "extend":
		_, failure := p.Extend(p.receipts[argument], 0)
		return string(failure.Code())
	case "cancel":
		p.Cancel(idOf(sequence), p.now.UnixNano())
	case "redrive":
		p.Redrive(p.Item(sequence))
	case "shelve":
		p.Shelve([]*ledger.Item{p.Item(sequence)}, p.record, p.record+1)
	case "yield":
		return fmt.Sprint(p.Yield(sequence))
	case "seek":
		return fmt.Sprint(p.Seek(sequence, 1, p.Head().Cursor))
	default:
		request, known := actions[command]
		if !known {
			return "unknown command"
		}
		return string(p.Settle(p.receipts[argument], &request).Failure.Code())
	}
	return ""
}

func (p *player) after(text string) time.Time {
	wait, _ := time.ParseDuration(text)
	return p.now.Add(wait)
}

func (p *player) admit(sequence uint64, options []string) {
	item := ledger.Item{Sequence: sequence, IDHash: idOf(sequence), State: ledger.Queued}
	for _, option := range options {
		switch name, value, _ := strings.Cut(option, "="); name {
		case "key":
			item.KeyHash = uint64(value[0])
		case "in":
			item.State, item.Due = ledger.Scheduled, p.after(value).UnixNano()
		case "expires":
			item.ExpireAt = p.after(value).UnixNano()
		}
	}
	p.Admit(item)
}

func (p *player) receive() string {
	var names []string
	for _, item := range p.HandOut(ledger.Credit{Messages: 10, DataBytes: 1, EncodedBytes: 1 << 20}) {
		name := fmt.Sprintf("%d#%d", item.Sequence, item.Attempt)
		names, p.receipts[name] = append(names, name), p.Claim(item, p.record)
	}
	if len(names) == 0 {
		return "nothing"
	}
	return strings.Join(names, " ")
}

func (p *player) show(item *ledger.Item) string {
	if item == nil {
		return "done"
	}
	words := []string{stateNames[item.State], causeNames[item.Cause], fmt.Sprint("deliveries=", item.Deliveries)}
	for _, past := range item.History() {
		words = append(words, endNames[past.End()])
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func TestBackoffDoublesToItsCapWithJitter(t *testing.T) {
	t.Parallel()
	l, now, policy := ledger.New(), time.Unix(1e9, 0), ledger.Policy{Lease: time.Hour, Backoff: time.Second, MaxBackoff: time.Minute, MaxDeliveries: 1000}
	l.Begin(1, now, policy)
	l.Admit(ledger.Item{Sequence: 1, IDHash: idOf(1), State: ledger.Queued})
	distinct := map[time.Duration]bool{}
	for full, record := time.Second, uint64(1); record < 200; full, record = min(2*full, time.Minute), record+1 {
		l.RunTimers()
		claim := l.Claim(l.HandOut(ledger.Credit{Messages: 1, DataBytes: 1})[0], record-1)
		l.Settle(claim, &settlement.Request{Action: settlement.Release})
		wait := time.Duration(l.NextTimer() - now.UnixNano())
		if wait < full/2 || wait > full {
			t.Fatalf("delivery %d backs off %s, want %s to %s", record, wait, full/2, full)
		}
		l.Commit()
		distinct[wait], now = true, now.Add(wait)
		l.Begin(record+1, now, policy)
	}
	if len(distinct) < 100 || len(l.Item(1).History()) != 10 {
		t.Errorf("%d distinct waits and a history of %d", len(distinct), len(l.Item(1).History()))
	}
}

// A receipt whose ending was dropped must not pass for the ack of a first hand-out.
func TestForgottenEndingIsNeverTakenForAnAck(t *testing.T) {
	t.Parallel()
	p := newPlayer()
	p.play("admit", "1")
	p.play("receive")
	p.play("wait", "1m")
	p.play("receive")
	p.play("ack", "1#2")
	p.begin()
	for sequence := range uint64(ledger.MaxEndings) {
		p.Admit(ledger.Item{Sequence: 2 + sequence, State: ledger.Queued})
		item := p.HandOut(ledger.Credit{Messages: 1, DataBytes: 1})[0]
		p.Settle(p.Claim(item, 1), &settlement.Request{Action: settlement.DeadLetter})
		p.Discard(p.Item(item.Sequence))
	}
	p.Commit()
	restored := ledger.New()
	if _, err := restored.Apply(p.Snapshot()); err != nil {
		t.Fatal(err)
	}
	for _, p.Ledger = range []*ledger.Ledger{p.Ledger, restored} {
		if got := p.play("ack", "1#1"); got != "RECEIPT_STALE" {
			t.Errorf("the stale holder's ack gave %q", got)
		}
	}
}

func TestHandOutKeepsWithinCredit(t *testing.T) {
	t.Parallel()
	for credit, want := range map[ledger.Credit]int{
		{Messages: 3, DataBytes: 1 << 20, EncodedBytes: 1 << 20}: 3,
		{Messages: 9, DataBytes: 2000, EncodedBytes: 1 << 20}:    2,
		{Messages: 9, DataBytes: 2001, EncodedBytes: 1 << 20}:    3,
		{Messages: 9, DataBytes: 1 << 20, EncodedBytes: 3000}:    2,
		{Messages: 9, DataBytes: 1, EncodedBytes: 1}:             1,
	} {
		p := newPlayer()
		p.begin()
		for sequence := range uint64(9) {
			p.Admit(ledger.Item{Sequence: sequence + 1, State: ledger.Queued, Size: 1100, DataSize: 1000})
		}
		if got := len(p.HandOut(credit)); got != want {
			t.Errorf("%+v leased %d, want %d", credit, got, want)
		}
	}
}

// BenchmarkDelivery measures a message's whole way through a ledger, in rounds of 1,000.
func BenchmarkDelivery(b *testing.B) {
	for _, keys := range []uint64{0, 1000} {
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) {
			p, sequence := newPlayer(), uint64(0)
			var leased []*ledger.Item
			for b.Loop() {
				p.begin()
				for _, item := range leased {
					p.Settle(p.Claim(item, p.record-1), &settlement.Request{Action: settlement.Ack})
				}
				for i := range uint64(1000) {
					sequence++
					p.Admit(ledger.Item{Sequence: sequence, State: ledger.Queued, KeyHash: min(i+1, keys)})
				}
				leased = p.HandOut(ledger.Credit{Messages: 1000, DataBytes: 1, EncodedBytes: 1 << 30})
				p.Change()
				p.Commit()
			}
		})
	}
}
