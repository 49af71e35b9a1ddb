package subscription

import (
	"context"
	"math"
	"time"

	"github.com/waybill/waybill/internal/ledger"
	"github.com/waybill/waybill/internal/receipt"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/internal/topic"
	"github.com/waybill/waybill/settlement"
)

const (
	// MaxResponseBytes leaves room for a last, largest message within the 4 MiB that default stubs accept.
	MaxResponseBytes = 2 << 20
	giveBackTimeout  = 10 * time.Second
	// checkTimeout bounds the last look at the broker, after the wait is over.
	checkTimeout = 10 * time.Second
)

// Delivery is one lease of one message.
type Delivery struct {
	topic.Stored
	Receipt    string
	Count      uint32
	Lease      time.Duration
	LeaseUntil time.Time

	claim receipt.Claim
}

// Size is a little more than the delivery takes when encoded.
func (d *Delivery) Size() int { return d.Message.Size() + len(d.Producer) + len(d.Receipt) }

// Want is what a receiver asks for.
type Want struct {
	Messages int
	// DataBytes may be overdrawn by the last message. Zero means no limit.
	DataBytes int64
	// EncodedBytes bounds the deliveries as they are sent, apart from the first.
	EncodedBytes int
	// Until is when to stop waiting for a first message. If it has passed, what is there now is returned.
	Until time.Time
}

// Receive leases messages. It returns none, and no error, if the wait ends first.
func (s *Subscription) Receive(ctx context.Context, want Want) ([]Delivery, error) {
	credit := ledger.Credit{Messages: want.Messages, DataBytes: want.DataBytes, EncodedBytes: want.EncodedBytes}
	if credit.DataBytes == 0 {
		credit.DataBytes = math.MaxInt64
	}
	waiting, err := s.receivers.add(credit)
	if err != nil {
		return nil, err
	}
	s.replica.Wake()
	if wait := time.Until(want.Until); wait > 0 {
		err = s.options.Log.Conn().Err()
		if err == nil {
			err = waiting.await(ctx, wait)
		}
	}
	if err == nil {
		err = s.checkNothingIsThere(ctx, waiting)
	}
	s.receivers.end(waiting, grant{}, err)
	if waiting.err != nil {
		return nil, waiting.err
	}
	return s.deliver(ctx, waiting.granted)
}

func (r *receiver) await(ctx context.Context, wait time.Duration) error {
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-r.done:
	case <-timer.C:
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

func (r *receiver) ended() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// checkNothingIsThere makes an empty answer true: it returns once the receiver has been served, or a round
// has seen everything that was stored before the call. If the broker cannot say, that is an error.
func (s *Subscription) checkNothingIsThere(ctx context.Context, waiting *receiver) error {
	if waiting.ended() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	// What this instance knows is usually enough, and asking the broker costs two round trips.
	err := s.Flush(ctx)
	for first := true; err == nil && !waiting.ended() && (first || s.receivers.unread.Load()); first = false {
		// The answer cannot wait for the next search behind held-up keys.
		err = s.operate(ctx, func(m *machine) { m.servedAt = time.Time{} })
	}
	return err
}

// deliver reads the granted messages and signs their receipts.
func (s *Subscription) deliver(ctx context.Context, granted grant) ([]Delivery, error) {
	if len(granted.items) == 0 {
		return nil, nil
	}
	deliveries, signer, load := make([]Delivery, len(granted.items)), s.options.Signer(), loader{options: &s.options}
	for i, item := range granted.items {
		entry, err := load.entry(ctx, item)
		if err != nil {
			s.giveBack(granted.claims)
			return nil, err
		}
		deliveries[i] = Delivery{
			Stored: entry.Stored(), Receipt: signer.Sign(granted.claims[i]), claim: granted.claims[i],
			Count: item.Deliveries, Lease: granted.lease, LeaseUntil: stored.Time(item.Due),
		}
	}
	if err := ctx.Err(); err != nil {
		s.giveBack(granted.claims)
		return nil, err
	}
	return deliveries, nil
}

// GiveBack undoes deliveries that never reached their receiver, so that they do not count.
func (s *Subscription) GiveBack(deliveries []Delivery) {
	claims := make([]receipt.Claim, len(deliveries))
	for i := range deliveries {
		claims[i] = deliveries[i].claim
	}
	s.giveBack(claims)
}

// giveBack does not wait. If it fails, the leases run out by themselves.
func (s *Subscription) giveBack(claims []receipt.Claim) {
	if len(claims) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), giveBackTimeout)
	ticket := s.replica.Enqueue(ctx, func(m *machine) { m.undo(claims) }, len(claims)*settlementBytes, false)
	go func() {
		defer cancel()
		ticket.Wait()
	}()
}

func (m *machine) undo(handOuts []receipt.Claim) {
	for _, claim := range handOuts {
		m.ledger.Settle(claim, &settlement.Request{Action: settlement.Release, Unprocessed: true})
	}
}
