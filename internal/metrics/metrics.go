// Package metrics counts outcomes and reports the state of topics and subscriptions to Prometheus.
package metrics

import (
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/service"
	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

var latencyBuckets = []float64{.00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10}

// Metrics is a service.Observer. It tallies a whole batch before it touches a shared counter.
type Metrics struct {
	registry                        *prometheus.Registry
	topics, subscriptions           *series
	publishFailures, settleFailures *prometheus.CounterVec
	publishLatency, settleLatency   prometheus.Histogram
	duplicates, unrecorded          prometheus.Counter
}

// delivered is the place of a subscription's count of deliveries. Those of its completions follow.
const delivered = 0

// New returns metrics with a registry of their own.
func New() *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(m.registry)
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	latency := func(name, help string) prometheus.Histogram {
		return with.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: latencyBuckets})
	}
	publishes := counters("waybill_publishes_total", "Publish results.", "topic", "completion")
	deliveries := counters("waybill_deliveries_total", "Messages handed out.", "subscription")
	settlements := counters("waybill_settlements_total", "Settlement results.", "subscription", "completion")
	m.publishFailures = counters("waybill_publish_failures_total", "Publishes that were not confirmed, by failure code.", "code")
	m.settleFailures = counters("waybill_settlement_failures_total", "Rejected and ambiguous settlements, by failure code.", "code")
	m.duplicates = counters("waybill_publish_duplicates_total", "Confirmed publishes whose message was stored already.").WithLabelValues()
	m.unrecorded = counters("waybill_evidence_unrecorded_total", "Publishes whose evidence the journal did not take.").WithLabelValues()
	m.publishLatency = latency("waybill_publish_duration_seconds", "Time from a publish request to its results.")
	m.settleLatency = latency("waybill_settle_duration_seconds", "Time from a settle request to its results.")

	m.topics = newSeries("topic", 2*catalog.MaxTopics, []*prometheus.CounterVec{publishes}, func(name string) (c counts) {
		for completion := publish.Confirmed; completion <= publish.Ambiguous; completion++ {
			c[completion] = publishes.WithLabelValues(name, strings.ToLower(completion.String()))
		}
		return c
	})
	m.subscriptions = newSeries("subscription", 2*catalog.MaxSubscriptions, []*prometheus.CounterVec{deliveries, settlements}, func(name string) (c counts) {
		c[delivered] = deliveries.WithLabelValues(name)
		for completion := settlement.Settled; completion <= settlement.Ambiguous; completion++ {
			c[completion] = settlements.WithLabelValues(name, strings.ToLower(completion.String()))
		}
		return c
	})
	return m
}

// Registerer lets other components add their metrics.
func (m *Metrics) Registerer() prometheus.Registerer { return m.registry }

// Handler serves the counters, and the state of the service. Call it once.
func (m *Metrics) Handler(source *service.Service, version string) http.Handler {
	state := &stateCollector{metrics: m, service: source, version: version}
	m.registry.MustRegister(state)
	exposition := promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 8})
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		state.refresh()
		exposition.ServeHTTP(w, request)
	})
}

// Published implements service.Observer.
func (m *Metrics) Published(topic string, results []publish.Result, took time.Duration) {
	var tally tally
	var duplicates, unrecorded float64
	failures := codeRun{counter: m.publishFailures}
	for i := range results {
		completion := results[i].Completion()
		if tally[completion]++; completion == publish.Confirmed {
			if position, _ := results[i].Position(); position.Duplicate {
				duplicates++
			}
			continue
		}
		failure, _ := results[i].Failure()
		if failures.add(failure.Code()); !results[i].EvidenceRecorded() {
			unrecorded++
		}
	}
	failures.flush()
	add(m.duplicates, duplicates)
	add(m.unrecorded, unrecorded)
	m.topics.of(topic).add(&tally)
	m.publishLatency.Observe(took.Seconds())
}

// Delivered implements service.Observer.
func (m *Metrics) Delivered(subscription string, count int) {
	add(m.subscriptions.of(subscription)[delivered], float64(count))
}

// Settled implements service.Observer.
func (m *Metrics) Settled(subscription string, results []settlement.Result, took time.Duration) {
	var tally tally
	failures := codeRun{counter: m.settleFailures}
	for i := range results {
		completion := results[i].Completion()
		if tally[completion]++; completion >= settlement.Rejected {
			failure, _ := results[i].Failure()
			failures.add(failure.Code())
		}
	}
	failures.flush()
	m.subscriptions.of(subscription).add(&tally)
	m.settleLatency.Observe(took.Seconds())
}

func add(counter prometheus.Counter, count float64) {
	if count > 0 && counter != nil {
		counter.Add(count)
	}
}

// codeRun looks a counter up once for each run of failures with one code.
type codeRun struct {
	counter *prometheus.CounterVec
	code    publish.Code
	length  float64
}

func (r *codeRun) add(code publish.Code) {
	if code != r.code {
		r.flush()
	}
	r.code, r.length = code, r.length+1
}

func (r *codeRun) flush() {
	if r.length > 0 {
		r.counter.WithLabelValues(string(r.code)).Add(r.length)
	}
	r.length = 0
}

// counts has the counters of one topic or subscription by completion, and tally what to add to them.
type (
	counts [settlement.Ambiguous + 1]prometheus.Counter
	tally  [settlement.Ambiguous + 1]float64
)

func (c *counts) add(tally *tally) {
	for i, count := range tally {
		add(c[i], count)
	}
}

// series keeps the counters of each name, for a bounded number of names. The rest count under the empty name.
type series struct {
	label   string
	limit   int
	vectors []*prometheus.CounterVec
	create  func(name string) counts

	mu     sync.RWMutex
	byName map[string]*counts
}

func newSeries(label string, limit int, vectors []*prometheus.CounterVec, create func(string) counts) *series {
	return &series{label: label, limit: limit, vectors: vectors, create: create, byName: map[string]*counts{"": new(create(""))}}
}

func (s *series) find(name string) *counts {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byName[name]
}

func (s *series) of(name string) *counts {
	if found := s.find(name); found != nil {
		return found
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.byName) > s.limit {
		name = ""
	}
	if s.byName[name] == nil {
		s.byName[name] = new(s.create(name))
	}
	return s.byName[name]
}

// keepOnly drops the series of what was deleted, and starts new ones at zero so that their first rise shows.
func (s *series) keepOnly(names map[string]bool) {
	s.mu.Lock()
	for name := range s.byName {
		if name != "" && !names[name] {
			delete(s.byName, name)
			for _, vector := range s.vectors {
				vector.DeletePartialMatch(prometheus.Labels{s.label: name})
			}
		}
	}
	s.mu.Unlock()
	for name := range names {
		s.of(name)
	}
}
