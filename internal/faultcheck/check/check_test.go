package check

import (
	"slices"
	"testing"

	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

// world is a run that keeps every promise, until a test changes it.
type world struct {
	History
	*Topic
	sub    *Subscription
	push   *Push
	log    TopicLog
	ledger []LedgerRecord
}

// The messages of the world, by sequence.
const (
	first     = iota + 1 // keyed; released once, then acked
	second               // the same key; acked
	poison               // dead-lettered by its receiver
	scheduled            // delivered on time
	cancelled
	doubted // AMBIGUOUS, then HELD
	revived // dead-lettered, redriven, acked
)

func newWorld() *world {
	w := &world{sub: &Subscription{Name: "s", MaxDeliveries: 3}}
	w.Topic = &Topic{Name: "t", Subscriptions: []*Subscription{w.sub}}
	for i, m := range []Message{
		{ID: "first", Key: "k"}, {ID: "second", Key: "k"}, {ID: "poison"}, {ID: "scheduled", DeliverAt: 100},
		{ID: "cancelled", DeliverAt: 100}, {ID: "doubted"}, {ID: "revived"},
	} {
		m.Content, m.Call = uint64(100+i), uint64(1+i)
		w.log.Messages = append(w.log.Messages, Stored{Message: m, Sequence: uint64(1 + i), StoredAt: 2})
		w.Publishes = append(w.Publishes, Publish{Message: m, Span: Span{1, 3}, Lane: 1, Completion: publish.Confirmed, Sequence: uint64(1 + i)})
	}
	w.publish(doubted).Completion = publish.Ambiguous
	w.Publishes = append(w.Publishes,
		Publish{Message: Message{ID: "first", Content: 999, Call: 20}, Completion: publish.Rejected, Code: publish.CodeIDConflict},
		Publish{Message: Message{ID: "lost", Call: 21}, Completion: publish.Ambiguous},
		Publish{Message: Message{ID: "doubted", Content: w.publish(doubted).Content, Call: 22}, Completion: publish.Rejected})
	w.Findings = []Finding{{ID: "doubted", Holding: publish.Held, Sequence: doubted}, {ID: "lost", Holding: publish.Withdrawn}}
	w.Cancels = []Cancel{{ID: "cancelled", Effect: Done}}
	w.log.Tombstones, w.log.Cancellations = []string{"lost"}, []string{"cancelled"}

	w.handle(first, 1, 10, settlement.Release)
	w.handle(first, 2, 20, settlement.Ack)
	w.handle(second, 1, 30, settlement.Ack)
	w.handle(poison, 1, 40, settlement.DeadLetter)
	w.handle(scheduled, 1, 110, settlement.Ack)
	w.handle(doubted, 1, 50, settlement.Ack)
	w.handle(revived, 1, 60, settlement.DeadLetter)
	w.sub.Redrives = []Redrive{{Sequence: revived, Span: Span{70, 71}, Effect: Done}}
	w.handle(revived, 1, 80, settlement.Ack)
	w.sub.DeadLetters = []DeadLetter{{Stored: *w.stored(poison), Cause: ByReceiver, DiedAt: 43, ListedAt: 200, Final: true}}

	w.record([]LedgerItem{{Sequence: first, Key: 7, HandOuts: 2, Leased: true}, {Sequence: second, Key: 7}})
	w.record([]LedgerItem{{Sequence: second, Key: 7, HandOuts: 1, Leased: true}}, first)
	w.record([]LedgerItem{{Sequence: poison, HandOuts: 1, Dead: true}}, second)

	w.push = &Push{Topic: "t", Recipients: []string{""}, Confirmed: []string{"first"}}
	for i, m := range w.log.Messages {
		w.push.Arrivals = append(w.push.Arrivals, Arrival{Parcel{ID: m.ID}, Instant(10 + i)})
		w.push.Ends = append(w.push.Ends, PushEnd{Parcel: Parcel{ID: m.ID}, State: "accepted"})
	}
	w.Pushes = []*Push{w.push}
	return w
}

// pushAgain makes the first message arrive a second time, and an operator allow that at some time.
func (w *world) pushAgain(allowedAt Instant, effect Effect) {
	parcel := w.push.Ends[0].Parcel
	w.push.Arrivals, w.push.Ends[0].Ambiguous = append(w.push.Arrivals, Arrival{parcel, 50}), true
	w.push.Permits = []Permit{{Parcel: parcel, Span: Span{allowedAt, 70}, Effect: effect}}
}

func (w *world) publish(sequence int) *Publish { return &w.Publishes[sequence-1] }
func (w *world) stored(sequence int) *Stored   { return &w.log.Messages[sequence-1] }

func (w *world) deliver(sequence int, count uint32, at Instant) {
	w.sub.Deliveries = append(w.sub.Deliveries,
		Delivery{Stored: *w.stored(sequence), Span: Span{at, at + 1}, Receipt: uint64(at), Count: count, LeaseUntil: at + 500})
}

func (w *world) handle(sequence int, count uint32, at Instant, action settlement.Action) {
	w.deliver(sequence, count, at)
	settle := Settle{Sequence: uint64(sequence), Receipt: uint64(at), Span: Span{at + 2, at + 4}, Action: action, Completion: settlement.Settled}
	if action == settlement.Release {
		settle.Completion = settlement.Released
	}
	w.sub.Settles = append(w.sub.Settles, settle)
}

// unhandle makes it so that the subscription never showed the message.
func (w *world) unhandle(sequence uint64) {
	w.sub.Deliveries = slices.DeleteFunc(w.sub.Deliveries, func(d Delivery) bool { return d.Sequence == sequence })
	w.sub.Settles = slices.DeleteFunc(w.sub.Settles, func(s Settle) bool { return s.Sequence == sequence })
}

func (w *world) record(items []LedgerItem, removed ...uint64) *LedgerRecord {
	position := uint64(len(w.ledger) + 1)
	w.ledger = append(w.ledger, LedgerRecord{Position: position, Next: position + 1, Items: items, Removed: removed})
	return &w.ledger[position-1]
}

func (w *world) trim() {
	w.RetryWindow, w.log, w.Pushes = 1000, TopicLog{TrimmedBefore: 100}, nil
}

func (w *world) broken() []string {
	w.Topics = []*Topic{w.Topic}
	var rules []string
	for _, v := range Run(&w.History, &Streams{map[string]TopicLog{"t": w.log}, map[string][]LedgerRecord{"s": w.ledger}}) {
		rules = append(rules, v.Rule)
	}
	return rules
}

func TestLawfulHistoriesPass(t *testing.T) {
	for name, change := range map[string]func(*world){
		"as it is":         func(*world) {},
		"resent knowingly": func(w *world) { w.pushAgain(40, Unknown) },
		"trimmed":          (*world).trim,
		"ack in doubt":     func(w *world) { w.sub.Settles[2].Completion = settlement.Ambiguous },
		"ack repeated":     func(w *world) { w.sub.Settles = append(w.sub.Settles, w.sub.Settles[2]) },
		"true snapshot":    func(w *world) { w.record(w.ledger[2].Items).Snapshot = true },
		"snapshot after a gap": func(w *world) {
			w.ledger = append(w.ledger[:1], LedgerRecord{Position: 9, Next: 10, Snapshot: true, Items: w.ledger[2].Items})
		},
		"a first attempt that stalled past the retry window": func(w *world) {
			w.sub.Deliveries[5].StoredAt = 5000
			w.Findings[0].Holding = publish.Withdrawn
			w.trim()
		},
	} {
		w := newWorld()
		change(w)
		if broken := w.broken(); len(broken) > 0 {
			t.Errorf("%s: breaks %v", name, broken)
		}
	}
}

var violations = []struct {
	rule, story string
	change      func(*world)
}{
	{ruleTrouble, "an instance crashed", func(w *world) { w.Troubles = []string{"crash"} }},
	{"one-message-a-sequence", "two messages at one place", func(w *world) { w.stored(poison).Sequence = second }},
	{"atomic-all-or-none", "half a batch is stored", func(w *world) {
		w.publish(doubted).Atomic = true
		w.Publishes = append(w.Publishes, Publish{Message: Message{ID: "lost", Call: doubted}, Atomic: true, Completion: publish.Ambiguous})
	}},
	{"atomic-all-or-none", "a batch has two outcomes", func(w *world) {
		w.Publishes = append(w.Publishes,
			Publish{Message: Message{ID: "a", Call: 50}, Atomic: true, Completion: publish.Rejected},
			Publish{Message: Message{ID: "lost", Call: 50}, Atomic: true, Completion: publish.Ambiguous})
	}},
	{"stored-in-order", "a later publish overtook", func(w *world) { slices.Reverse(w.Publishes) }},
	{"stored-once", "stored twice", func(w *world) {
		w.log.Messages = append(w.log.Messages, Stored{Message: w.stored(first).Message, Sequence: 50})
	}},
	{"stored-once", "stored twice, then trimmed", func(w *world) {
		w.deliver(doubted, 1, 300)
		w.sub.Deliveries[len(w.sub.Deliveries)-1].Sequence = 50
		w.trim()
	}},
	{"stored-once", "a message and a tombstone", func(w *world) { w.log.Tombstones = append(w.log.Tombstones, "first") }},
	{"stored-was-published", "corrupt content", func(w *world) { w.stored(doubted).Content++ }},
	{"confirmed-is-stored", "lost", func(w *world) { w.log.Messages = w.log.Messages[1:] }},
	{"confirmed-is-stored", "trimmed without leave", func(w *world) { w.log.Messages, w.log.TrimmedBefore = w.log.Messages[1:], 2 }},
	{"confirmed-is-stored", "wrong position", func(w *world) { w.publish(first).Sequence = 50 }},
	{"confirmed-is-stored", "a conflict was confirmed", func(w *world) { w.Publishes[7].Completion = publish.Confirmed }},
	{"confirmed-is-stored", "a duplicate was not called one", func(w *world) {
		w.Publishes[9].Completion, w.Publishes[9].Sequence = publish.Confirmed, doubted
	}},
	{"rejected-is-not-stored", "stored after all", func(w *world) { w.publish(first).Completion = publish.Rejected }},
	{"rejected-is-not-stored", "a refused retry erased the doubt", func(w *world) { w.Publishes[9].Retry = true }},
	{"refusal-is-true", "a conflict with nothing", func(w *world) { w.Publishes[7].ID = "other" }},
	{"refusal-is-true", "withdrawn by nobody", func(w *world) { w.Publishes[7].Code = publish.CodeIDWithdrawn }},
	{"held-is-stored", "held but absent", func(w *world) { w.Findings[1].Holding = publish.Held }},
	{"withdrawn-is-not-stored", "withdrawn but stored", func(w *world) { w.Findings[0].Holding = publish.Withdrawn }},
	{"withdrawn-is-not-stored", "the tombstone is lost", func(w *world) { w.log.Tombstones = nil }},
	{"ambiguous-resolves", "unknown to the end", func(w *world) { w.Findings[1].Holding = publish.Unknown }},
	{"ambiguous-resolves", "forgotten by a topic that was never trimmed", func(w *world) {
		w.Findings[1].Holding, w.Findings[1].Code = publish.Unknown, publish.CodeBeyondHorizon
	}},
	{"cancel-is-true", "the cancellation is lost", func(w *world) { w.log.Cancellations = nil }},
	{"cancel-is-true", "a refused cancellation took effect", func(w *world) { w.Cancels[0].Effect = Refused }},
	{"delivered-is-stored", "other content", func(w *world) { w.sub.Deliveries[0].Content++ }},
	{"delivered-is-stored", "from nowhere", func(w *world) { w.sub.Deliveries[0].Sequence = 50 }},
	{"reaches-every-subscription", "skipped", func(w *world) { w.unhandle(scheduled) }},
	{"reaches-every-subscription", "trimmed undelivered", func(w *world) { w.unhandle(scheduled); w.trim() }},
	{"reaches-every-subscription", "a refused ack took effect", func(w *world) { w.sub.Settles[2].Completion = settlement.Rejected }},
	{"filter-holds", "the filter let it through", func(w *world) { w.sub.Label = "other" }},
	{"no-delivery-after-settled", "back after an ack", func(w *world) { w.sub.HiddenReleases = true; w.deliver(doubted, 2, 900) }},
	{"no-delivery-after-settled", "back after a dead-letter", func(w *world) { w.sub.Redrives = nil }},
	{"no-delivery-after-settled", "a stale receipt settled", func(w *world) { w.deliver(doubted, 2, 51) }},
	{"settled-once", "two holders settled", func(w *world) { w.handle(doubted, 2, 51, settlement.Ack) }},
	{"settled-once", "acked and dead-lettered", func(w *world) {
		w.sub.Settles = append(w.sub.Settles, Settle{Sequence: poison, Receipt: 40, Action: settlement.Ack, Completion: settlement.Settled})
	}},
	{"settling-repeats", "a repeat was refused", func(w *world) {
		repeat := w.sub.Settles[2]
		repeat.Completion, repeat.Code = settlement.Rejected, publish.CodeAlreadySettled
		w.sub.Settles = append(w.sub.Settles, repeat)
	}},
	{"settling-repeats", "a good receipt was called forged", func(w *world) { w.sub.Settles[0].Code = publish.CodeReceiptInvalid }},
	{"deliveries-are-counted", "the count was forgotten", func(w *world) { w.sub.Deliveries[1].Count = 1 }},
	{"deliveries-are-counted", "past the limit", func(w *world) { w.sub.MaxDeliveries = 1 }},
	{"lease-is-exclusive", "taken from its holder", func(w *world) { w.sub.Settles = w.sub.Settles[1:] }},
	{"key-order", "two outstanding", func(w *world) { w.sub.Deliveries[2].Span = Span{20, 21} }},
	{"key-order", "the earlier one came back", func(w *world) { w.sub.Settles[1].Completion = settlement.Ambiguous; w.deliver(first, 3, 900) }},
	{"dead-letter-is-kept", "vanished", func(w *world) { w.sub.DeadLetters = nil }},
	{"dead-letter-is-kept", "acked but dead", func(w *world) { w.sub.Settles[3].Action = settlement.Ack }},
	{"dead-letter-is-kept", "a redrive was swallowed", func(w *world) {
		earlier := w.sub.DeadLetters[0]
		earlier.ListedAt, earlier.Final = 100, false
		w.sub.DeadLetters = append(w.sub.DeadLetters, earlier)
		w.sub.Redrives = append(w.sub.Redrives, Redrive{Sequence: poison, Span: Span{101, 102}, Effect: Done})
	}},
	{"dead-letter-has-cause", "nobody asked", func(w *world) { w.unhandle(poison) }},
	{"dead-letter-has-cause", "exhausted early", func(w *world) { w.sub.DeadLetters[0].Cause = Exhausted }},
	{"dead-letter-has-cause", "expired without an expiry", func(w *world) { w.sub.DeadLetters[0].Cause = Expired }},
	{"on-schedule", "early", func(w *world) { w.sub.Deliveries[4].Span = Span{98, 99} }},
	{"on-schedule", "after its expiry", func(w *world) { w.sub.Deliveries[4].ExpireAt = 105 }},
	{"cancelled-is-not-delivered", "delivered all the same", func(w *world) { w.handle(cancelled, 1, 300, settlement.Ack) }},
	{"log-no-delivery-after-settled", "handed out after its ack", func(w *world) {
		w.record([]LedgerItem{{Sequence: first, HandOuts: 3, Leased: true}})
	}},
	{"log-no-delivery-after-settled", "back in a snapshot after a gap", func(w *world) {
		w.ledger = append(w.ledger, LedgerRecord{Position: 9, Snapshot: true, Items: []LedgerItem{{Sequence: first, HandOuts: 2}}})
	}},
	{"log-no-delivery-after-settled", "a dead letter handed out", func(w *world) {
		w.record([]LedgerItem{{Sequence: poison, HandOuts: 2, Leased: true}})
	}},
	{"log-no-delivery-after-settled", "hand-outs forgotten", func(w *world) { w.record([]LedgerItem{{Sequence: poison, Dead: true}}) }},
	{"log-one-outstanding-a-key", "two leases", func(w *world) { w.ledger[1].Removed = nil }},
	{"log-snapshot-is-true", "a snapshot drops a message", func(w *world) { w.record(nil).Snapshot = true }},
	{"log-holds-settlements", "an ack is not in the log", func(w *world) { w.ledger[2].Removed = nil }},
	{"log-holds-settlements", "a dead letter is not in the log", func(w *world) { w.ledger[2].Items = nil }},
	{"push-is-of-what-is-stored", "a confirmed notification is lost", func(w *world) { w.push.Confirmed = []string{"lost"} }},
	{"push-not-twice", "sent again by itself", func(w *world) { w.pushAgain(60, Done) }},
	{"push-not-twice", "a refused resend took effect", func(w *world) { w.pushAgain(40, Refused) }},
	{"push-comes-to-rest", "stuck", func(w *world) { w.push.Ends[0].State = "sending" }},
	{"push-comes-to-rest", "skipped", func(w *world) { w.push.Arrivals, w.push.Ends = w.push.Arrivals[1:], w.push.Ends[1:] }},
	{"push-end-is-true", "accepted unsent", func(w *world) { w.push.Arrivals = nil }},
	{"push-end-is-true", "a doubt became a failure", func(w *world) { w.push.Ends[0].State = "failed" }},
	{"push-end-is-true", "parked without a doubt", func(w *world) { w.push.Ends[0].State = "parked" }},
	{"push-key-order", "overtaken", func(w *world) { w.push.Arrivals[0].At = 99 }},
}

func TestEveryRuleCanFail(t *testing.T) {
	untried := Rules()
	for _, v := range violations {
		w := newWorld()
		v.change(w)
		if broken := w.broken(); !slices.Contains(broken, v.rule) {
			t.Errorf("%s: breaks %v, want %s", v.story, broken, v.rule)
		}
		untried = slices.DeleteFunc(untried, func(rule string) bool { return rule == v.rule })
	}
	if len(untried) > 0 {
		t.Errorf("no history breaks %v", untried)
	}
}
