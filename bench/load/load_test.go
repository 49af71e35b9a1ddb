package load

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill/waybill/bench/result"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

func TestRateIncludesTheWaitForTheLastAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		meter, start := Start(time.Second, 0, 1000), time.Now()
		_, count := meter.Reserve(100)
		time.Sleep(4 * time.Second)
		if meter.Record(count, start) {
			t.Error("the round goes on after its time")
		}
		if _, late := meter.Reserve(100); late != 0 {
			t.Errorf("%d messages were reserved after the round", late)
		}
		time.Sleep(time.Second)
		if figures, err := meter.Figures(); err != nil || figures[result.Rate] != 25 || figures[result.P50] != 4000 {
			t.Errorf("got %v, %v; want 25 a second and a p50 of 4 s", figures, err)
		}
	})
}

func TestReserveStopsAtTheLimit(t *testing.T) {
	meter := Until(1000, 150)
	for _, want := range [][2]int{{1000, 100}, {1100, 50}, {1200, 0}} {
		if first, count := meter.Reserve(100); [2]int{first, count} != want {
			t.Errorf("got %d messages from %d, want %v", count, first, want)
		}
	}
	if _, err := meter.Figures(); err == nil {
		t.Error("a round in which nothing succeeded has figures")
	}
}

func TestOnlySuccessCounts(t *testing.T) {
	for number, name := range waybillv1.PublishCompletion_name {
		err := allConfirmed(1, &waybillv1.PublishResult{Completion: waybillv1.PublishCompletion(number)})
		if (err == nil) != (name == "PUBLISH_COMPLETION_CONFIRMED") {
			t.Errorf("%s gives %v", name, err)
		}
	}
	for number, name := range waybillv1.SettlementCompletion_name {
		err := allSettled(1, []*waybillv1.SettlementResult{{Completion: waybillv1.SettlementCompletion(number)}})
		if (err == nil) != (name == "SETTLEMENT_COMPLETION_SETTLED") {
			t.Errorf("%s gives %v", name, err)
		}
	}
	if allConfirmed(1) == nil || allSettled(1, nil) == nil {
		t.Error("a missing result passes")
	}
}
