package topic

import (
	"testing"
	"time"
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
