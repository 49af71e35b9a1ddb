//go:build unix

package faultcheck_test

import (
	"sync"
	"testing"
	"time"

	"github.com/waybill/waybill/internal/faultcheck"
	"github.com/waybill/waybill/internal/faultkit/procs"
)

func TestShortRun(t *testing.T) {
	// The modes mostly wait, so they run side by side however few the processors are.
	var modes sync.WaitGroup
	defer modes.Wait()
	for _, options := range []faultcheck.Options{
		{Mode: faultcheck.Embedded, Faults: 9},
		{Mode: faultcheck.Single, Faults: 18},
		// Each election takes seconds, so the cluster gets only the quicker of the faults that the others cannot have.
		{Mode: faultcheck.Cluster, Faults: 3, Only: []string{"leader-step-down", "deposed-leader", "quorum-freeze"}},
	} {
		options.Seed, options.Confirmed, options.LongestOutage, options.Patience = 1, 5000, time.Second, 2*time.Minute
		modes.Go(func() { t.Run(options.Mode.Name, func(t *testing.T) { shortRun(t, options) }) })
	}
}

func shortRun(t *testing.T, options faultcheck.Options) {
	options.Logf = t.Logf
	report, err := faultcheck.Run(t.Context(), procs.ForTest(t), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Log(report)
	if len(report.Violations) > 0 {
		t.Errorf("%d violations", len(report.Violations))
	}
	for _, event := range []string{"publish CONFIRMED", "publish AMBIGUOUS", "publish REJECTED", "settle SETTLED", "push accepted", "push parked", "subscription log records checked"} {
		if report.Events[event] == 0 {
			t.Errorf("the run proves little: it has no %q", event)
		}
	}
}
