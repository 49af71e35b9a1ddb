package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/waybill/waybill/publish"
)

// topicIndex is a topic's history and stream, sorted by id.
type topicIndex struct {
	*Topic
	trimmedBefore uint64
	cells         []*cell
	byID          map[string]*cell
	// messages is every stored message that is known, by sequence.
	messages []*Stored
}

func indexTopic(topic *Topic, log TopicLog) *topicIndex {
	t := &topicIndex{Topic: topic, byID: map[string]*cell{}}
	if topic.RetryWindow > 0 {
		t.trimmedBefore = log.TrimmedBefore
	}
	for i := range topic.Publishes {
		c := t.cell(topic.Publishes[i].ID)
		c.publishes = append(c.publishes, &topic.Publishes[i])
	}
	for i := range topic.Findings {
		c := t.cell(topic.Findings[i].ID)
		c.findings = append(c.findings, &topic.Findings[i])
	}
	for i := range topic.Cancels {
		c := t.cell(topic.Cancels[i].ID)
		c.cancels = append(c.cancels, &topic.Cancels[i])
	}
	for _, id := range log.Tombstones {
		t.cell(id).tombstones++
	}
	for _, id := range log.Cancellations {
		t.cell(id).cancelled = true
	}
	for i := range log.Messages {
		t.hold(&log.Messages[i])
	}
	t.recallTrimmed()
	slices.SortStableFunc(t.messages, func(a, b *Stored) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return t
}

func (t *topicIndex) cell(id string) *cell {
	c := t.byID[id]
	if c == nil {
		c = &cell{topic: t, id: id}
		t.byID[id], t.cells = c, append(t.cells, c)
	}
	return c
}

func (t *topicIndex) hold(message *Stored) {
	c := t.cell(message.ID)
	c.stored, t.messages = append(c.stored, message), append(t.messages, message)
}

// recallTrimmed rebuilds the trimmed part from what subscribers saw, since nothing may be trimmed unseen.
// Confirmations fill in the rest, so that a message which was trimmed unseen counts as never delivered.
func (t *topicIndex) recallTrimmed() {
	recalled := map[uint64]bool{}
	recall := func(message *Stored) {
		if message.Sequence < t.trimmedBefore && !recalled[message.Sequence] {
			recalled[message.Sequence] = true
			t.hold(message)
		}
	}
	for _, subscription := range t.Subscriptions {
		for i := range subscription.Deliveries {
			recall(&subscription.Deliveries[i].Stored)
		}
		for i := range subscription.DeadLetters {
			recall(&subscription.DeadLetters[i].Stored)
		}
	}
	for i := range t.Publishes {
		if p := &t.Publishes[i]; p.Completion == publish.Confirmed && p.Sequence < t.trimmedBefore {
			recall(&Stored{Message: p.Message, Sequence: p.Sequence})
		}
	}
}

func (t *topicIndex) where() string  { return "topic " + t.Name }
func (t *topicIndex) events() string { return "" }

var topicRules = []rule[*topicIndex]{
	{"one-message-a-sequence", sequencesAreDistinct},
	{"atomic-all-or-none", atomicBatchesAreWhole},
	{"stored-in-order", lanesKeepTheirOrder},
}

func sequencesAreDistinct(t *topicIndex) string {
	for i := 1; i < len(t.messages); i++ {
		if a, b := t.messages[i-1], t.messages[i]; a.Sequence == b.Sequence {
			return fmt.Sprintf("%s and %s share sequence %d", a.ID, b.ID, a.Sequence)
		}
	}
	return ""
}

func atomicBatchesAreWhole(t *topicIndex) string {
	firsts, landed := map[uint64]*Publish{}, map[uint64]string{}
	for i := range t.Publishes {
		if p := &t.Publishes[i]; p.Atomic {
			firsts[p.Call] = cmp.Or(firsts[p.Call], p)
			if first := firsts[p.Call]; first.Completion != p.Completion {
				return fmt.Sprintf("in one batch, %s was %s and %s was %s", first.ID, first.Completion, p.ID, p.Completion)
			}
			if t.byID[p.ID].storedBy(p) != nil {
				landed[p.Call] = p.ID
			}
		}
	}
	for i := range t.Publishes {
		if p := &t.Publishes[i]; p.Atomic && landed[p.Call] != "" && t.byID[p.ID].holding(p.Content) == nil {
			return fmt.Sprintf("a batch stored %s but not %s", landed[p.Call], p.ID)
		}
	}
	return ""
}

func lanesKeepTheirOrder(t *topicIndex) string {
	type laneKey struct {
		lane uint64
		key  string
	}
	latest := map[laneKey]*Stored{}
	for i := range t.Publishes {
		p := &t.Publishes[i]
		stored := t.byID[p.ID].storedBy(p)
		if p.Lane == 0 || stored == nil {
			continue
		}
		at := laneKey{p.Lane, p.Key}
		if earlier := latest[at]; earlier != nil && earlier.Sequence > stored.Sequence {
			return fmt.Sprintf("%s (sequence %d) overtook %s (sequence %d)", p.ID, stored.Sequence, earlier.ID, earlier.Sequence)
		}
		latest[at] = stored
	}
	return ""
}
