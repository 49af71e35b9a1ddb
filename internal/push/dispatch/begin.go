package dispatch

import (
	"strconv"
	"time"

	"github.com/waybill/waybill/internal/ledger"
	"github.com/waybill/waybill/internal/push/adapters"
	"github.com/waybill/waybill/internal/push/book"
	"github.com/waybill/waybill/internal/push/policy"
	"github.com/waybill/waybill/internal/push/provider"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/internal/topic"
)

const (
	// retryShare is one in how many attempts goes to a retry while first attempts wait, so that none starves.
	retryShare = 16
	// maxPassedOver bounds the deliveries that one request may find not worth sending.
	maxPassedOver = 64
	// unreadablePause is how long a delivery stands back when its message cannot be read.
	unreadablePause = 5 * time.Second
)

// claim is one request for an attempt, and what a round granted it.
type claim struct {
	nonce    uint64
	lane     string
	provider *adapters.Provider

	// delivery is nil if there was nothing to send.
	delivery *book.Delivery
	// at is when the intent was written, or zero if it must not be acted on.
	at           time.Time
	entry        topic.Entry
	notification *stored.Notification
}

// begin records an intent for the delivery whose turn it is.
func (r *round) begin(c *claim) {
	if own := r.book.Unreported(c.nonce); own != nil {
		// An earlier proposal was stored without an answer. It is good only if it was the last one made.
		if c.delivery == nil || c.delivery.Key != own.Key || c.delivery.Due != own.Due {
			c.at = time.Time{}
		}
		c.delivery = own
		return
	}
	c.delivery = nil
	if r.Ledger.Head().Paused || !r.notifications && c.provider.Name != r.definition.GetPushProvider() {
		return
	}
	for range maxPassedOver {
		d, found := r.next(c.lane)
		if !found {
			return
		}
		r.decide(&d)
		if d.State == book.Waiting && d.Due <= r.now && d.Provider() == c.lane && r.load(c, &d) {
			r.intend(c, d)
			return
		}
		r.store(d)
	}
}

// next returns a copy of the delivery that should have the provider next. First attempts go before retries.
func (r *round) next(provider string) (book.Delivery, bool) {
	first, retry := r.dueIn(book.Lane{Provider: provider}), r.dueIn(book.Lane{Provider: provider, Retries: true})
	if retry != nil && r.begun%retryShare == retryShare-1 {
		return *retry, true
	}
	if first != nil {
		return *first, true
	}
	if !r.notifications {
		if d, found := r.takeMessage(); found {
			return d, true
		}
	}
	if retry != nil {
		return *retry, true
	}
	return book.Delivery{}, false
}

func (r *round) dueIn(lane book.Lane) *book.Delivery {
	if d := r.book.First(lane); d != nil && d.Due <= r.now {
		return d
	}
	return nil
}

// take keeps the ledger's next ready message, if it can be read.
func (r *round) take(wanted int) (*ledger.Item, topic.Entry) {
	if r.Ledger.Ready() == 0 {
		r.Fill(wanted)
	}
	item := r.Ledger.Next()
	if item == nil || r.book.Full() && r.book.Get(book.Key{Sequence: item.Sequence}) == nil {
		return nil, topic.Entry{}
	}
	entry, err := r.Entry(item)
	if err != nil {
		return nil, topic.Entry{}
	}
	r.Ledger.Keep(*item)
	return item, entry
}

func (r *round) takeMessage() (book.Delivery, bool) {
	item, entry := r.take(len(r.requests))
	if item == nil {
		return book.Delivery{}, false
	}
	key := book.Key{Sequence: item.Sequence}
	if known := r.book.Get(key); known != nil {
		return r.revive(*known, item), true
	}
	return book.Delivery{Key: key, MessageID: string(entry.ID), ExpiresAt: item.ExpireAt}, true
}

// load reads what is to be sent. That comes before the intent, so that a failure costs no attempt.
func (r *round) load(c *claim, d *book.Delivery) bool {
	var err error
	item := r.Ledger.Item(d.Sequence)
	if c.entry, err = r.Entry(item); err == nil && r.notifications {
		c.notification, err = r.notification(item)
	}
	if err != nil {
		d.Due = r.now + int64(unreadablePause)
	}
	return err == nil
}

func (r *round) intend(c *claim, d book.Delivery) {
	capabilities := c.provider.Capabilities()
	leaseEnd := r.Now.Add(capabilities.Timeout + r.dispatcher.options.Providers.LeaseMargin)
	intent := &book.Event{Event: policy.Intent("", int(d.Contact), r.Now, leaseEnd), Nonce: c.nonce, Provider: c.provider.Name}
	intent.Deduplicates = capabilities.ReceiverDeduplicates
	if capabilities.Reconcilable {
		intent.ReconcileWindow = c.provider.Retry.ReconcileWindow
	}
	d.Add(intent)
	d.Unreported, d.Attempts = c.nonce, d.Attempts+1
	r.begun++
	c.delivery, c.at = r.update(d), r.Now
}

// request is what the claim's attempt sends.
func (s *source) request(c *claim) provider.Request {
	d := c.delivery
	request := provider.Request{AttemptID: AttemptID(d.Key, c.nonce), Key: s.key(d)}
	// An operator may resend what has expired.
	if c.at.UnixNano() < d.ExpiresAt {
		request.ExpiresAt = stored.Time(d.ExpiresAt)
	}
	message := c.entry.Stored().Message
	request.TraceParent, request.TraceState = message.TraceParent, message.TraceState
	if s.notifications {
		request.Content = contentOf(c.notification)
		request.Address = c.notification.GetRecipients()[d.Index].GetContacts()[d.Contact].GetAddress()
		return request
	}
	request.Message = &provider.Message{
		Topic: s.sub.Definition().GetTopic(), ID: message.ID, ContentType: message.ContentType, Attributes: message.Attributes, Data: message.Data,
	}
	return request
}

// key differs for an id that is used again after its topic forgot it, or a receiver would drop the new message.
func (s *source) key(d *book.Delivery) string {
	return provider.Key(strconv.FormatUint(s.sub.Definition().GetUid(), 36), strconv.FormatUint(d.Sequence, 36), d.MessageID, d.Recipient)
}
