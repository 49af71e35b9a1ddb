package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

// Activity is what the instance did over some time, on all topics and subscriptions.
type Activity struct {
	Confirmed, Rejected, Ambiguous, Settled float64
	PublishLatency, SettleLatency           Latencies
}

// Latencies counts the requests that took at most each of latencyBuckets, and then all of them.
type Latencies []uint64

// Meter reads the counters piece by piece. It is for one goroutine.
type Meter struct {
	metrics *Metrics
	// last is by counter, since a sum would fall when a deleted topic's counters are dropped.
	last            map[*counts]tally
	publish, settle Latencies
}

// NewMeter returns a meter whose first reading covers the time since the start.
func (m *Metrics) NewMeter() *Meter { return &Meter{metrics: m} }

// Read returns what has happened since the last reading.
func (m *Meter) Read() Activity {
	current := make(map[*counts]tally, len(m.last))
	published, settled := m.metrics.topics.rise(m.last, current), m.metrics.subscriptions.rise(m.last, current)
	m.last = current
	return Activity{
		Confirmed: published[publish.Confirmed], Rejected: published[publish.Rejected], Ambiguous: published[publish.Ambiguous],
		Settled:        settled[settlement.Settled],
		PublishLatency: m.publish.advanceTo(m.metrics.publishLatency), SettleLatency: m.settle.advanceTo(m.metrics.settleLatency),
	}
}

// rise sums what the counters have gained over last, and notes their values in current.
func (s *series) rise(last, current map[*counts]tally) (sum tally) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, counters := range s.byName {
		var values tally
		for i, counter := range counters {
			if counter != nil {
				values[i] = valueOf(counter).GetCounter().GetValue()
				sum[i] += values[i] - last[counters][i]
			}
		}
		current[counters] = values
	}
	return sum
}

func valueOf(metric prometheus.Metric) *dto.Metric {
	value := &dto.Metric{}
	_ = metric.Write(value) // Counters and histograms never fail.
	return value
}

// advanceTo takes on the histogram's counts, and returns how they have risen.
func (l *Latencies) advanceTo(histogram prometheus.Histogram) Latencies {
	value := valueOf(histogram).GetHistogram()
	var current Latencies
	for _, bucket := range value.GetBucket() {
		current = append(current, bucket.GetCumulativeCount())
	}
	current = append(current, value.GetSampleCount())
	rise := append(Latencies(nil), current...)
	for i, earlier := range *l {
		rise[i] -= earlier
	}
	*l = current
	return rise
}

// Quantile estimates in seconds, by interpolating within a bucket as Prometheus does. It is nil without requests.
func (l Latencies) Quantile(share float64) *float64 {
	rank := share * float64(l[len(l)-1])
	if rank == 0 {
		return nil
	}
	var lower, below float64
	for i, upper := range latencyBuckets {
		within := float64(l[i])
		if within >= rank {
			return new(lower + (upper-lower)*(rank-below)/(within-below))
		}
		lower, below = upper, within
	}
	return &lower
}
