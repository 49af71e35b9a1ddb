package attempt

import (
	"net/http"
	"strings"
	"time"
)

// MaxRetryAfter is the value at which ParseRetryAfter saturates.
const MaxRetryAfter = 365 * 24 * time.Hour

// ParseRetryAfter reads the lines of a Retry-After header (RFC 9110, 10.2.3) and
// returns the longest wait that they ask for, from zero to MaxRetryAfter. It
// never fails: negative numbers, past dates and junk are no hint, fractions
// round up and huge numbers saturate.
func ParseRetryAfter(lines []string, now time.Time) (wait time.Duration, ok bool) {
	consider := func(w time.Duration, valid bool) {
		if valid {
			wait, ok = max(wait, min(w, MaxRetryAfter)), true
		}
	}
	for _, line := range lines {
		// A date holds a comma of its own, so each item is also tried with the one before it.
		start := 0
		for offset := 0; offset <= len(line); {
			item, _, _ := strings.Cut(line[offset:], ",")
			end := offset + len(item)
			consider(parseSeconds(strings.TrimSpace(item)))
			consider(parseDate(item, now))
			consider(parseDate(line[start:end], now))
			start, offset = offset, end+1
		}
	}
	return wait, ok
}

func parseDate(text string, now time.Time) (time.Duration, bool) {
	const shortest, longest = len("Mon Jan 2 15:04:05 2006"), len("Wednesday, 02-Jan-06 15:04:05 GMT")
	text = strings.TrimSpace(text)
	if len(text) < shortest || len(text) > longest {
		return 0, false
	}
	date, err := http.ParseTime(text)
	// Dates have whole seconds, so one that names the current second is not past.
	if err != nil || date.Before(now.Truncate(time.Second)) {
		return 0, false
	}
	return max(0, date.Sub(now)), true
}

func parseSeconds(text string) (time.Duration, bool) {
	const digits = "0123456789"
	whole, fraction, _ := strings.Cut(text, ".")
	if whole+fraction == "" || strings.Trim(whole, digits) != "" || strings.Trim(fraction, digits) != "" {
		return 0, false
	}
	var wait time.Duration
	for _, digit := range whole {
		wait = min(wait*10+time.Duration(digit-'0')*time.Second, MaxRetryAfter)
	}
	if strings.Trim(fraction, "0") != "" {
		wait += time.Second
	}
	return wait, true
}
