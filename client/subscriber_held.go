package client

import (
	"context"
	"slices"
	"time"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

const (
	// longestWait is how long a message may wait for a handler before it is given back for other receivers.
	longestWait = time.Second
	// lapseMargin lets a late renewal take up a lease again before its handler is told that it is lost.
	lapseMargin = time.Second
	// A lease is renewed when a third of it has passed, which a tick of a sixth notices by the half.
	renewalsPerLease, ticksPerLease = 3, 6
	longestTick, shortestTick       = 125 * time.Millisecond, 5 * time.Millisecond
)

type stage uint8

const (
	waiting stage = iota
	running
	// interrupted is waiting or running with a lease that is lost.
	interrupted
	handled
)

// held is a message from its delivery to the result of its settlement.
type held struct {
	Delivery
	settling
	arrival   *arrival
	interrupt context.CancelCauseFunc
	size      int
	// failingSince is when its settlement first failed, in Unix nanoseconds.
	failingSince int64
	// renewedAfter is how long after its arrival the last renewal that succeeded was sent.
	renewedAfter     time.Duration
	failures         int32
	stage            stage
	begun, extending bool
}

// arrival is the deliveries of one response. They share one allocation and one schedule of renewals.
type arrival struct {
	messages    []held
	unhandled   int
	lease       time.Duration
	at, renewAt time.Time
}

func newArrival(deliveries []*waybillv1.Delivery) *arrival {
	a := &arrival{messages: make([]held, len(deliveries)), unhandled: len(deliveries), lease: settlement.MaxLease, at: time.Now()}
	for i, delivery := range deliveries {
		message := &a.messages[i]
		message.Delivery = deliveryFromProto(delivery)
		// The handler may change the Delivery, so what the Subscriber needs is kept apart from it.
		message.arrival, message.size, message.request.Receipt = a, len(message.Data), message.Receipt
		a.lease = min(a.lease, message.Lease)
	}
	a.renewAt = a.at.Add(a.lease / renewalsPerLease)
	return a
}

func (r *reception) accept(from *link, a *arrival) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range a.messages {
		message := &a.messages[i]
		r.queued.push(message)
		r.load.add(message.size)
		from.credit.use(message.size)
	}
	r.arrivals = append(r.arrivals, a)
	if tick := max(a.lease/ticksPerLease, shortestTick); tick < r.tick {
		r.tick = tick
		r.ticker.Reset(tick)
	}
	if r.stopping {
		r.giveBack(a.at)
	}
	r.runnable.Signal()
	r.ringIfDue()
}

// settleLater queues the settlement of a message that no handler has any more.
func (r *reception) settleLater(message *held, request settlement.Request) {
	request.Receipt = message.request.Receipt
	message.request, message.stage, message.interrupt = request, handled, nil
	r.load.unhandled--
	if message.arrival.unhandled--; message.arrival.unhandled == 0 {
		message.arrival.messages = nil
	}
	r.unsent.push(message)
	r.ringIfDue()
}

// giveBack releases the waiting messages that arrived by that time.
func (r *reception) giveBack(arrivedBy time.Time) {
	for r.queued.len() > 0 && !r.queued.first().arrival.at.After(arrivedBy) {
		r.settleLater(r.queued.pop(), unprocessed)
	}
}

// tidy does all that depends on time.
func (r *reception) tidy(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.load.measure(now)
	r.giveBack(now.Add(-longestWait))
	r.arrivals = slices.DeleteFunc(r.arrivals, func(a *arrival) bool { return a.unhandled == 0 })
	for _, a := range r.arrivals {
		if now.After(a.renewAt) || now.Sub(a.at) > r.config.MaxHold {
			r.renew(a, now)
		}
	}
	if now.After(r.retryAt) {
		for _, message := range r.toRetry {
			r.unsent.push(message)
		}
		r.toRetry = nil
	}
	if r.link != nil && r.link.unanswered.len() > 0 && now.Sub(r.link.unanswered.first().at) > r.client.timeout {
		r.link.cut(errNoAnswer)
	}
	r.ringIfDue()
}

func (r *reception) renew(a *arrival, now time.Time) {
	a.renewAt = now.Add(a.lease / renewalsPerLease)
	for i := range a.messages {
		switch message := &a.messages[i]; {
		case message.stage != waiting && message.stage != running:
		case now.Sub(a.at) > min(r.config.MaxHold, message.renewedAfter+a.lease+lapseMargin):
			message.loseLease()
		case !message.extending:
			message.extending = true
			r.toExtend.push(message)
		}
	}
}

func (m *held) noteExtended(outcome settlement.Extended, sentAt time.Time) {
	if m.extending = false; !outcome.Failure.Valid() {
		m.renewedAfter = sentAt.Sub(m.arrival.at)
	}
	if outcome.Failure.Advice() == publish.RetryNever && m.stage != handled {
		m.loseLease()
	}
}

func (m *held) loseLease() {
	if m.stage == running {
		m.interrupt(ErrLeaseLost)
	}
	m.stage = interrupted
}

// retryLater reports whether a settlement that the server has answered goes again, and if so sees to that.
func (r *reception) retryLater(message *held) bool {
	var plan retryPlan
	if !plan.consider(message.failure()) {
		return false
	}
	now := time.Now()
	if message.failures++; message.failures == 1 {
		message.failingSince = now.UnixNano()
	}
	if r.client.retry.exhausted(int(message.failures)) || now.Sub(time.Unix(0, message.failingSince)) > r.client.timeout {
		return false
	}
	if len(r.toRetry) == 0 {
		r.retryAt = now.Add(max(r.client.retry.backoff(int(message.failures)), plan.after))
	}
	r.toRetry = append(r.toRetry, message)
	return true
}
