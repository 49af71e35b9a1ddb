package metrics

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/push/adapters"
	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/book"
	"github.com/waybill/waybill/internal/push/dispatch"
)

var (
	pushDeliveries  = gauge("waybill_push_deliveries", "Deliveries that are waiting, sending, reconciling or parked.", "subscription", "state")
	pushDisabled    = gauge("waybill_push_endpoint_disabled", "1 while the subscription is paused because its endpoint answered 410.", "subscription")
	invalidContacts = gauge("waybill_push_invalid_contacts", "Contact points on record as invalid.")
	pushInFlight    = gauge("waybill_push_provider_in_flight", "Attempts that this instance has under way.", "provider")
	openCircuits    = gauge("waybill_push_provider_open_circuits", "Destinations that this instance has cut off.", "provider")
)

// PushAttempts returns the function that counts an attempt. Call it once.
func (m *Metrics) PushAttempts(providers []*adapters.Provider) func(string, attempt.Outcome, time.Duration) {
	with := promauto.With(m.registry)
	attempts := with.NewCounterVec(prometheus.CounterOpts{Name: "waybill_push_attempts_total", Help: "Attempts that this instance made."},
		[]string{"provider", "completion", "category"})
	latency := with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "waybill_push_attempt_duration_seconds", Help: "Time that a provider took over an attempt.", Buckets: latencyBuckets,
	}, []string{"provider"})
	for _, provider := range providers {
		// Starting at zero makes the first rise show.
		attempts.WithLabelValues(provider.Name, "accepted", "")
		attempts.WithLabelValues(provider.Name, "ambiguous", "")
	}
	return func(provider string, outcome attempt.Outcome, took time.Duration) {
		attempts.WithLabelValues(provider, strings.ToLower(string(outcome.Completion())), string(outcome.Category())).Inc()
		latency.WithLabelValues(provider).Observe(took.Seconds())
	}
}

// WatchPush reports the state of deliveries and providers at each scrape. Call it once.
func (m *Metrics) WatchPush(dispatcher *dispatch.Dispatcher) {
	m.registry.MustRegister(pushCollector{dispatcher})
}

type pushCollector struct{ dispatcher *dispatch.Dispatcher }

// Describe sends nothing, which tells the registry that the set of metrics varies.
func (pushCollector) Describe(chan<- *prometheus.Desc) {}

func (c pushCollector) Collect(out chan<- prometheus.Metric) {
	report := func(what *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(what, prometheus.GaugeValue, value, labels...)
	}
	for _, summary := range c.dispatcher.Summaries() {
		for state := book.Waiting; state <= book.Parked; state++ {
			report(pushDeliveries, float64(summary.Deliveries[state]), summary.Subscription, state.String())
		}
		if summary.Subscription == catalog.Notifications {
			report(invalidContacts, float64(summary.InvalidContacts))
		} else {
			report(pushDisabled, oneIf(summary.Disabled), summary.Subscription)
		}
	}
	for _, provider := range c.dispatcher.Providers() {
		status := provider.Gate.Status()
		report(pushInFlight, float64(status.InFlight), provider.Name)
		report(openCircuits, float64(status.OpenCircuits), provider.Name)
	}
}
