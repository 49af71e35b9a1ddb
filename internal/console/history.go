package console

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/metrics"
	"github.com/waybill/waybill/internal/service"
	"github.com/waybill/waybill/internal/stored"
)

const (
	// maxSamples is an hour's worth at the shortest interval.
	maxSamples  = 1800
	minInterval = 2 * time.Second
	// intervalPerSubscription keeps the cost level, since each sample asks the broker about every subscription.
	intervalPerSubscription = 6 * time.Millisecond
)

// sample covers the time since the one before. What could not be measured is absent, never zero.
type sample struct {
	// At is the end of that time, in Unix milliseconds.
	At         int64    `json:"at"`
	Seconds    float64  `json:"seconds"`
	Confirmed  float64  `json:"confirmed"`
	Rejected   float64  `json:"rejected"`
	Ambiguous  float64  `json:"ambiguous"`
	Settled    float64  `json:"settled"`
	PublishP50 *float64 `json:"publishP50,omitempty"`
	PublishP99 *float64 `json:"publishP99,omitempty"`
	SettleP99  *float64 `json:"settleP99,omitempty"`
	Backlog    *uint64  `json:"backlog,omitempty"`
	InFlight   *uint64  `json:"inFlight,omitempty"`
	OldestAge  *float64 `json:"oldestAge,omitempty"`
}

// History keeps the instance's recent totals in memory. They name no topic or subscription, so that any
// caller may see them, as any may read /metrics.
type History struct {
	service *service.Service
	meter   *metrics.Meter
	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	samples []sample
}

// Record takes samples until Close.
func Record(source *service.Service, meter *metrics.Meter) *History {
	ctx, stop := context.WithCancel(context.Background())
	h := &History{service: source, meter: meter, stop: stop}
	h.running.Go(func() { h.run(ctx) })
	return h
}

// Close stops the sampling.
func (h *History) Close() {
	h.stop()
	h.running.Wait()
}

func (h *History) run(ctx context.Context) {
	for last, interval := time.Now(), minInterval; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Until(last.Add(interval))):
		}
		now, activity := time.Now(), h.meter.Read()
		taken := sample{
			At: now.UnixMilli(), Seconds: now.Sub(last).Seconds(),
			Confirmed: activity.Confirmed, Rejected: activity.Rejected, Ambiguous: activity.Ambiguous, Settled: activity.Settled,
			PublishP50: activity.PublishLatency.Quantile(.5), PublishP99: activity.PublishLatency.Quantile(.99),
			SettleP99: activity.SettleLatency.Quantile(.99),
		}
		subscriptions := h.measureBacklog(ctx, interval, &taken)
		h.add(taken)
		last, interval = now, max(minInterval, time.Duration(subscriptions)*intervalPerSubscription)
	}
}

// measureBacklog fills in the backlog if every subscription answers in time, and returns how many there are.
func (h *History) measureBacklog(ctx context.Context, patience time.Duration, into *sample) int {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	subscriptions, _, err := h.service.ListSubscriptions(ctx, func(*stored.Subscription) bool { return true }, "", catalog.MaxSubscriptions)
	if err != nil {
		return 0
	}
	var backlog, inFlight uint64
	var oldest time.Duration
	for _, subscription := range subscriptions {
		state := subscription.State
		if state == nil {
			return len(subscriptions)
		}
		backlog, inFlight, oldest = backlog+state.Backlog, inFlight+state.InFlight, max(oldest, state.OldestUnsettledAge)
	}
	into.Backlog, into.InFlight, into.OldestAge = &backlog, &inFlight, new(oldest.Seconds())
	return len(subscriptions)
}

func (h *History) add(taken sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.samples = append(h.samples[max(0, len(h.samples)+1-maxSamples):], taken)
}

// after returns the samples later than a time, oldest first.
func (h *History) after(unixMilli int64) []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(append([]sample{}, h.samples...), func(s sample) bool { return s.At <= unixMilli })
}

func (h *History) get(_ context.Context, request []byte, out *reply) error {
	var wanted struct {
		After int64 `json:"after"`
	}
	if err := json.Unmarshal(request, &wanted); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	return out.send(map[string][]sample{"samples": h.after(wanted.After)})
}
