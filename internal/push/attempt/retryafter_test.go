package attempt_test

import (
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/waybill/waybill/internal/push/attempt"
)

const noHint = -1

// Header lines are separated by "|".
var retryAfters = map[string]time.Duration{
	"0": 0, "120": 2 * time.Minute, " 007\t": 7 * time.Second, "0.001": time.Second, "2.0": 2 * time.Second, ".5": time.Second,
	"5, 30, 10": 30 * time.Second, "5|junk|30": 30 * time.Second, "-1, 3": 3 * time.Second,
	"Mon, 06 May 2030 07:09:09 GMT":        time.Minute,
	"Monday, 06-May-30 07:09:09 GMT":       time.Minute,
	"Mon May  6 07:09:09 2030":             time.Minute,
	"Mon, 06 May 2030 07:08:09 GMT":        0,
	"5, Mon, 06 May 2030 07:09:09 GMT, 10": time.Minute,
	"Mon, 06 May 2030 07:08:08 GMT":        noHint,
	"Fri, 31 Dec 9999 23:59:59 GMT":        attempt.MaxRetryAfter,
	"1904281689":                           attempt.MaxRetryAfter,
	"99999999999999999999999999.9":         attempt.MaxRetryAfter,
	"":                                     noHint, ".": noHint, ",": noHint, "-0": noHint, "-5": noHint, "+5": noHint, "5s": noHint, "1e3": noHint,
	"0x10": noHint, "1.2.3": noHint, "1 2": noHint, "Inf": noHint, "٣": noHint,
}

func TestParseRetryAfter(t *testing.T) {
	for header, want := range retryAfters {
		got, ok := attempt.ParseRetryAfter(strings.Split(header, "|"), now)
		if ok != (want != noHint) || got != max(want, 0) {
			t.Errorf("%q: got %v, %v, want %v", header, got, ok, want)
		}
	}
}

func FuzzParseRetryAfter(f *testing.F) {
	for header := range retryAfters {
		f.Add(header, "7")
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		waitA, okA := attempt.ParseRetryAfter([]string{a}, now)
		if waitA < 0 || waitA > attempt.MaxRetryAfter || !okA && waitA != 0 {
			t.Fatalf("got %v, %v", waitA, okA)
		}
		if seconds, digits := new(big.Int).SetString(a, 10); digits && a[0] != '-' && a[0] != '+' {
			want := attempt.MaxRetryAfter
			if seconds.Cmp(big.NewInt(int64(want/time.Second))) < 0 {
				want = time.Duration(seconds.Int64()) * time.Second
			}
			if !okA || waitA != want {
				t.Fatalf("got %v, %v, want %v", waitA, okA, want)
			}
		}
		waitB, okB := attempt.ParseRetryAfter([]string{b}, now)
		if wait, ok := attempt.ParseRetryAfter([]string{a, b}, now); wait != max(waitA, waitB) || ok != (okA || okB) {
			t.Fatalf("together %v, %v; apart %v and %v", wait, ok, waitA, waitB)
		}
	})
}
