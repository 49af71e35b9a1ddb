package dispatch

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/push/book"
	"github.com/waybill/waybill/internal/replica"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/internal/subscription"
	"github.com/waybill/waybill/publish"
)

const (
	// RememberedMessages is how many finished deliveries a push subscription keeps the history of.
	RememberedMessages = 20_000
	// RememberedRecipients is the same for notifications.
	RememberedRecipients = 200_000

	// maxOffered bounds how many due deliveries of a lane are counted after each round.
	maxOffered = 512
	// decodedNotifications saves decoding a notification again for each of its recipients.
	decodedNotifications = 32
)

// source is the rider of one subscription.
type source struct {
	dispatcher    *Dispatcher
	sub           *subscription.Subscription
	name          string
	notifications bool
	// pumps has one for each provider, or for a topic's messages one under the empty name.
	pumps map[string]*pump
	// beginning also ends when the subscription is deleted.
	beginning phase

	mu      sync.Mutex
	summary Summary
	// changed is closed by the next change. It is nil while nobody waits for one.
	changed chan struct{}

	// The rest belongs to the replica's goroutine.
	book     *book.Book
	requests []func(*round)
	decoded  *simplelru.LRU[uint64, *stored.Notification]
	// begun counts attempts, to give retries their share.
	begun uint64
	due   time.Time
	// runningSince is when the subscription was loaded, or last seen paused.
	runningSince int64
}

// Summary counts what a subscription that pushes remembers.
type Summary struct {
	Subscription    string
	Deliveries      book.Tally
	InvalidContacts int
	Disabled        bool

	revision uint64
}

func newSource(d *Dispatcher, sub *subscription.Subscription) *source {
	name := sub.Definition().GetName()
	s := &source{dispatcher: d, sub: sub, name: name, notifications: name == catalog.Notifications, beginning: newPhase(d.beginning)}
	s.summary.Subscription, s.pumps = name, map[string]*pump{}
	if !s.notifications {
		s.pumps[""] = newPump(s, "")
		return s
	}
	for _, provider := range d.Providers() {
		s.pumps[provider.Name] = newPump(s, provider.Name)
	}
	return s
}

// submit runs a request in a round, perhaps in several, and waits until that is stored.
func (s *source) submit(ctx context.Context, fresh bool, request func(*round)) replica.Outcome {
	return s.sub.Ride(ctx, func() { s.requests = append(s.requests, request) }, fresh)
}

// do is submit against the current state, for a request that can be refused.
func (s *source) do(ctx context.Context, request func(*round) error) error {
	var refusal error
	if err := s.submit(ctx, true, func(r *round) { refusal = request(r) }).Err(); err != nil {
		return err
	}
	return refusal
}

func (s *source) Restart() {
	limit := s.dispatcher.options.Limits.MaxUnfinished
	if s.notifications {
		s.book = book.New(book.Options{MaxFinished: RememberedRecipients, MaxUnfinished: limit})
	} else {
		s.book = book.New(book.Options{MaxFinished: RememberedMessages, MaxUnfinished: limit, KeepsFailed: true})
	}
	// The size is positive, which is all that NewLRU checks.
	s.decoded, _ = simplelru.NewLRU[uint64, *stored.Notification](decodedNotifications, nil)
}

func (s *source) Apply(record []byte) error { return s.book.Apply(record) }

func (s *source) Step(view *subscription.Round) {
	r := &round{source: s, Round: view, now: view.Now.UnixNano(), definition: s.sub.Definition()}
	if s.runningSince == 0 || r.Ledger.Head().Paused {
		s.runningSince = r.now
	}
	r.followLedger()
	if s.notifications {
		r.admitNotifications()
	}
	// Requests go before timers, so that an outcome that arrives late beats its lease.
	for _, request := range s.requests {
		request(r)
	}
	clear(s.requests)
	s.requests = s.requests[:0]
	r.runTimers()
	s.book.Trim()
}

func (s *source) AppendChange(record []byte) []byte { return s.book.AppendChange(record) }

func (s *source) AppendSnapshot(record []byte) []byte { return s.book.AppendSnapshot(record) }

func (s *source) Abort() { s.book.Rollback() }

func (s *source) Commit(view *subscription.Round) {
	s.book.Commit()
	_, timer := s.book.NextTimer()
	s.due = stored.Time(timer)
	s.offerWork(view)

	s.mu.Lock()
	defer s.mu.Unlock()
	head := s.book.Head()
	if head.Revision != s.summary.revision && s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
	s.summary = Summary{s.name, s.book.Tally(), s.book.CountInvalid(), head.DisabledAt != 0, head.Revision}
}

// offerWork tells each pump how many attempts it could begin, and notes when there will be more.
func (s *source) offerWork(view *subscription.Round) {
	paused, supply := view.Ledger.Head().Paused, view.Supply()
	if s.book.Full() {
		// A redriven message is in the book already, and takes no more room.
		if next := view.Ledger.Next(); next == nil || s.book.Get(book.Key{Sequence: next.Sequence}) == nil {
			supply = 0
		}
	}
	if s.notifications && supply > 0 && !paused {
		s.due, supply = view.Now, 0
	}
	for provider, p := range s.pumps {
		if paused {
			p.offer(0)
			continue
		}
		offered := supply
		for _, retries := range []bool{false, true} {
			count, next := s.book.CountDue(book.Lane{Provider: provider, Retries: retries}, view.Now.UnixNano(), maxOffered)
			// While some are due, the pump's own requests bring further rounds.
			if offered += count; count == 0 {
				s.due = publish.Earliest(s.due, stored.Time(next))
			}
		}
		p.offer(offered)
	}
}

func (s *source) Due() time.Time { return s.due }

func (s *source) Describe(state *subscription.State) {
	tally := s.book.Tally()
	state.InFlight, state.Parked = uint64(tally[book.Sending]), uint64(tally[book.Parked])
	state.DisabledAt = stored.Time(s.book.Head().DisabledAt)
}

func (s *source) Close() {
	s.beginning.end()
	s.dispatcher.forget(s)
}

// changeAfter returns a channel that is closed once the book's revision is another than the given one.
func (s *source) changeAfter(revision uint64) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.summary.revision != revision {
		already := make(chan struct{})
		close(already)
		return already
	}
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

// Summaries counts what each subscription that pushes remembers, as far as this instance has read.
func (d *Dispatcher) Summaries() []Summary {
	var summaries []Summary
	for _, s := range d.allSources() {
		s.mu.Lock()
		summaries = append(summaries, s.summary)
		s.mu.Unlock()
	}
	return summaries
}
