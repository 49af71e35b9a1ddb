package faultcheck

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/waybill/waybill/publish"
)

// step is one round of a client's work.
type step func(context.Context, *worker)

// worker is one client. Only its own goroutine uses it.
type worker struct {
	*run
	dice
	number              uint64
	topic, subscription string
	made                int
	// past is a sample of the messages that it has published.
	past []publish.Message
	// postponed holds the settlements that it will send later.
	postponed []pendingSettlement
}

// dice makes seeded choices.
type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) upTo(longest time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(longest) + 1))
}

func pick[Item any](d dice, items ...Item) Item { return items[d.IntN(len(items))] }

func (w *worker) anyInstance() *instance { return pick(w.dice, w.instances...) }

// timeout is sometimes so short that it ends while the request is on its way.
func (w *worker) timeout() time.Duration {
	return pick(w.dice, w.upTo(20*time.Millisecond), 200*time.Millisecond, 300*time.Millisecond, time.Second, time.Second, 3*time.Second)
}

// rest paces the load, which rises while the next fault is waiting for it.
func (w *worker) rest(ctx context.Context, about time.Duration) {
	if w.confirmed.Load() < w.quota.Load() {
		about /= 4
	}
	sleep(ctx, w.upTo(2*about))
}

func (w *worker) newMessages(count int) []publish.Message {
	messages := make([]publish.Message, count)
	for i := range messages {
		w.made++
		id, label := fmt.Sprintf("w%d-%d", w.number, w.made), "common"
		if w.oneIn(20) {
			label = rareLabel
		}
		messages[i] = publish.Message{ID: id, Data: slices.Repeat([]byte(id), 1+w.IntN(16)), Attributes: map[string]string{labelAttribute: label}}
	}
	return messages
}

// conflicting is another message with the same id.
func conflicting(message publish.Message) publish.Message {
	message.Data = slices.Concat(message.Data, []byte("!"))
	return message
}
