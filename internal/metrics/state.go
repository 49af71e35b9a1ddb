package metrics

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/service"
	"github.com/waybill/waybill/internal/stored"
)

const (
	// stateTimeout leaves a scrape time to deliver the counters when the broker is silent.
	stateTimeout = 3 * time.Second
	// stateLifetime keeps frequent scrapes from loading the broker.
	stateLifetime = 500 * time.Millisecond
)

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

var (
	instanceInfo  = gauge("waybill_info", "The version, and the confirmation level in use.", "version", "level")
	ready         = gauge("waybill_ready", "1 while the instance is ready.")
	stateComplete = gauge("waybill_state_complete", "1 if every topic and subscription reported its state in this scrape.")
	unresolved    = gauge("waybill_unresolved_publishes", "Ids whose publish was ambiguous and has not been resolved.", "topic")
	topicMessages = gauge("waybill_topic_messages", "Messages that the topic keeps.", "topic")
	topicBytes    = gauge("waybill_topic_bytes", "Bytes that the topic keeps.", "topic")
	topicFill     = gauge("waybill_topic_fill_ratio", "The share used of max_messages or of max_bytes, whichever is larger.", "topic")
	backlog       = gauge("waybill_subscription_backlog", "Messages that are due and not settled.", "subscription", "topic")
	oldestAge     = gauge("waybill_subscription_oldest_unsettled_age_seconds", "How long the oldest message of the backlog has waited.", "subscription", "topic")
	inFlight      = gauge("waybill_subscription_in_flight", "Messages under lease.", "subscription", "topic")
	scheduled     = gauge("waybill_subscription_scheduled", "Messages that are not due yet.", "subscription", "topic")
	deadLetters   = gauge("waybill_subscription_dead_letters", "Dead letters that the subscription holds.", "subscription", "topic")
	paused        = gauge("waybill_subscription_paused", "1 while the subscription is paused.", "subscription", "topic")
)

// stateCollector reports what the broker says at a scrape. What it cannot say is left out, never stale.
type stateCollector struct {
	metrics *Metrics
	service *service.Service
	version string

	mu      sync.Mutex
	readAt  time.Time
	samples []prometheus.Metric
}

// Describe sends nothing, which tells the registry that the set of metrics varies.
func (*stateCollector) Describe(chan<- *prometheus.Desc) {}

func (c *stateCollector) Collect(out chan<- prometheus.Metric) {
	info := c.service.Info()
	out <- prometheus.MustNewConstMetric(instanceInfo, prometheus.GaugeValue, 1, c.version, strings.ToLower(info.Level.String()))
	out <- prometheus.MustNewConstMetric(ready, prometheus.GaugeValue, oneIf(info.Ready))
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, sample := range c.samples {
		out <- sample
	}
}

func (c *stateCollector) refresh() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) < stateLifetime {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), stateTimeout)
	defer cancel()
	c.samples = nil
	topicsComplete, subscriptionsComplete := c.readTopics(ctx), c.readSubscriptions(ctx)
	c.add(stateComplete, oneIf(topicsComplete && subscriptionsComplete))
	c.readUnresolved()
	c.readAt = time.Now()
}

func (c *stateCollector) add(what *prometheus.Desc, value float64, labels ...string) {
	c.samples = append(c.samples, prometheus.MustNewConstMetric(what, prometheus.GaugeValue, value, labels...))
}

func (c *stateCollector) readTopics(ctx context.Context) (complete bool) {
	topics, _, err := c.service.ListTopics(ctx, func(*stored.Topic) bool { return true }, "", catalog.MaxTopics)
	if err != nil {
		return false
	}
	names, complete := map[string]bool{}, true
	for _, topic := range topics {
		name, state := topic.Definition.GetName(), topic.State
		if names[name] = true; state == nil {
			complete = false
			continue
		}
		messages, bytes := float64(state.Messages), float64(state.Bytes)
		c.add(topicMessages, messages, name)
		c.add(topicBytes, bytes, name)
		c.add(topicFill, max(messages/float64(topic.Definition.GetMaxMessages()), bytes/float64(topic.Definition.GetMaxBytes())), name)
	}
	c.metrics.topics.keepOnly(names)
	return complete
}

func (c *stateCollector) readSubscriptions(ctx context.Context) (complete bool) {
	subscriptions, _, err := c.service.ListSubscriptions(ctx, func(*stored.Subscription) bool { return true }, "", catalog.MaxSubscriptions)
	if err != nil {
		return false
	}
	names, complete := map[string]bool{}, true
	for _, subscription := range subscriptions {
		name, topic, state := subscription.Definition.GetName(), subscription.Definition.GetTopic(), subscription.State
		if names[name] = true; state == nil {
			complete = false
			continue
		}
		c.add(backlog, float64(state.Backlog), name, topic)
		c.add(oldestAge, state.OldestUnsettledAge.Seconds(), name, topic)
		c.add(inFlight, float64(state.InFlight), name, topic)
		c.add(scheduled, float64(state.Scheduled), name, topic)
		c.add(deadLetters, float64(state.DeadLetters), name, topic)
		c.add(paused, oneIf(state.Paused), name, topic)
	}
	c.metrics.subscriptions.keepOnly(names)
	return complete
}

// readUnresolved needs no broker. A caller can be in doubt about any name, so only known topics become labels.
func (c *stateCollector) readUnresolved() {
	counts := map[string]int{"": 0}
	for topic, count := range c.service.CountUnresolved() {
		if c.metrics.topics.find(topic) == nil {
			topic = ""
		}
		counts[topic] += count
	}
	for topic, count := range counts {
		c.add(unresolved, float64(count), topic)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
