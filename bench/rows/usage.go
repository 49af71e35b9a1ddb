package rows

import (
	"time"

	"github.com/prometheus/procfs"
)

const mebibyte = 1 << 20

// usage is what processes use together. Memory is resident, in MiB. All of it is zero on a system without /proc.
type usage struct{ anonymous, fileBacked, peakResident, cpuSeconds float64 }

func usageOf(pids ...int) (total usage) {
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			continue
		}
		if status, err := process.NewStatus(); err == nil {
			total.anonymous += float64(status.RssAnon) / mebibyte
			// Files on a tmpfs count as shared memory.
			total.fileBacked += float64(status.RssFile+status.RssShmem) / mebibyte
			total.peakResident += float64(status.VmHWM) / mebibyte
		}
		if stat, err := process.Stat(); err == nil {
			total.cpuSeconds += stat.CPUTime()
		}
	}
	return total
}

// watch follows processes until stop is called, which returns their peak anonymous memory and the CPU time they took.
func watch(pids []int) (stop func() (peakMiB, cpuSeconds float64)) {
	const interval = 100 * time.Millisecond
	before, stopped, peak := usageOf(pids...), make(chan struct{}), make(chan float64)
	go func() {
		highest := before.anonymous
		for ticks := time.Tick(interval); ; {
			select {
			case <-ticks:
				highest = max(highest, usageOf(pids...).anonymous)
			case <-stopped:
				peak <- highest
				return
			}
		}
	}()
	return func() (float64, float64) {
		close(stopped)
		after := usageOf(pids...)
		return max(<-peak, after.anonymous), after.cpuSeconds - before.cpuSeconds
	}
}
