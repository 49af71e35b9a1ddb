package client

import (
	"context"
	"time"

	"github.com/waybill/waybill/publish"
)

const (
	// flightBytes is the size at which a request counts as full.
	flightBytes = 512 << 10
	// Once maxPartFlights requests are unanswered only full ones are sent, so batches grow with the load and not by waiting.
	maxPartFlights = 3
	maxFlights     = 64
)

// flight is the messages of one request. Until it lands, only the goroutine that has it touches their outgoing part.
type flight struct {
	pendings []*Pending
	members  batch
	size     int
	// atomic says that an ordering key appears twice, so that the messages must be stored all or none.
	atomic bool
	at     time.Time
}

func (f *flight) full() bool {
	return len(f.members) >= publish.MaxBatchMessages || f.size >= flightBytes
}

func (f *flight) add(pending *Pending) {
	if pending.attempts++; pending.firstAttempt.IsZero() {
		pending.firstAttempt = f.at
	}
	f.pendings, f.members, f.size = append(f.pendings, pending), append(f.members, &pending.outgoing), f.size+pending.size
}

// dispatch sends what is due until the Publisher is closed and every message has its result.
func (p *Publisher) dispatch() {
	var stream *publishStream
	for {
		next, pause, over := p.take()
		switch {
		case over:
			stream.close()
			return
		case pause > 0:
			sleep(p.ctx, pause)
		case next == nil:
			<-p.work
		case p.ctx.Err() != nil:
			p.abandon(next)
		case next.atomic:
			p.running.Go(func() { p.sendAtomic(next) })
		default:
			stream = p.sendOn(stream, next)
		}
	}
}

func (p *Publisher) readyDue() bool { return p.flightDue(p.ready.len(), p.readyBytes) }
func (p *Publisher) keysDue() bool  { return p.flightDue(p.keys.readyMessages, p.keys.readyBytes) }
func (p *Publisher) due() bool      { return p.readyDue() || p.keysDue() }

func (p *Publisher) flightDue(messages, bytes int) bool {
	full := messages >= publish.MaxBatchMessages || bytes >= flightBytes
	return messages > 0 && (p.inFlight < maxPartFlights || full && p.inFlight < maxFlights)
}

// take returns the next request if one is due, or else how long sending is paused, or that nothing more will come.
func (p *Publisher) take() (next *flight, pause time.Duration, over bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.due() {
		return nil, 0, p.closing && p.pending == 0
	}
	now := time.Now()
	if pause = p.pausedUntil.Sub(now); pause > 0 && p.ctx.Err() == nil {
		return nil, pause, false
	}
	room := min(p.ready.len()+p.keys.readyMessages, publish.MaxBatchMessages)
	next = &flight{at: now, pendings: make([]*Pending, 0, room), members: make(batch, 0, room)}
	// The two kinds take turns, so that neither starves the other.
	p.keysTurn = p.keysDue() && (!p.keysTurn || !p.readyDue())
	if p.inFlight++; p.keysTurn {
		p.keys.fill(next)
		return next, 0, false
	}
	for p.ready.len() > 0 && !next.full() {
		next.add(p.ready.pop())
	}
	p.readyBytes -= next.size
	return next, 0, false
}

func (p *Publisher) sendAtomic(f *flight) {
	ctx, cancel := context.WithTimeout(p.ctx, p.client.timeout)
	defer cancel()
	p.client.attemptAtomic(ctx, p.topic, f.members)
	p.land(f)
}

func (p *Publisher) abandon(f *flight) {
	for _, member := range f.members {
		member.refuse(publish.CodeShuttingDown.Failure("the publisher was closed before the message was confirmed"))
	}
	p.land(f)
}

// land finishes or queues again each message of a request whose ending has been noted.
func (p *Publisher) land(f *flight) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inFlight--
	var wait time.Duration
	for _, pending := range f.pendings {
		line := pending.line
		switch {
		case pending.finished.Load(), line != nil && line.waiting.first() != pending:
			// An earlier message of its key has failed, or goes again first.
		case pending.confirmed():
			p.finish(pending)
			if line != nil {
				p.advance(line)
			}
		case p.retryable(pending, f, &wait):
			p.makeReady(pending)
		case line != nil:
			p.failLine(line)
		default:
			p.finish(pending)
		}
	}
	if until := time.Now().Add(wait); wait > 0 && until.After(p.pausedUntil) {
		p.pausedUntil = until
	}
	p.room.fire()
	p.work.ring()
}

// retryable reports whether a message that was not confirmed goes again, and lengthens wait to suit it.
func (p *Publisher) retryable(pending *Pending, f *flight, wait *time.Duration) bool {
	var plan retryPlan
	passing, retry := plan.consider(pending.failure()), p.client.retry
	switch {
	case p.ctx.Err() != nil || p.client.closed():
		return false
	case f.atomic && !passing:
		// The fault may be a neighbour's, so the message gets a verdict of its own.
		return true
	case !passing || retry.exhausted(int(pending.attempts)):
		return false
	}
	own := max(retry.backoff(int(pending.attempts)), plan.after)
	if p.client.timeout-time.Since(pending.firstAttempt)-shortestAttempt < own {
		return false
	}
	*wait = max(*wait, own)
	return true
}
