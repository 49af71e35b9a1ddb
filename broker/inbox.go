package broker

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// The statuses that NATS puts on a reply without a body.
const (
	statusHeader       = "Status"
	statusEndOfBatch   = "204"
	statusNotFound     = "404"
	statusNoResponders = "503"
)

var errSilent = errors.New("the broker did not answer")

// inbox routes replies to the calls that wait for them. The client library's own Request cannot tell
// an error before sending from one after it, and takes only one reply.
type inbox struct {
	prefix string

	mu    sync.Mutex
	last  uint64
	calls map[string]*call
}

type call struct {
	subject string
	// many is for a call whose replies go on until one carries a status.
	many    bool
	replies []*nats.Msg
	done    chan struct{}
}

func newInbox() *inbox { return &inbox{prefix: nats.NewInbox() + ".", calls: map[string]*call{}} }

func (in *inbox) listen(nc *nats.Conn) error {
	subscription, err := nc.Subscribe(in.prefix+"*", in.route)
	if err != nil {
		return err
	}
	// What can be pending is bounded by what this instance has asked for.
	return subscription.SetPendingLimits(-1, -1)
}

func (in *inbox) route(reply *nats.Msg) {
	in.mu.Lock()
	defer in.mu.Unlock()
	waiting := in.calls[reply.Subject]
	if waiting == nil {
		return
	}
	waiting.replies = append(waiting.replies, reply)
	if !waiting.many || reply.Header.Get(statusHeader) != "" {
		delete(in.calls, reply.Subject)
		close(waiting.done)
	}
}

func (in *inbox) begin(many bool) *call {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.last++
	begun := &call{subject: in.prefix + strconv.FormatUint(in.last, 36), many: many, done: make(chan struct{})}
	in.calls[begun.subject] = begun
	return begun
}

// end stops waiting, and returns the replies that came.
func (in *inbox) end(c *call) []*nats.Msg {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.calls, c.subject)
	return c.replies
}

// await returns the replies that came in time, or errSilent if none did.
func (in *inbox) await(ctx context.Context, up *link, c *call, timeout time.Duration) ([]*nats.Msg, error) {
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case <-c.done:
	case <-timer.C:
	case <-up.ended:
	case <-ctx.Done():
	}
	if replies := in.end(c); len(replies) > 0 {
		return replies, nil
	}
	return nil, errSilent
}
