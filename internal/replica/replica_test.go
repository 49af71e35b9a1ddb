package replica

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/internal/faultkit/proxy"
	"github.com/waybill/waybill/publish"
)

func TestRacingReplicasNeverHandOutANumberTwice(t *testing.T) {
	address := startNATS(t).Addr().String()
	const callers, each = 6, 30
	replicas := []*Replica[*count]{startCounter(t, address, &counter{}), startCounter(t, address, &counter{}), startCounter(t, address, &counter{})}
	numbers := make([]uint64, callers*each)
	var racing sync.WaitGroup
	for caller := range callers {
		racing.Go(func() {
			for i := range each {
				request := &count{}
				if err := replicas[caller%len(replicas)].Enqueue(t.Context(), request, 8, false).Wait().Err(); err != nil {
					t.Error(err)
					return
				}
				numbers[caller*each+i] = request.got
			}
		})
	}
	racing.Wait()
	slices.Sort(numbers)
	if distinct := len(slices.Compact(slices.Clone(numbers))); distinct != len(numbers) {
		t.Errorf("%d of %d numbers are distinct", distinct, len(numbers))
	}
	for i, r := range replicas {
		if got := look(t, r); got != slices.Max(numbers) {
			t.Errorf("replica %d is at %d, not %d", i, got, slices.Max(numbers))
		}
	}
}

func TestAReplicaStartsFromTheSnapshotOfAPurgedLog(t *testing.T) {
	address := startNATS(t).Addr().String()
	writer := startCounter(t, address, &counter{})
	// Each of these takes two NATS messages, and together they outweigh minReplay.
	for range 4 {
		check(t, writer.Do(t.Context(), &count{padding: minReplay / 3}))
	}
	want := look(t, writer)
	for deadline, purged := time.Now().Add(time.Minute), false; !purged; {
		_, err := writer.log.Read(t.Context(), 1, 1, true)
		if _, purged = errors.AsType[*broker.TrimmedError](err); !purged && time.Now().After(deadline) {
			t.Fatalf("the log was not purged (%v)", err)
		}
	}
	if got := look(t, startCounter(t, address, &counter{})); got != want || got < 4 {
		t.Errorf("it starts at %d, not %d", got, want)
	}
}

func TestARoundOutlivesItsCaller(t *testing.T) {
	link, err := proxy.Start(startNATS(t).Addr().String(), proxy.NATS)
	check(t, err)
	t.Cleanup(link.Close)
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	r := startCounter(t, link.Addr(), &counter{sending: sync.OnceFunc(func() {
		link.Freeze()
		giveUp()
	})})
	if outcome := r.Enqueue(ctx, &count{}, 8, false).Wait(); !outcome.InDoubt() {
		t.Errorf("the caller got %+v", outcome)
	}
	next := &count{}
	ticket := r.Enqueue(t.Context(), next, 8, false)
	link.Thaw()
	if check(t, ticket.Wait().Err()); next.got != 2 {
		t.Errorf("the next caller got number %d", next.got)
	}
}

func TestNothingIsAnsweredFromRecordsThatTheBrokerHasLost(t *testing.T) {
	r := startCounter(t, startNATS(t).Addr().String(), &counter{})
	check(t, r.Do(t.Context(), &count{}))
	check(t, r.log.Delete(t.Context()))
	check(t, r.log.Create(t.Context(), ""))
	if got := look(t, r); got != 0 {
		t.Errorf("an empty log counts %d", got)
	}
}

func TestASlowLogRefusesWhatWouldWaitTooLong(t *testing.T) {
	const size = 1 << 20
	var q queue[int]
	push := func(ctx context.Context) *Ticket[int] {
		ticket := &Ticket[int]{ctx: ctx, queue: &q, size: size, done: make(chan struct{})}
		q.push(ticket)
		return ticket
	}
	shed := func(ticket *Ticket[int]) bool {
		return ticket.outcome.Failure.Code() == publish.CodeOverloaded && !ticket.outcome.InDoubt()
	}
	soon, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	tickets := []*Ticket[int]{push(soon)}
	for range 9 {
		tickets = append(tickets, push(t.Context()))
	}
	q.pace.stored(size, time.Hour, 1)
	q.pace.stored(size, time.Hour, 1)
	if tickets = append(tickets, push(t.Context())); slices.ContainsFunc(tickets, shed) {
		t.Error("two slow records were enough to refuse a request")
	}
	q.pace.stored(size, time.Hour, 1)
	if !shed(push(t.Context())) {
		t.Error("a request was let in behind hours of work")
	}
	if taken := q.claim(MaxQueuedBytes, 0); !slices.Equal(taken, tickets[1:3]) {
		t.Errorf("%d requests were taken", len(taken))
	}
	for i, ticket := range tickets {
		if shed(ticket) != (i == 0 || i >= 3) {
			t.Errorf("request %d ended with %+v", i, ticket.outcome)
		}
	}
}
