package topic

import (
	"context"
	"time"

	"github.com/waybill/waybill/internal/problem"
)

// sealFor outlasts any call. A seal lapses, so that a deletion that is cut short does not leave the topic unusable.
const sealFor = time.Minute

// Seal stops every instance from storing messages, ahead of the topic's deletion. It fails if any was stored after checked.
func (t *Topic) Seal(ctx context.Context, checked End) error {
	return t.do(ctx, func(d *draft) error {
		if d.end.Messages != checked.Messages {
			return problem.HoldsUnsettled.Errorf("topic %q is still being published to; stop its publishers, or delete it with force", d.definition.GetName())
		}
		d.end.sealedUntil = d.end.Time + int64(sealFor)
		return nil
	})
}

func (e *End) sealed() bool { return e.Time < e.sealedUntil }
