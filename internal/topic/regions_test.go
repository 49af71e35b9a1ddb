package topic

import (
	"testing"
	"time"

	"github.com/waybill/waybill/internal/stored"
)

func TestOnlyScatteredReadsAreTurnedAway(t *testing.T) {
	var loaded regions
	now := time.Unix(1, 0)
	for offset := uint64(0); offset < maxRegions*regionBytes; offset += regionBytes / 4 {
		if !loaded.admit("a", offset, now) {
			t.Fatalf("offset %d was refused", offset)
		}
	}
	if loaded.admit("a", maxRegions*regionBytes, now) || loaded.admit("b", 0, now) {
		t.Error("a further region was admitted")
	}
	if !loaded.admit("a", 1, now) {
		t.Error("a loaded region was refused")
	}
	if !loaded.admit("b", 0, now.Add(regionLifetime+1)) {
		t.Error("no room came free")
	}
}

func TestACachedRecordIsReadPastTheLimit(t *testing.T) {
	b := newBench(t)
	topic := b.open("T", &stored.TopicStart{Record: 1, Sequence: 1})
	b.fill(topic, "m", 1)
	for region := range uint64(maxRegions) {
		topic.options.Cache.regions.admit("other", region*regionBytes, time.Now().Add(time.Hour))
	}
	before := topic.Affordable(1)
	_, _, err := topic.Read(t.Context(), 1)
	if after := topic.Affordable(1); before || !after || err != nil {
		t.Errorf("affordable before the read: %v, and after it: %v (%v)", before, after, err)
	}
}
