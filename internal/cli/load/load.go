// Package load measures a deployment through the Go SDK, on topics of its own.
package load

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill/waybill/client"
)

// A shape ends early at either limit, so that a measurement cannot fill the deployment's disk.
const (
	MaxMessages = 1_000_000
	MaxBytes    = 512 << 20
)

// Config says what to measure.
type Config struct {
	Shape    string
	Payload  int
	Duration time.Duration
}

// Figures are those of one shape. A latency is that of one call, or of one message on a stream.
type Figures struct {
	Shape     string  `json:"shape"`
	Payload   int     `json:"payload"`
	Messages  int     `json:"messages"`
	Seconds   float64 `json:"seconds"`
	Rate      float64 `json:"rate"`
	P50Millis float64 `json:"p50Millis"`
	P99Millis float64 `json:"p99Millis"`
}

// trial is one shape on one temporary topic.
type trial struct {
	client   *client.Client
	name     string
	data     []byte
	duration time.Duration

	began    time.Time
	reserved atomic.Int64

	mu        sync.Mutex
	messages  int
	latencies []time.Duration
	ended     time.Time
}

// Measure runs one shape and deletes its topic, also when it fails or ctx ends. Anything but CONFIRMED or SETTLED is an error.
func Measure(ctx context.Context, connected *client.Client, config Config) (figures Figures, err error) {
	run, known := shapes[config.Shape]
	if !known {
		return Figures{}, fmt.Errorf("no shape is called %q", config.Shape)
	}
	t := &trial{client: connected, name: "waybill-bench-" + strings.ToLower(rand.Text()[:12]), data: make([]byte, config.Payload), duration: config.Duration}
	_, _ = rand.Read(t.data)
	patient := context.WithoutCancel(ctx)
	if _, err := connected.CreateTopic(patient, &client.Topic{Name: t.name}); err != nil {
		return Figures{}, err
	}
	defer func() {
		if left := connected.DeleteTopic(patient, t.name, true); left != nil {
			// Not wrapped, so that nothing takes this for the measurement's own error and leaves the name out.
			err = fmt.Errorf("the topic %s is left behind; delete it with --force: %s", t.name, errors.Join(err, left).Error())
		}
	}()
	t.restart()
	if err := cmp.Or(run(t, ctx), ctx.Err()); err != nil {
		return Figures{}, cmp.Or(ctx.Err(), err)
	}
	return t.figures(config), nil
}

func (t *trial) restart() { t.began, t.messages, t.latencies = time.Now(), 0, nil }

// reserve returns the first of count new message numbers, until the time or a limit is used up.
func (t *trial) reserve(ctx context.Context, count int) (first int, ok bool) {
	first = int(t.reserved.Add(int64(count))) - count
	withinLimits := first+count <= min(MaxMessages, MaxBytes/max(len(t.data), 1))
	return first, first == 0 || withinLimits && ctx.Err() == nil && time.Since(t.began) < t.duration
}

func (t *trial) message(number int) client.Message {
	return client.Message{ID: strconv.Itoa(number), Data: t.data}
}

// record notes that count messages, begun at start, have succeeded. It returns how many have in all.
func (t *trial) record(count int, start time.Time) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended = time.Now()
	t.messages, t.latencies = t.messages+count, append(t.latencies, t.ended.Sub(start))
	return t.messages
}

func (t *trial) figures(config Config) Figures {
	slices.Sort(t.latencies)
	millisAt := func(quantile float64) float64 {
		return float64(t.latencies[int(math.Ceil(quantile*float64(len(t.latencies))))-1]) / float64(time.Millisecond)
	}
	seconds := t.ended.Sub(t.began).Seconds()
	return Figures{config.Shape, config.Payload, t.messages, seconds, float64(t.messages) / seconds, millisAt(0.5), millisAt(0.99)}
}
