package faultcheck

import (
	"fmt"
	"hash/maphash"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/faultcheck/check"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/publish"
)

// recorder collects the history. Its maps of topics and subscriptions are complete before the workloads start.
type recorder struct {
	topics        map[string]*check.Topic
	subscriptions map[string]*check.Subscription
	confirmed     atomic.Int64
	// unjournaled counts the server's results that said that their evidence could not be recorded.
	unjournaled atomic.Int64

	mu      sync.Mutex
	history check.History
	doubts  map[cellName]doubt
}

type cellName struct{ topic, id string }

// doubt is an id that was AMBIGUOUS, and of which no client has learned more since.
type doubt struct {
	since time.Time
	// journaled says that the server promised to have it on record.
	journaled bool
}

func newRecorder() *recorder {
	return &recorder{topics: map[string]*check.Topic{}, subscriptions: map[string]*check.Subscription{}, doubts: map[cellName]doubt{}}
}

// note appends events to one of the history's lists.
func note[Event any](r *recorder, list *[]Event, events ...Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*list = append(*list, events...)
}

func (r *recorder) trouble(format string, args ...any) {
	note(r, &r.history.Troubles, fmt.Sprintf(format, args...))
}

// published records the results of a call, one for each message.
func (r *recorder) published(c *call, results []publish.Result) {
	span := spanFrom(c.began)
	events := make([]check.Publish, len(results))
	for i, result := range results {
		position, _ := result.Position()
		failure, _ := result.Failure()
		events[i] = check.Publish{
			Message: summarize(&c.messages[i]), Span: span, Lane: c.lane, Atomic: c.atomic, Retry: !c.since.IsZero(),
			Completion: result.Completion(), Code: failure.Code(), Sequence: position.Sequence, Duplicate: position.Duplicate,
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.topics[c.topic].Publishes = append(r.topics[c.topic].Publishes, events...)
	for i, result := range results {
		name := cellName{c.topic, c.messages[i].ID}
		switch result.Completion() {
		case publish.Confirmed:
			r.confirmed.Add(1)
			delete(r.doubts, name)
		case publish.Ambiguous:
			known := r.doubts[name]
			r.doubts[name] = doubt{publish.Earliest(known.since, result.UnresolvedSince()), known.journaled || result.EvidenceRecorded()}
		case publish.Rejected:
		}
	}
}

func (r *recorder) found(began time.Time, finding publish.Finding) {
	if !finding.Valid() {
		return
	}
	position, _ := finding.Position()
	failure, _ := finding.Failure()
	event := check.Finding{ID: finding.MessageID(), Span: spanFrom(began), Holding: finding.Holding(), Code: failure.Code(), Sequence: position.Sequence}
	r.mu.Lock()
	defer r.mu.Unlock()
	topic := r.topics[finding.Topic()]
	topic.Findings = append(topic.Findings, event)
	if isFinal(finding) {
		delete(r.doubts, cellName{topic.Name, event.ID})
	}
}

func (r *recorder) openDoubts(most int) map[cellName]doubt {
	r.mu.Lock()
	defer r.mu.Unlock()
	some := map[cellName]doubt{}
	for name, d := range r.doubts {
		if len(some) == most {
			break
		}
		some[name] = d
	}
	return some
}

// isFinal reports whether asking again could not tell more.
func isFinal(finding publish.Finding) bool {
	failure, _ := finding.Failure()
	return finding.Holding() == publish.Held || finding.Holding() == publish.Withdrawn || failure.Code() == publish.CodeBeyondHorizon
}

func (r *recorder) delivered(subscription string, asked, got time.Time, d *client.Delivery) {
	note(r, &r.subscriptions[subscription].Deliveries, check.Delivery{
		Stored: summarizeStored(&d.Message, d.Sequence, d.StoredAt), Span: check.Span{Start: instant(asked), End: instant(got)},
		Receipt: digest(d.Receipt), Count: uint32(d.DeliveryCount), LeaseUntil: instant(d.LeaseExpiresAt),
	})
}

const (
	labelAttribute = "label"
	callPrefix     = "call="
	// traceParent is there because a trace state does not travel without one.
	traceParent = "00-11111111111111111111111111111111-1111111111111111-00"
)

var digestSeed = maphash.MakeSeed()

func digest(text string) uint64 { return maphash.String(digestSeed, text) }

func instant(t time.Time) check.Instant { return check.Instant(stored.Nanos(t)) }

func spanFrom(began time.Time) check.Span {
	return check.Span{Start: instant(began), End: instant(time.Now())}
}

func summarize(m *publish.Message) check.Message {
	// A call that does not parse stays 0, which no publish has.
	call, _ := strconv.ParseUint(strings.TrimPrefix(m.TraceState, callPrefix), 10, 64)
	summary := check.Message{
		ID: m.ID, Key: m.OrderingKey, Label: m.Attributes[labelAttribute], DeliverAt: instant(m.DeliverAt), ExpireAt: instant(m.ExpireAt),
	}
	summary.Content = maphash.Comparable(digestSeed, summary) ^ maphash.Bytes(digestSeed, m.Data)
	summary.Call = call
	return summary
}

func summarizeStored(m *publish.Message, sequence uint64, at time.Time) check.Stored {
	return check.Stored{Message: summarize(m), Sequence: sequence, StoredAt: instant(at)}
}
