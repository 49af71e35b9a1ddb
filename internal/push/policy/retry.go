package policy

import (
	"hash/crc32"
	"math"
	"time"
)

// Retry is a provider's patience.
type Retry struct {
	// MaxAttempts is how many attempts one contact point gets.
	MaxAttempts int
	// Backoff is the wait after the first attempt. It doubles with each further one.
	Backoff time.Duration
	// MaxWait caps every wait, whatever the provider asks for.
	MaxWait time.Duration
	// ReconcileWindow is how long an ambiguous attempt waits for a callback before it is parked.
	ReconcileWindow time.Duration
}

// jitter is the share by which a backoff may be shortened, to spread retries out.
const jitter = 0.2

// wait is the larger of backoff and hint, under the cap. The attempt id stands
// in for chance, which keeps the policy pure.
func (r Retry) wait(attempts int, hint time.Duration, attemptID string) time.Duration {
	backoff := min(math.Ldexp(float64(r.Backoff), attempts-1), float64(r.MaxWait))
	chance := float64(crc32.ChecksumIEEE([]byte(attemptID))) / math.MaxUint32
	return min(r.MaxWait, max(time.Duration(backoff*(1-jitter*chance)), hint))
}
