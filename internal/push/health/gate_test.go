package health_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/health"
)

func answered(reading attempt.Reading) attempt.Outcome {
	return attempt.Judge(attempt.Observation{Transmission: attempt.Answered, Status: 1}, func(attempt.Observation) attempt.Reading { return reading })
}

var (
	accepted    = answered(attempt.Reading{Accepted: true})
	unavailable = answered(attempt.Reading{Refusal: attempt.Transient})
	lost        = attempt.Judge(attempt.Observation{Transmission: attempt.Unanswered, Cause: attempt.CauseTimeout}, nil)
	limits      = health.Limits{Concurrency: 2, BreakerFailures: 3, BreakerCooldown: time.Second}
)

func acquire(t *testing.T, gate *health.Gate, destination string) *health.Permit {
	t.Helper()
	permit, err := gate.Acquire(t.Context(), destination)
	if err != nil {
		t.Fatal(err)
	}
	return permit
}

func run(t *testing.T, gate *health.Gate, outcomes ...attempt.Outcome) {
	t.Helper()
	for _, outcome := range outcomes {
		acquire(t, gate, "").Done(outcome)
	}
}

func expectOpen(t *testing.T, gate *health.Gate, wait time.Duration) {
	t.Helper()
	_, err := gate.Acquire(t.Context(), "")
	open, ok := errors.AsType[*health.OpenError](err)
	if !ok {
		t.Fatalf("got %v, want an open circuit", err)
	}
	if got := attempt.Judge(open.Observation(time.Now()), nil); got.Category() != attempt.Transient || got.Wait() != wait {
		t.Fatalf("got %v for %v, want %v", got, got.Wait(), wait)
	}
}

func TestCircuitOpensProbesAndCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := health.NewGate(limits)
		straggler := acquire(t, gate, "")
		run(t, gate, unavailable, lost, accepted, unavailable, lost, unavailable)
		straggler.Done(accepted)
		for _, cooldown := range []time.Duration{1, 2, 4, 8, 16, 32, 64, 64} {
			expectOpen(t, gate, cooldown*time.Second)
			time.Sleep(cooldown * time.Second)
			acquire(t, gate, "").Release() // An unused probe passes to the next caller.
			probe := acquire(t, gate, "")
			expectOpen(t, gate, time.Second)
			probe.Done(lost)
			probe.Release()
		}
		if s := gate.Status(); s.OpenCircuits != 1 || s.Failures != 11 || s.Accepted != 2 || s.Rejected != 3 || s.Ambiguous != 10 || s.InFlight != 0 {
			t.Errorf("status %+v", s)
		}
		time.Sleep(time.Hour)
		run(t, gate, accepted, unavailable, accepted)
		if s := gate.Status(); s.OpenCircuits != 0 || s.Failures != 0 || s.LastFailure.Category() != attempt.Transient {
			t.Errorf("status %+v", s)
		}
	})
}

func TestOnlyTheProvidersFaultsCount(t *testing.T) {
	gate := health.NewGate(limits)
	for _, harmless := range []attempt.Outcome{
		answered(attempt.Reading{Refusal: attempt.InvalidContact}),
		answered(attempt.Reading{Refusal: attempt.Permanent}),
		answered(attempt.Reading{Refusal: attempt.Throttled, Isolated: true}),
	} {
		run(t, gate, unavailable, unavailable, harmless, harmless, harmless)
	}
	run(t, gate, unavailable, attempt.Judge(attempt.Unsent(attempt.CauseExpired, time.Now()), nil))
	if s := gate.Status(); s.Failures != 1 {
		t.Errorf("a local refusal changed the run of failures: %+v", s)
	}
}

func TestDestinationsFailApartAndAreBounded(t *testing.T) {
	gate := health.NewGate(health.Limits{Concurrency: 1, BreakerFailures: 1, BreakerCooldown: time.Hour})
	for i := range 2000 {
		acquire(t, gate, strconv.Itoa(i)).Done(lost)
	}
	run(t, gate, accepted)
	if s := gate.Status(); s.OpenCircuits != 1024 {
		t.Errorf("status %+v", s)
	}
}

func TestConcurrencyLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := health.NewGate(limits)
		first, _ := acquire(t, gate, ""), acquire(t, gate, "")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := gate.Acquire(ctx, ""); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
		go first.Done(accepted)
		acquire(t, gate, "")
		if s := gate.Status(); s.InFlight != 2 {
			t.Errorf("status %+v", s)
		}
	})
}

func TestRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		paced := limits
		paced.Rate = 4
		gate, start := health.NewGate(paced), time.Now()
		for range 9 {
			run(t, gate, accepted)
		}
		if took := time.Since(start); took != 2*time.Second {
			t.Errorf("nine attempts took %v", took)
		}
	})
}
