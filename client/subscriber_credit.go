package client

import (
	"time"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

// pacePeriod is how much work, at the handlers' recent pace, a Subscriber asks for ahead of time.
const pacePeriod = 250 * time.Millisecond

// load is what a Subscriber holds, and how fast it gets through it.
type load struct {
	// messages and bytes count until the settlement has its result; unhandled only until the handler returns.
	messages, bytes, unhandled int
	// handled counts in the period that began at periodStart, and handledBefore in the one before.
	handled, handledBefore int
	periodStart            time.Time
}

func (l *load) add(size int) {
	l.messages, l.bytes, l.unhandled = l.messages+1, l.bytes+size, l.unhandled+1
}

func (l *load) remove(size int) { l.messages, l.bytes = l.messages-1, l.bytes-size }

func (l *load) measure(now time.Time) {
	if now.Sub(l.periodStart) >= pacePeriod {
		l.handled, l.handledBefore, l.periodStart = 0, l.handled, now
	}
}

// credit is permission to deliver. As a stream's balance, its bytes go below zero after a large message.
type credit struct{ messages, bytes int }

func (c *credit) use(size int) { c.messages, c.bytes = c.messages-1, c.bytes-size }

// window is how many messages should be unhandled or on their way.
func (l *load) window(config *SubscriberConfig) int {
	return max(config.Concurrency, l.handled, l.handledBefore)
}

// grant is what can be added to a stream's balance.
func (l *load) grant(balance credit, config *SubscriberConfig) credit {
	// A stream that has been granted messages and no bytes would have no limit on bytes at all.
	if l.bytes >= config.MaxBytes {
		return credit{}
	}
	wanted := l.window(config) - l.unhandled
	return credit{
		messages: max(min(wanted, config.MaxMessages-l.messages, 1<<30)-balance.messages, 0),
		bytes:    max(config.MaxBytes-l.bytes-balance.bytes, 0),
	}
}

// worthSending reports whether a grant deserves a request of its own, which it does if it doubles the balance.
func (c credit) worthSending(balance credit) bool {
	return c.messages > 0 && c.messages >= balance.messages || c.bytes > 0 && c.bytes >= balance.bytes
}

func (c credit) proto() *waybillv1.Credit {
	if c == (credit{}) {
		return nil
	}
	return &waybillv1.Credit{Messages: uint32(c.messages), Bytes: uint64(c.bytes)}
}
