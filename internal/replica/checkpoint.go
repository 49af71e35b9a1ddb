package replica

import (
	"context"

	"github.com/waybill/waybill/broker"
)

const (
	// recordCost is the effort of replaying a record however small, in bytes.
	recordCost = 512
	// minReplay keeps small states from being snapshotted all the time.
	minReplay = 4 << 20
)

// checkpoints decides when a log has outgrown its state. Waiting until the changes outweigh the last
// snapshot twice over keeps the cost of snapshots in proportion to the work done.
type checkpoints struct {
	snapshotBytes, replayBytes int
}

func (c *checkpoints) count(record broker.Record) {
	if record.Snapshot {
		*c = checkpoints{snapshotBytes: len(record.Data)}
		return
	}
	c.replayBytes += len(record.Data) + recordCost
}

func (c *checkpoints) due() bool { return c.replayBytes > minReplay+2*c.snapshotBytes }

// checkpoint replaces the log by a snapshot, if one is due.
func (r *Replica[Request]) checkpoint(ctx context.Context) {
	machine, snapshots := r.machine.(Snapshotter)
	if !snapshots || !r.checkpoints.due() || r.turns.yield() > 0 {
		return
	}
	record := broker.Record{Sequence: r.next, Snapshot: true, Data: machine.Snapshot()}
	if !r.append(ctx, &record).Stored {
		// Encoding is costly, so let some more of the log go by first.
		r.checkpoints.replayBytes -= min(len(record.Data)/2, r.checkpoints.replayBytes)
		return
	}
	// A purge that fails is made good by the next one.
	r.running.Go(func() { _ = r.log.Purge(ctx, record.Sequence) })
}
