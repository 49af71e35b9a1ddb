package check

import (
	"fmt"
	"slices"

	"github.com/waybill/waybill/publish"
)

// cell is all that is known of one id.
type cell struct {
	topic     *topicIndex
	id        string
	publishes []*Publish
	findings  []*Finding
	cancels   []*Cancel
	// The rest is what the topic holds.
	stored     []*Stored
	tombstones int
	cancelled  bool
}

func (c *cell) where() string { return c.topic.where() + ", id " + c.id }

func (c *cell) events() string {
	return lines(c.stored) + lines(c.publishes) + lines(c.findings) + lines(c.cancels)
}

func find[Event any](events []*Event, wanted func(*Event) bool) *Event {
	if i := slices.IndexFunc(events, wanted); i >= 0 {
		return events[i]
	}
	return nil
}

func (c *cell) holding(content uint64) *Stored {
	return find(c.stored, func(s *Stored) bool { return s.Content == content })
}

func (c *cell) storedBy(p *Publish) *Stored {
	return find(c.stored, func(s *Stored) bool { return s.Call == p.Call && s.Content == p.Content })
}

func (c *cell) wasCancelled(effect Effect) bool {
	return slices.ContainsFunc(c.cancels, func(cancel *Cancel) bool { return cancel.Effect == effect })
}

// forgettable reports whether trimming may have removed what the topic held for this id.
func (c *cell) forgettable() bool { return c.topic.trimmedBefore > 1 }

// outlivedMemory is the stated limit of the promises: a first attempt that stalled for longer than the retry window.
func (c *cell) outlivedMemory() bool {
	return c.forgettable() && slices.ContainsFunc(c.publishes, func(p *Publish) bool {
		stored := c.storedBy(p)
		return stored != nil && !p.Retry && stored.StoredAt-p.Start > Instant(c.topic.RetryWindow)
	})
}

var cellRules = []rule[*cell]{
	{"stored-once", storedOnce},
	{"stored-was-published", storedWasPublished},
	{"confirmed-is-stored", confirmedIsStored},
	{"rejected-is-not-stored", rejectedIsNotStored},
	{"refusal-is-true", refusalIsTrue},
	{"held-is-stored", heldIsStored},
	{"withdrawn-is-not-stored", withdrawnIsNotStored},
	{"ambiguous-resolves", ambiguousResolves},
	{"cancel-is-true", cancelIsTrue},
}

func storedOnce(c *cell) string {
	if len(c.stored) > 1 || len(c.stored) > 0 && c.tombstones > 0 && !c.forgettable() {
		return fmt.Sprintf("the topic holds %d messages and %d tombstones", len(c.stored), c.tombstones)
	}
	return ""
}

func storedWasPublished(c *cell) string {
	for _, stored := range c.stored {
		if !slices.ContainsFunc(c.publishes, func(p *Publish) bool { return p.Message == stored.Message }) {
			return "nobody published what the topic holds"
		}
	}
	return ""
}

func confirmedIsStored(c *cell) string {
	for _, p := range c.publishes {
		if p.Completion != publish.Confirmed {
			continue
		}
		switch stored := c.holding(p.Content); {
		case stored == nil:
			return "CONFIRMED, but the topic does not hold this content"
		case stored.Sequence != p.Sequence:
			return fmt.Sprintf("CONFIRMED at sequence %d, but stored at %d", p.Sequence, stored.Sequence)
		case !p.Duplicate && stored.Call != p.Call:
			return fmt.Sprintf("call %d was told that it stored the message, but call %d did", p.Call, stored.Call)
		}
	}
	return ""
}

func rejectedIsNotStored(c *cell) string {
	for _, p := range c.publishes {
		if p.Completion == publish.Rejected && (c.storedBy(p) != nil || p.Retry && c.holding(p.Content) != nil) {
			return fmt.Sprintf("call %d was REJECTED (%s), but the message is stored", p.Call, p.Code)
		}
	}
	return ""
}

func refusalIsTrue(c *cell) string {
	for _, p := range c.publishes {
		if p.Code == publish.CodeIDConflict && (len(c.stored) == 0 && !c.forgettable() || c.holding(p.Content) != nil) {
			return "ID_CONFLICT, but the topic holds no other content"
		}
		if p.Code == publish.CodeIDWithdrawn && c.tombstones == 0 && !c.forgettable() {
			return "ID_WITHDRAWN, but the topic holds no tombstone"
		}
	}
	return ""
}

func heldIsStored(c *cell) string {
	// A cancelled message can be trimmed with no witness.
	if len(c.stored) == 0 && c.forgettable() && len(c.cancels) > 0 {
		return ""
	}
	for _, f := range c.findings {
		if f.Holding == publish.Held && find(c.stored, func(s *Stored) bool { return s.Sequence == f.Sequence }) == nil {
			return fmt.Sprintf("HELD at sequence %d, but not stored there", f.Sequence)
		}
	}
	return ""
}

func withdrawnIsNotStored(c *cell) string {
	switch {
	case find(c.findings, func(f *Finding) bool { return f.Holding == publish.Withdrawn }) == nil:
		return ""
	case len(c.stored) > 0:
		return "WITHDRAWN, but the message is stored"
	case c.tombstones == 0 && !c.forgettable():
		return "WITHDRAWN, but no tombstone keeps a late write out"
	}
	return ""
}

func ambiguousResolves(c *cell) string {
	doubted := find(c.publishes, func(p *Publish) bool { return p.Completion == publish.Ambiguous })
	confirmed := find(c.publishes, func(p *Publish) bool { return p.Completion == publish.Confirmed })
	resolved := find(c.findings, func(f *Finding) bool {
		return f.Holding == publish.Held || f.Holding == publish.Withdrawn || f.Code == publish.CodeBeyondHorizon && c.forgettable()
	})
	if doubted != nil && confirmed == nil && resolved == nil {
		return "AMBIGUOUS to the end"
	}
	return ""
}

func cancelIsTrue(c *cell) string {
	switch {
	case c.wasCancelled(Done) && !c.cancelled && !c.forgettable():
		return "cancelled, but the topic holds no cancellation"
	case c.cancelled && !c.wasCancelled(Done) && !c.wasCancelled(Unknown):
		return "the topic holds a cancellation that was refused or never asked for"
	}
	return ""
}
