package catalog

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/stored"
)

// maxDeletions bounds the names of deleted topics that are remembered one by one.
const maxDeletions = 10_000

// View is the catalog at one moment. Neither it nor its definitions change once it is published.
type View struct {
	ReceiptKey    []byte
	Topics        map[string]*stored.Topic
	Subscriptions map[string]*stored.Subscription

	deletedAt    map[string]int64
	leastHorizon int64
	doomedLogs   map[string]bool
}

// TopicLog names a topic's log. A topic that is created again gets another.
func TopicLog(uid uint64) string { return fmt.Sprintf("TOPIC_%016x", uid) }

// IndexLog names the log of a topic's saved index.
func IndexLog(uid uint64) string { return fmt.Sprintf("IDS_%016x", uid) }

// SubscriptionLog names a subscription's log.
func SubscriptionLog(uid uint64) string { return fmt.Sprintf("SUB_%016x", uid) }

// ShelfLog names the log of a subscription's copies.
func ShelfLog(uid uint64) string { return fmt.Sprintf("SHELF_%016x", uid) }

func newView() *View {
	return &View{Topics: map[string]*stored.Topic{}, Subscriptions: map[string]*stored.Subscription{}, deletedAt: map[string]int64{}, doomedLogs: map[string]bool{}}
}

func (v *View) clone() *View {
	return &View{v.ReceiptKey, maps.Clone(v.Topics), maps.Clone(v.Subscriptions), maps.Clone(v.deletedAt), v.leastHorizon, maps.Clone(v.doomedLogs)}
}

// NoTopic is the error for a name that no topic has.
func NoTopic(name string) error {
	return cmp.Or(ValidateName("topic", name),
		problem.TopicNotFound.Errorf("topic %q does not exist; create it with: waybill topic create %s", name, name))
}

// NoSubscription is the error for a name that no subscription has.
func NoSubscription(name string) error {
	return cmp.Or(ValidateName("subscription", name),
		problem.SubscriptionNotFound.Errorf("subscription %q does not exist; create it with: waybill subscription create %s --topic TOPIC", name, name))
}

// SubscriptionsOf returns a topic's subscriptions by name.
func (v *View) SubscriptionsOf(topic string) []*stored.Subscription {
	var found []*stored.Subscription
	for _, subscription := range v.Subscriptions {
		if subscription.GetTopic() == topic {
			found = append(found, subscription)
		}
	}
	slices.SortFunc(found, func(a, b *stored.Subscription) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return found
}

func (v *View) apply(change *stored.CatalogChange) {
	if key := change.GetReceiptKey(); len(key) > 0 {
		v.ReceiptKey = key
	}
	for _, name := range change.GetRemovedTopics() {
		delete(v.Topics, name)
	}
	for _, name := range change.GetRemovedSubscriptions() {
		delete(v.Subscriptions, name)
	}
	for _, topic := range change.GetTopics() {
		v.Topics[topic.GetName()] = topic
	}
	for _, subscription := range change.GetSubscriptions() {
		v.Subscriptions[subscription.GetName()] = subscription
	}
	for _, log := range change.GetDoomedLogs() {
		v.doomedLogs[log] = true
	}
	for _, log := range change.GetDeletedLogs() {
		delete(v.doomedLogs, log)
	}
	maps.Copy(v.deletedAt, change.GetDeletedAt())
	v.raiseLeastHorizon(change.GetLeastHorizon())
}

func (v *View) raiseLeastHorizon(horizon int64) {
	if horizon > v.leastHorizon {
		v.leastHorizon = horizon
		maps.DeleteFunc(v.deletedAt, func(_ string, at int64) bool { return at <= horizon })
	}
}

func (v *View) noteDeletion(topic string, at int64) {
	if v.deletedAt[topic] = at; len(v.deletedAt) > maxDeletions {
		v.raiseLeastHorizon(slices.Min(slices.Collect(maps.Values(v.deletedAt))))
	}
}

// since returns the change that turns old into v.
func (v *View) since(old *View) *stored.CatalogChange {
	change := &stored.CatalogChange{
		Topics: slices.Collect(maps.Values(changed(old.Topics, v.Topics))), RemovedTopics: missing(old.Topics, v.Topics),
		Subscriptions: slices.Collect(maps.Values(changed(old.Subscriptions, v.Subscriptions))), RemovedSubscriptions: missing(old.Subscriptions, v.Subscriptions),
		DoomedLogs: missing(v.doomedLogs, old.doomedLogs), DeletedLogs: missing(old.doomedLogs, v.doomedLogs),
		DeletedAt: changed(old.deletedAt, v.deletedAt),
	}
	if !bytes.Equal(v.ReceiptKey, old.ReceiptKey) {
		change.ReceiptKey = v.ReceiptKey
	}
	if v.leastHorizon != old.leastHorizon {
		change.LeastHorizon = v.leastHorizon
	}
	return change
}

func changed[Value comparable](old, current map[string]Value) map[string]Value {
	differing := map[string]Value{}
	for name, value := range current {
		if old[name] != value {
			differing[name] = value
		}
	}
	return differing
}

func missing[Value any](from, in map[string]Value) (names []string) {
	for name := range from {
		if _, found := in[name]; !found {
			names = append(names, name)
		}
	}
	return names
}
