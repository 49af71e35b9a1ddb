// Package result holds what the benchmark measures, and its statistics.
package result

import (
	"math"
	"slices"
)

// Figures are named measurements.
type Figures map[string]float64

// The figures that most rounds have. Memory is the peak of anonymous resident memory.
const (
	Rate         = "rate"
	P50          = "p50Ms"
	P99          = "p99Ms"
	Memory       = "memoryMiB"
	BrokerMemory = "brokerMemoryMiB"
	CPU          = "cpuMicrosPerMessage"
	BrokerCPU    = "brokerCpuMicrosPerMessage"
)

// The figures of a topic that holds many messages.
const (
	Held               = "held"
	Restart            = "restartSeconds"
	RestartWithBroker  = "restartWithBrokerSeconds"
	LookupP50          = "lookupP50Ms"
	LookupP99          = "lookupP99Ms"
	Anonymous          = "anonymousMiB"
	AnonymousGrowth    = "anonymousMiBPerMillion"
	FileBackedGrowth   = "fileBackedMiBPerMillion"
	BrokerAfterLookups = "brokerAfterLookupsMiB"
)

// The figures of an overload. Shares are percentages.
const (
	Offered        = "offeredRate"
	RejectedShare  = "rejectedPercent"
	AmbiguousShare = "ambiguousPercent"
	NoResultShare  = "noResultPercent"
	RetryAfter     = "retryAfterPercent"
	RefusalP50     = "refusalP50Ms"
	RefusalP99     = "refusalP99Ms"
	PeakResident   = "peakResidentMiB"
)

// Version is that of the saved format.
const Version = 1

// Result is one row of the benchmark at one payload size.
type Result struct {
	Shape   string `json:"shape"`
	Payload int    `json:"payload"`
	// Ratio says how many times better the first side did than the second. It is absent if there is only one.
	Ratio float64 `json:"ratio,omitzero"`
	Title string  `json:"title"`
	Sides []Side  `json:"sides"`
	// Facts are measured apart from the rounds.
	Facts        Figures `json:"facts,omitempty"`
	RoundSeconds float64 `json:"roundSeconds"`
	Machine      string  `json:"machine"`
	Version      int     `json:"version"`
}

// Side is one of the things that a row compares.
type Side struct {
	Name   string  `json:"name"`
	Median Figures `json:"median"`
	// Rates has each round's rate, to show the spread.
	Rates []float64 `json:"rates"`
}

// Summarize takes each figure's median over the rounds that have it.
func Summarize(name string, rounds []Figures) Side {
	series := map[string][]float64{}
	for _, round := range rounds {
		for figure, value := range round {
			series[figure] = append(series[figure], value)
		}
	}
	side := Side{Name: name, Median: Figures{}}
	for figure, values := range series {
		side.Median[figure] = Trim(Median(values))
	}
	for _, rate := range series[Rate] {
		side.Rates = append(side.Rates, Trim(rate))
	}
	return side
}

// Ratio compares the first two sides by their median rate, or by their median p50, where lower is better.
func Ratio(sides []Side, byLatency bool) float64 {
	switch {
	case len(sides) < 2:
		return 0
	case byLatency:
		return Trim(sides[1].Median[P50] / sides[0].Median[P50])
	}
	return Trim(sides[0].Median[Rate] / sides[1].Median[Rate])
}

// Median is the middle one of at least one value, or the mean of the middle two.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// Percentiles returns the 50th and 99th percentile of at least one value, by nearest rank.
func Percentiles(values []float64) (p50, p99 float64) {
	sorted := slices.Sorted(slices.Values(values))
	at := func(percent int) float64 { return sorted[(percent*len(sorted)+99)/100-1] }
	return at(50), at(99)
}

// Trim keeps three decimals.
func Trim(value float64) float64 { return math.Round(value*1000) / 1000 }
