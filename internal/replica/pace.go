package replica

import (
	"slices"
	"time"
)

const (
	// maxQueueDelay is how much work, in time, may wait for one log. More is refused at once: it would
	// otherwise wait out its deadline, and be in doubt if that came during its append.
	maxQueueDelay  = time.Second
	minQueuedBytes = 2 << 20
	// A smaller record shows the broker's latency and not its speed.
	minSampleBytes = 128 << 10

	// Waiting for company pays only in a crowd, and only if a round trip is long enough to time.
	minCrowd     = 8
	minCrowdWait = 500 * time.Microsecond
	maxCrowdWait = 8 * time.Millisecond
	// A crowd's answers and next requests take longer to pass through gRPC than its record does to be stored.
	crowdRoundTrips = 3
)

// pace is how fast a log has lately taken records. It goes by the best of the last three, so that one
// hiccup of the disk refuses nobody. The queue's mutex guards it.
type pace struct {
	bytesPerSecond [3]float64
	roundTrips     [3]time.Duration
	samples, trips int
	endedAt        time.Time
	// crowd is how many callers were at work when the last record was stored.
	crowd int
}

func (p *pace) stored(bytes int, roundTrip time.Duration, crowd int) {
	p.endedAt, p.crowd = time.Now(), crowd
	p.roundTrips[p.trips%len(p.roundTrips)] = roundTrip
	p.trips++
	if bytes >= minSampleBytes {
		p.bytesPerSecond[p.samples%len(p.bytesPerSecond)] = float64(bytes) / roundTrip.Seconds()
		p.samples++
	}
}

// queueLimit is how many bytes may wait.
func (p *pace) queueLimit() int {
	if p.samples < len(p.bytesPerSecond) {
		return MaxQueuedBytes
	}
	return int(min(max(slices.Max(p.bytesPerSecond[:])*maxQueueDelay.Seconds(), minQueuedBytes), MaxQueuedBytes))
}

// tooLateBy is the deadline before which a request would probably not hear back from its append. It is zero
// unless the log is busy, so that a log which was slow always gets another try.
func (p *pace) tooLateBy(now time.Time) time.Time {
	if roundTrip := slices.Min(p.roundTrips[:]); now.Sub(p.endedAt) < roundTrip {
		return now.Add(2 * roundTrip)
	}
	return time.Time{}
}

// crowdWait is how long to wait for callers that were just answered to come back. Without it they split
// into two groups that take turns, and each waits for two round trips. A lone caller never waits.
func (p *pace) crowdWait(waiting int) time.Duration {
	wait := min(crowdRoundTrips*slices.Min(p.roundTrips[:]), maxCrowdWait)
	if p.crowd < minCrowd || waiting == 0 || waiting >= p.crowd-p.crowd/8 || wait < minCrowdWait {
		return 0
	}
	return wait - time.Since(p.endedAt)
}
