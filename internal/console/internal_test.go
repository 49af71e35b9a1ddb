package console

import (
	"net/http"
	"testing"

	"github.com/waybill/waybill/internal/auth"
)

func TestHistoryIsBounded(t *testing.T) {
	var history History
	for at := range int64(3 * maxSamples) {
		history.add(sample{At: at + 1})
	}
	if kept := history.after(0); len(kept) != maxSamples || kept[0].At != 2*maxSamples+1 {
		t.Errorf("kept %d samples, from %d", len(kept), kept[0].At)
	}
}

func TestAnOpenConsoleAnswersOtherMachinesAtListedHostsOnly(t *testing.T) {
	c := New(Options{Guard: auth.Open(), Hosts: []string{"waybill.example"}})
	for host, want := range map[string]bool{"localhost:7601": false, "127.0.0.1:7601": false, "192.0.2.1:7601": false, "waybill.example": true} {
		if got := answersAt(c.options.Hosts, c.options.Guard, &http.Request{Host: host, RemoteAddr: "192.0.2.7:4000"}); got != want {
			t.Errorf("%s: %v, want %v", host, got, want)
		}
	}
}
