package dispatch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/ledger"
	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/push/book"
	"github.com/waybill/waybill/internal/push/provider"
	"github.com/waybill/waybill/internal/service"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/publish"
)

// The limits of a notification, besides book.MaxRecipients and publish.MaxDataBytes.
const (
	MaxContactPoints = 10
	MaxAddressBytes  = 4096

	notificationVersion = 1
	notificationType    = "application/x-waybill-notification"
)

// Notification is content for some recipients.
type Notification struct {
	ID                      string
	Content                 provider.Content
	Recipients              []Recipient
	ExpireAt                time.Time
	TraceParent, TraceState string
}

// Recipient has contact points in fallback order. Its ID defaults to its place in the list, from 1.
type Recipient struct {
	ID       string
	Contacts []ContactPoint
}

// ContactPoint is an address at a provider.
type ContactPoint struct {
	Provider, Address string
	RegisteredAt      time.Time
}

// Notify publishes a notification to their topic, which gives its id every promise of a message's. The
// batch says what is known of the caller and of earlier attempts.
func (d *Dispatcher) Notify(ctx context.Context, n *Notification, batch service.Batch) publish.Result {
	message := publish.Message{ID: n.ID, ContentType: notificationType, TraceParent: n.TraceParent, TraceState: n.TraceState}
	if !batch.Refusal.Valid() {
		message.Data, batch.Refusal = d.accept(ctx, n)
	}
	batch.Topic, batch.Notifications, batch.Messages = catalog.Notifications, true, []publish.Message{message}
	return d.service.Publish(ctx, batch).Results()[0]
}

func (d *Dispatcher) accept(ctx context.Context, n *Notification) ([]byte, publish.Failure) {
	if err := d.check(n); err != nil {
		return nil, publish.CodeInvalidArgument.Failure(err.Error())
	}
	data := n.encode()
	if len(data) > publish.MaxDataBytes {
		return nil, publish.CodeInvalidArgument.Failure(fmt.Sprintf("the notification has %d bytes; the limit is %d", len(data), publish.MaxDataBytes))
	}
	if err := d.prepareNotifications(ctx); err != nil {
		return nil, publish.CodeBrokerUnavailable.Failure("the topic of notifications could not be created: " + err.Error())
	}
	return data, publish.Failure{}
}

func (d *Dispatcher) prepareNotifications(ctx context.Context) error {
	ctx, cancel := service.AheadOfDeadline(ctx)
	defer cancel()
	const name = catalog.Notifications
	if _, err := d.service.Subscription(ctx, name); !problem.SubscriptionNotFound.Is(err) {
		return err
	}
	if err := d.service.CreateTopic(ctx, name, catalog.TopicSettings{}); err != nil && !problem.AlreadyExists.Is(err) {
		return err
	}
	if err := d.service.CreateSubscription(ctx, name, name, "", catalog.SubscriptionSettings{}); !problem.AlreadyExists.Is(err) {
		return err
	}
	return nil
}

// check never quotes an address.
func (d *Dispatcher) check(n *Notification) error {
	if len(n.Recipients) == 0 || len(n.Recipients) > book.MaxRecipients {
		return fmt.Errorf("recipients has %d entries, and must have 1 to %d", len(n.Recipients), book.MaxRecipients)
	}
	places, carries := map[string]int{}, map[string]bool{}
	for i, recipient := range n.Recipients {
		id := n.recipientID(i)
		if err := publish.ValidateID(id); err != nil {
			return fmt.Errorf("recipients[%d].%w", i, err)
		}
		if earlier, taken := places[id]; taken {
			return fmt.Errorf("recipients[%d] and recipients[%d] have the same id", earlier, i)
		}
		places[id] = i
		if count := len(recipient.Contacts); count == 0 || count > MaxContactPoints {
			return fmt.Errorf("recipients[%d].contact_points has %d entries, and must have 1 to %d", i, count, MaxContactPoints)
		}
		for j, point := range recipient.Contacts {
			if err := d.checkContact(point, n.Content, carries); err != nil {
				return fmt.Errorf("recipients[%d].contact_points[%d]: %w", i, j, err)
			}
		}
	}
	return publish.ValidateTime("expire_at", n.ExpireAt)
}

// checkContact notes in carries the providers that have been found to take the content.
func (d *Dispatcher) checkContact(point ContactPoint, content provider.Content, carries map[string]bool) error {
	target, found := d.options.Providers.Lookup(point.Provider)
	if !found {
		return d.options.Providers.Unknown(point.Provider)
	}
	if len(point.Address) > MaxAddressBytes {
		return fmt.Errorf("the address has %d bytes; the limit is %d", len(point.Address), MaxAddressBytes)
	}
	err := target.CheckContact(point.Address)
	if err == nil && !carries[target.Name] {
		err, carries[target.Name] = target.CheckContent(content), true
	}
	if err != nil {
		return fmt.Errorf("provider %q: %w", target.Name, err)
	}
	return publish.ValidateTime("registered_at", point.RegisteredAt)
}

func (n *Notification) recipientID(place int) string {
	if id := n.Recipients[place].ID; id != "" {
		return id
	}
	return strconv.Itoa(place + 1)
}

// encode keeps the expiry out of the message's own, so that each recipient gets an end of its own.
func (n *Notification) encode() []byte {
	out := &stored.Notification{Version: notificationVersion, Title: n.Content.Title, Body: n.Content.Body, Html: n.Content.HTML, ExpireAt: stored.Nanos(n.ExpireAt)}
	for _, key := range slices.Sorted(maps.Keys(n.Content.Data)) {
		out.Data = append(out.Data, &stored.NotificationDatum{Key: key, Value: n.Content.Data[key]})
	}
	for i, recipient := range n.Recipients {
		encoded := &stored.NotificationRecipient{Id: n.recipientID(i)}
		for _, point := range recipient.Contacts {
			encoded.Contacts = append(encoded.Contacts, &stored.NotificationContact{
				Provider: point.Provider, Address: point.Address, RegisteredAt: stored.Nanos(point.RegisteredAt),
			})
		}
		out.Recipients = append(out.Recipients, encoded)
	}
	return stored.Encode(out)
}

var errUnreadable = errors.New("it is not a notification that this version of Waybill can read")

func decodeNotification(data []byte) (*stored.Notification, error) {
	n := &stored.Notification{}
	if proto.Unmarshal(data, n) != nil || n.GetVersion() != notificationVersion || len(n.GetRecipients()) == 0 || len(n.GetRecipients()) > book.MaxRecipients {
		return nil, errUnreadable
	}
	return n, nil
}

func contentOf(n *stored.Notification) provider.Content {
	content := provider.Content{Title: n.GetTitle(), Body: n.GetBody(), HTML: n.GetHtml()}
	if len(n.GetData()) > 0 {
		content.Data = make(map[string]string, len(n.GetData()))
	}
	for _, datum := range n.GetData() {
		content.Data[datum.GetKey()] = datum.GetValue()
	}
	return content
}

// deliveriesOf returns a notification's deliveries before anything has been decided about them.
func deliveriesOf(n *stored.Notification, id string, sequence uint64) []book.Delivery {
	deliveries := make([]book.Delivery, len(n.GetRecipients()))
	for i, recipient := range n.GetRecipients() {
		d := &deliveries[i]
		d.Key, d.MessageID, d.Recipient, d.ExpiresAt = book.Key{Sequence: sequence, Index: uint32(i)}, id, recipient.GetId(), n.GetExpireAt()
		for _, point := range recipient.GetContacts() {
			d.Contacts = append(d.Contacts, book.Contact{
				Provider: point.GetProvider(), Hash: book.HashContact(point.GetProvider(), point.GetAddress()), RegisteredAt: point.GetRegisteredAt(),
			})
		}
	}
	return deliveries
}

func (r *round) notification(item *ledger.Item) (*stored.Notification, error) {
	if n, cached := r.decoded.Get(item.Sequence); cached {
		return n, nil
	}
	entry, err := r.Entry(item)
	if err != nil {
		return nil, err
	}
	n, err := decodeNotification(entry.Data)
	if err == nil {
		r.decoded.Add(item.Sequence, n)
	}
	return n, err
}

// admitNotifications sorts new notifications' recipients into their providers' lanes at once, so that a
// slow provider's backlog holds up no other's.
func (r *round) admitNotifications() {
	const readAhead = 256
	for budget := maxPerRound; budget > 0 && !r.Ledger.Head().Paused; budget-- {
		item, entry := r.take(readAhead)
		if item == nil {
			return
		}
		n, err := r.notification(item)
		if err != nil {
			r.Ledger.Fail(*item, ledger.ByReceiver, err.Error())
			continue
		}
		deliveries := deliveriesOf(n, string(entry.ID), item.Sequence)
		for i, known := range r.book.Of(item.Sequence) {
			deliveries[i] = r.revive(*known, item)
		}
		// The message is placed only when all are in the book, or it would end with its first recipient.
		var last *book.Delivery
		for _, d := range deliveries {
			r.decide(&d)
			d.Queued, d.UpdatedAt = false, r.now
			last = r.book.Put(d)
		}
		r.place(r.Ledger.Item(item.Sequence), last)
		budget -= len(deliveries) - 1
	}
}
