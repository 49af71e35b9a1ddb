package auth

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestRetryAfterIsTrueAndTheRateHolds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, limit := range []RateLimit{{MessagesPerSecond: 0.3}, {MessagesPerSecond: 7, Burst: 3}, {MessagesPerSecond: 5000, Burst: 2000}} {
		a, began := newAllowance(limit), time.Unix(1, 0)
		now, passed := began, 0
		for range 2000 {
			batch := 1 + random.IntN(1+random.IntN(1000))
			if wait := a.take("a", batch, now); wait > 0 {
				if wait > 2*time.Millisecond && a.take("a", batch, now.Add(wait-2*time.Millisecond)) == 0 {
					t.Fatalf("%+v: %v is longer than needed", limit, wait)
				}
				if now = now.Add(wait); a.take("a", batch, now) > 0 {
					t.Fatalf("%+v: %d messages were refused after waiting %v", limit, batch, wait)
				}
			}
			if allowed := a.burst + now.Sub(began).Seconds()*a.rate; float64(passed) > allowed {
				t.Fatalf("%+v: %d messages had passed, over %f", limit, passed, allowed)
			}
			passed += batch
		}
		if a.take("b", 1, now) > 0 {
			t.Error("one caller used up another's allowance")
		}
	}
}

func TestPatternsAgreeWithRegularExpressions(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	word := func(letters string) string {
		text := make([]byte, random.IntN(6))
		for i := range text {
			text[i] = letters[random.IntN(len(letters))]
		}
		return string(text)
	}
	for range 5000 {
		text, name := word("a/*"), word("a/")
		if want := regexp.MustCompile("^" + strings.ReplaceAll(text, "*", ".*") + "$").MatchString(name); compile(text).matches(name) != want {
			t.Fatalf("%q on %q: want %v", text, name, want)
		}
	}
}
