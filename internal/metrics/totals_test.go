package metrics

import (
	"math"
	"testing"

	"github.com/waybill/waybill/publish"
)

func TestMeterReadsWhatIsNewThroughADeletion(t *testing.T) {
	m := New()
	meter := m.NewMeter()
	m.topics.of("old")[publish.Confirmed].Add(100)
	m.publishLatency.Observe(60)
	if first := meter.Read(); first.Confirmed != 100 || *first.PublishLatency.Quantile(.5) != 10 || first.SettleLatency.Quantile(.5) != nil {
		t.Errorf("first reading: %+v", first)
	}
	m.topics.keepOnly(map[string]bool{"new": true})
	m.topics.of("new")[publish.Confirmed].Add(3)
	for _, seconds := range []float64{.006, .007, .008, .009} {
		m.publishLatency.Observe(seconds)
	}
	if second := meter.Read(); second.Confirmed != 3 || math.Abs(*second.PublishLatency.Quantile(.5)-.0075) > 1e-9 {
		t.Errorf("second reading: %+v", second)
	}
}
