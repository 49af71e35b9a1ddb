package result

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func TestPercentilesByNearestRank(t *testing.T) {
	for _, c := range []struct {
		count    int
		p50, p99 float64
	}{{1, 1, 1}, {2, 1, 2}, {5, 3, 5}, {100, 50, 99}, {101, 51, 100}, {1000, 500, 990}} {
		var falling []float64
		for value := c.count; value > 0; value-- {
			falling = append(falling, float64(value))
		}
		if p50, p99 := Percentiles(falling); p50 != c.p50 || p99 != c.p99 {
			t.Errorf("1 to %d: p50 %g and p99 %g, want %g and %g", c.count, p50, p99, c.p50, c.p99)
		}
	}
}

func TestSummarizeTakesEachFiguresOwnMedian(t *testing.T) {
	got := Summarize("side", []Figures{{Rate: 1000, P50: 1}, {Rate: 10, P50: 4}, {Rate: 30, Memory: 7}})
	want := Side{Name: "side", Median: Figures{Rate: 30, P50: 2.5, Memory: 7}, Rates: []float64{1000, 10, 30}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRatioIsAboveOneIfTheFirstSideIsBetter(t *testing.T) {
	sides := []Side{{Median: Figures{Rate: 300, P50: 2}}, {Median: Figures{Rate: 100, P50: 1}}, {Median: Figures{Rate: 1}}}
	if byRate, byLatency, alone := Ratio(sides, false), Ratio(sides, true), Ratio(sides[:1], false); byRate != 3 || byLatency != 0.5 || alone != 0 {
		t.Errorf("by rate %g, by latency %g, alone %g; want 3, 0.5 and 0", byRate, byLatency, alone)
	}
}

func TestLaterResultsReplaceEarlierOnes(t *testing.T) {
	first, second := filepath.Join(t.TempDir(), "first"), filepath.Join(t.TempDir(), "second")
	row := func(payload int, ratio float64) Result {
		return Result{Shape: "stream", Payload: payload, Ratio: ratio, Sides: []Side{{Name: "Waybill"}}, Version: Version}
	}
	for _, err := range []error{Append(first, row(256, 1)), Append(first, row(512, 2)), Append(second, row(256, 3))} {
		if err != nil {
			t.Fatal(err)
		}
	}
	got, err := Read(first, second)
	if want := []Result{row(512, 2), row(256, 3)}; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestReadRefusesAnotherVersion(t *testing.T) {
	path := filepath.Join(t.TempDir(), "results")
	if err := os.WriteFile(path, []byte(`{"version":2}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Read(path); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("got %v, want an error that names the version", err)
	}
}
