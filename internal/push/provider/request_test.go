package provider_test

import (
	"strings"
	"testing"

	"github.com/waybill/waybill/internal/push/provider"
)

func TestKeysAreValidStableAndDistinct(t *testing.T) {
	key := provider.Key("shop", "order.1\r\n")
	if !provider.ValidID(key) || key != provider.Key("shop", "order.1\r\n") || key == provider.Key("shopo", "rder.1\r\n") {
		t.Errorf("key %q", key)
	}
	// Receivers remember keys across upgrades. This is the start of the SHA-256 of no bytes.
	if got := provider.Key(); got != "msg_e3b0c44298fc1c149afbf4c8996fb924" {
		t.Errorf("the derivation changed: %q", got)
	}
}

func TestValidID(t *testing.T) {
	for id, want := range map[string]bool{
		"aZ0-_": true, strings.Repeat("x", 64): true, strings.Repeat("x", 65): false, "": false, "a.b": false, "a b": false, "é": false,
	} {
		if provider.ValidID(id) != want {
			t.Errorf("%q: want %v", id, want)
		}
	}
}
