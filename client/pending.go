package client

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/waybill/waybill/publish"
)

// Pending is a message that a Publisher has taken.
type Pending struct {
	outgoing
	publisher *Publisher
	line      *keyLine
	number    uint64
	// firstAttempt and earlierDoubt can be read under the lock while a flight has the rest.
	firstAttempt time.Time
	earlierDoubt *time.Time
	attempts     int32
	finished     atomic.Bool
	done         broadcast
}

var alreadyDone = func() chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}()

// ID is the message's id.
func (m *Pending) ID() string { return m.id }

// Done is closed once the message has its result.
func (m *Pending) Done() <-chan struct{} {
	m.publisher.mu.Lock()
	defer m.publisher.mu.Unlock()
	if m.finished.Load() {
		return alreadyDone
	}
	return m.done.next()
}

// Wait returns the message's result and error, as Client.Publish does. If ctx ends first, it returns AMBIGUOUS:
// publishing goes on, and Wait can be called again.
func (m *Pending) Wait(ctx context.Context) (publish.Result, error) {
	if !m.finished.Load() {
		select {
		case <-m.Done():
		case <-ctx.Done():
			if !m.finished.Load() {
				return m.stillUnderWay(ctx.Err())
			}
		}
	}
	return m.result, m.err()
}

func (m *Pending) stillUnderWay(cause error) (publish.Result, error) {
	m.publisher.mu.Lock()
	since := publish.Earliest(m.firstAttempt, time.Now())
	m.publisher.mu.Unlock()
	if m.earlierDoubt != nil {
		since = publish.Earliest(since, *m.earlierDoubt)
	}
	failure := publish.CodeDeadlineExceeded.Failure("the publish is still under way: " + cause.Error())
	result := localResult(m.id, publish.Failed(publish.MayHaveBeenTransmitted, failure), since)
	return result, &PublishError{Result: result, cause: cause}
}
