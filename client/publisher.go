package client

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/waybill/waybill/publish"
)

// PublisherConfig bounds a Publisher's memory. Publish blocks while either limit is reached. Lower limits give up speed.
type PublisherConfig struct {
	// MaxPendingMessages is how many messages may be without a result. Default: 10,000.
	MaxPendingMessages int
	// MaxPendingBytes is their size in all, which the last of them may exceed. Default: 64 MiB.
	MaxPendingBytes int
}

// Publisher publishes to one topic in batches, without waiting for earlier ones. A lone message goes at once. It
// reconnects and retries by itself, each message for the client's timeout from its first attempt.
//
// Messages with one ordering key are stored in the order of the Publish calls. Once one has failed, the later ones fail
// with KEY_HELD until ResumeKey. A Publisher is safe for concurrent use, and must be closed.
type Publisher struct {
	client *Client
	topic  string
	config PublisherConfig
	// ctx ends when Close stops waiting.
	ctx     context.Context
	abort   context.CancelFunc
	work    doorbell
	running sync.WaitGroup

	mu           sync.Mutex
	closing      bool
	admitted     uint64
	pending      int
	pendingBytes int
	room         broadcast
	flushes      []*flush
	tally        BatchError
	// ready is messages that can go in any request: those without a key, and retries.
	ready      queue[*Pending]
	readyBytes int
	keys       orderingKeys
	keysTurn   bool
	inFlight   int
	// pausedUntil holds all sending back after a failure, since its causes are the server's and not one message's.
	pausedUntil time.Time
}

// NewPublisher returns a Publisher for a topic.
func (c *Client) NewPublisher(topic string, config PublisherConfig) *Publisher {
	config.MaxPendingMessages = positiveOr(config.MaxPendingMessages, 10_000)
	config.MaxPendingBytes = positiveOr(config.MaxPendingBytes, 64<<20)
	p := &Publisher{client: c, topic: topic, config: config, work: newDoorbell(), keys: orderingKeys{lines: map[string]*keyLine{}}}
	p.ctx, p.abort = context.WithCancel(context.Background())
	p.running.Go(p.dispatch)
	return p
}

// Publish queues a message, under a new id if it has none. It blocks only while the Publisher is full; if ctx ends
// first, the message is REJECTED. Ending ctx later does not stop the publish. Leave the message's data and attributes
// unchanged until it has a result.
func (p *Publisher) Publish(ctx context.Context, message Message, options ...PublishOption) *Pending {
	pending := &Pending{publisher: p}
	if pending.prepare(ctx, p.topic, &message, options); !pending.since.IsZero() {
		pending.earlierDoubt = new(pending.since)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if pending.wire != nil {
		if failure := p.awaitAdmission(ctx, message.OrderingKey); failure.Valid() {
			pending.refuse(failure)
		}
	}
	p.admitted++
	p.pending, p.pendingBytes, pending.number = p.pending+1, p.pendingBytes+pending.size, p.admitted
	switch {
	case pending.result.Valid():
		p.keys.hold(message.OrderingKey, pending)
		p.finish(pending)
	case message.OrderingKey == "":
		p.makeReady(pending)
	default:
		p.keys.add(message.OrderingKey, pending)
	}
	if p.due() {
		p.work.ring()
	}
	return pending
}

// awaitAdmission returns once a message can be queued, or with the reason why it cannot. It unlocks while it waits.
func (p *Publisher) awaitAdmission(ctx context.Context, key string) publish.Failure {
	for {
		switch held := p.keys.refusal(key); {
		case p.closing:
			return publish.CodeShuttingDown.Failure("the publisher is closed")
		case held.Valid():
			return held
		case ctx.Err() != nil:
			return publish.CodeDeadlineExceeded.Failure("the message was not queued: " + ctx.Err().Error())
		case p.pending < p.config.MaxPendingMessages && p.pendingBytes < p.config.MaxPendingBytes:
			return publish.Failure{}
		}
		room := p.room.next()
		p.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
		}
		p.mu.Lock()
	}
}

func (p *Publisher) makeReady(pending *Pending) {
	p.ready.push(pending)
	p.readyBytes += pending.size
}

// finish makes a message's result final.
func (p *Publisher) finish(pending *Pending) {
	p.pending, p.pendingBytes = p.pending-1, p.pendingBytes-pending.size
	p.tally.count(pending.err())
	pending.wire, pending.line = nil, nil
	pending.finished.Store(true)
	pending.done.fire()
	for _, flush := range p.flushes {
		if pending.number > flush.upTo {
			continue
		}
		if flush.open--; flush.open == 0 {
			close(flush.done)
		}
	}
}

// flush waits for the messages up to a number.
type flush struct {
	upTo uint64
	open int
	done chan struct{}
}

// Flush waits until every message published before it has a result. It returns a *BatchError if any message that has
// finished since the previous Flush was not confirmed, so goroutines that share a Publisher should use Pending.Wait.
// If ctx ends first, the error matches ErrAmbiguous and publishing goes on.
func (p *Publisher) Flush(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pending > 0 {
		own := &flush{upTo: p.admitted, open: p.pending, done: make(chan struct{})}
		p.flushes = append(p.flushes, own)
		p.mu.Unlock()
		select {
		case <-own.done:
		case <-ctx.Done():
		}
		p.mu.Lock()
		p.flushes = slices.DeleteFunc(p.flushes, func(other *flush) bool { return other == own })
		if own.open > 0 {
			return fmt.Errorf("%w: %d messages have no result yet: %w", ErrAmbiguous, own.open, ctx.Err())
		}
	}
	tally := p.tally
	p.tally = BatchError{}
	return tally.orNil()
}

// Close refuses new messages and flushes. If ctx ends first, what was sent becomes AMBIGUOUS and the rest REJECTED.
// Every message has its result when Close returns. The error is that of Flush.
func (p *Publisher) Close(ctx context.Context) error {
	p.mu.Lock()
	p.closing = true
	p.room.fire()
	p.work.ring()
	p.mu.Unlock()
	defer p.abort()
	defer context.AfterFunc(ctx, p.abort)()
	p.running.Wait()
	return p.Flush(ctx)
}
