package subscription

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/waybill/waybill/internal/ledger"
	"github.com/waybill/waybill/internal/problem"
)

// MaxReceivers bounds the calls that wait on one subscription, at one instance.
const MaxReceivers = 10_000

// receiver is one call that waits for messages.
type receiver struct {
	credit ledger.Credit
	// done is closed once granted or err is set.
	done    chan struct{}
	granted grant
	err     error
}

// receivers holds the waiting calls in order of arrival. Whoever takes one off the list decides its fate.
type receivers struct {
	// unread says that the last round left part of the topic to be read by the next.
	unread atomic.Bool

	mu     sync.Mutex
	list   []*receiver
	demand int
	// stopped is why no more are accepted.
	stopped error
}

func (r *receivers) add(credit ledger.Credit) (*receiver, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped != nil {
		return nil, r.stopped
	}
	if len(r.list) >= MaxReceivers {
		return nil, problem.LimitReached.Errorf("%d receivers are waiting on this subscription already", MaxReceivers)
	}
	added := &receiver{credit: credit, done: make(chan struct{})}
	r.list, r.demand = append(r.list, added), r.demand+credit.Messages
	return added, nil
}

// wanted is how many messages one round should have ready.
func (r *receivers) wanted() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return min(r.demand, maxDemand)
}

func (r *receivers) first(count int) []*receiver {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.list[:min(count, len(r.list))])
}

// end takes a receiver off the list with what it gets, and reports whether it was still waiting.
func (r *receivers) end(waiting *receiver, granted grant, err error) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch place := slices.Index(r.list, waiting); place {
	case -1:
		return false
	case 0:
		r.list[0], r.list = nil, r.list[1:]
	default:
		r.list = slices.Delete(r.list, place, place+1)
	}
	r.demand -= waiting.credit.Messages
	waiting.granted, waiting.err = granted, err
	close(waiting.done)
	return true
}

func (r *receivers) fail(err error) {
	for _, waiting := range r.first(MaxReceivers) {
		r.end(waiting, grant{}, err)
	}
}

// StopReceiving ends every waiting and later Receive with err. Settling goes on.
func (s *Subscription) StopReceiving(err error) {
	s.receivers.mu.Lock()
	s.receivers.stopped = err
	s.receivers.mu.Unlock()
	s.receivers.fail(err)
}
