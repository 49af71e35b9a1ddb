package cli

import (
	"os"
	"testing"
)

func TestDemoShowsEachOutcomeAndLeavesNothing(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	// The user's own connection must not affect it.
	t.Setenv("WAYBILL_TLS", "true")
	userOf(t, "").runExactly(0, "demo").says(
		"CONFIRMED order-1: stored", "REJECTED order-1: ID_CONFLICT", "AMBIGUOUS order-2: RESPONSE_LOST",
		"$ waybill publish orders --id order-2 --data desk --unresolved-since", "CONFIRMED order-2: a duplicate",
		"WITHDRAWN order-3", "SETTLED 2 messages", "billing orders active 0")
	if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}
