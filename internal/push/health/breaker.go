package health

import "time"

// maxCooldownFactor caps the doubling of the cooldown after failed probes.
const maxCooldownFactor = 64

// breaker is the circuit of one destination. It is closed while openUntil is zero.
type breaker struct {
	failures  int
	cooldown  time.Duration
	openUntil time.Time
	probing   bool
}

func (b *breaker) open() bool { return !b.openUntil.IsZero() }

// refusal says whether the circuit keeps an attempt out now, and when to ask again.
func (b *breaker) refusal(now time.Time, l Limits) (time.Time, bool) {
	switch {
	case b.probing:
		return now.Add(l.BreakerCooldown), true
	case now.Before(b.openUntil):
		return b.openUntil, true
	default:
		return time.Time{}, false
	}
}

func (b *breaker) fail(now time.Time, l Limits, probe bool) {
	b.failures++
	switch {
	case probe:
		b.cooldown = min(2*b.cooldown, maxCooldownFactor*l.BreakerCooldown)
	case !b.open() && b.failures >= l.BreakerFailures:
		b.cooldown = l.BreakerCooldown
	default:
		return
	}
	b.openUntil = now.Add(b.cooldown)
}
