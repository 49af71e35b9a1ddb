package rows

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/waybill/waybill/bench/load"
	"github.com/waybill/waybill/bench/result"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

const (
	overloadFactor = 10
	// A flood lasts this many times a round, to outlast the filling of the queues.
	floodRounds = 10
	// callDeadline is the default of `waybill publish`.
	callDeadline = 5 * time.Second
	// Go is told of the memory cap, with a margin, as a deployment would. The run fails if the process passes the cap.
	memoryCapMiB = 512
	goMemoryCap  = "GOMEMLIMIT=400MiB"
)

// overload offers ten times what Waybill can store. No client can do that to a server that shares its cores, so
// the link to the broker is slowed to linkRate bytes a second.
type overload struct{ linkRate, batch int }

func (o overload) prepare(c *cell) []side {
	s := c.waybillWith(launch{natsURL: c.slowLink(o.linkRate), env: []string{goMemoryCap}})
	saturated := c.compare(publishing(load.Calls{Callers: 8, Batch: o.batch}.Run), s.named("at capacity"))
	if !c.ok(nil) {
		return nil
	}
	capacity, err := saturated[0].round(time.Second)
	c.ok(err)
	publisher := waybillv1.NewPublisherServiceClient(c.dial(s.address))
	return append([]side{{s.name, func(duration time.Duration) (result.Figures, error) {
		f := &flood{publisher: publisher, source: c.source, batch: o.batch}
		return f.measure(c, s, overloadFactor*capacity[result.Rate], floodRounds*duration)
	}}}, saturated...)
}

// flood is one round of overload. It is the only load under which a result other than CONFIRMED is expected.
type flood struct {
	publisher waybillv1.PublisherServiceClient
	source    load.Source
	batch     int

	mu                                  sync.Mutex
	rejected, withRetryAfter, ambiguous int
	// noResult counts those of the ambiguous messages whose call ended in an error.
	noResult      int
	refusalMillis []float64
	lastOffer     time.Time
}

func (f *flood) measure(c *cell, s *system, rate float64, duration time.Duration) (result.Figures, error) {
	topic, err := c.newTopic(s)
	if err != nil {
		return nil, err
	}
	callRate := rate / float64(f.batch)
	calls := max(1, int(callRate*duration.Seconds()))
	var began time.Time
	figures, meter, err := c.observe(s, func() *load.Meter { return load.Until(0, calls*f.batch) }, func(meter *load.Meter) error {
		began = time.Now()
		return load.Paced(c.ctx, callRate, calls, func(ctx context.Context, call int) error { return f.offer(ctx, topic, call, meter) })
	})
	if err != nil {
		return nil, err
	}
	held, err := load.Waybill{Client: s.client}.Held(c.ctx, topic)
	figures[result.PeakResident] = usageOf(s.pids()...).peakResident
	switch {
	case err != nil:
		return nil, err
	case held < meter.Count() || held > meter.Count()+f.ambiguous:
		return nil, fmt.Errorf("the topic holds %d messages, but %d were confirmed and %d ambiguous", held, meter.Count(), f.ambiguous)
	case figures[result.PeakResident] > memoryCapMiB:
		return nil, fmt.Errorf("resident memory reached %.0f MiB, above the cap of %d", figures[result.PeakResident], memoryCapMiB)
	}
	f.describe(figures, float64(calls*f.batch), began)
	return figures, s.DeleteTopic(c.ctx, topic)
}

func (f *flood) describe(figures result.Figures, offered float64, began time.Time) {
	figures[result.Offered] = offered / f.lastOffer.Sub(began).Seconds()
	figures[result.RejectedShare], figures[result.AmbiguousShare] = 100*float64(f.rejected)/offered, 100*float64(f.ambiguous)/offered
	figures[result.NoResultShare] = 100 * float64(f.noResult) / offered
	if f.rejected > 0 {
		figures[result.RetryAfter] = 100 * float64(f.withRetryAfter) / float64(f.rejected)
		figures[result.RefusalP50], figures[result.RefusalP99] = result.Percentiles(f.refusalMillis)
	}
}

// offer makes one call. A call without a result is ambiguous.
func (f *flood) offer(ctx context.Context, topic string, call int, meter *load.Meter) error {
	limited, cancel := context.WithTimeout(ctx, callDeadline)
	defer cancel()
	start := time.Now()
	response, err := f.publisher.PublishBatch(limited, &waybillv1.PublishBatchRequest{Topic: topic, Messages: f.source.Messages(call*f.batch, f.batch)})
	elapsed := time.Since(start)
	var confirmed, rejected, withRetryAfter int
	for _, outcome := range response.GetResults() {
		switch outcome.GetCompletion() {
		case waybillv1.PublishCompletion_PUBLISH_COMPLETION_CONFIRMED:
			confirmed++
		case waybillv1.PublishCompletion_PUBLISH_COMPLETION_REJECTED:
			rejected++
			if outcome.GetFailure().GetRetryAfter() != nil {
				withRetryAfter++
			}
		case waybillv1.PublishCompletion_PUBLISH_COMPLETION_AMBIGUOUS:
		}
	}
	if confirmed > 0 {
		meter.Record(confirmed, start)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rejected, f.withRetryAfter, f.ambiguous = f.rejected+rejected, f.withRetryAfter+withRetryAfter, f.ambiguous+f.batch-confirmed-rejected
	if err != nil {
		f.noResult += f.batch
	}
	if rejected > 0 {
		f.refusalMillis = append(f.refusalMillis, load.Millis(elapsed))
	}
	if start.After(f.lastOffer) {
		f.lastOffer = start
	}
	return ctx.Err()
}
