package faultcheck

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/faultcheck/check"
	"github.com/waybill/waybill/publish"
)

// pursue publishes, and deals with doubt in the ways that callers do: it retries, resolves, or leaves it for the end.
func (w *worker) pursue(ctx context.Context, send sender, messages []publish.Message) {
	var since time.Time
	for range 3 {
		c := w.newCall(messages...)
		c.since, messages = since, nil
		for i, result := range c.send(ctx, send) {
			if result.Completion() == publish.Ambiguous {
				messages, since = append(messages, c.messages[i]), publish.Earliest(since, result.UnresolvedSince())
			}
		}
		if len(messages) == 0 || w.oneIn(8) {
			return
		}
		if w.oneIn(4) {
			w.resolve(ctx, w.anyInstance().once, cellName{w.topic, pick(w.dice, messages...).ID}, since)
		}
	}
}

const askTimeout = time.Second

func (r *run) resolve(ctx context.Context, through *client.Client, name cellName, since time.Time) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	began := time.Now()
	finding, _ := through.Resolve(ctx, name.topic, name.id, since)
	r.found(began, finding)
}

func (r *run) lookup(ctx context.Context, through *client.Client, name cellName) publish.Finding {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	began := time.Now()
	finding, _, _ := through.Lookup(ctx, name.topic, name.id, time.Time{})
	r.found(began, finding)
	return finding
}

func publishPlain(most int, senders ...sender) step {
	return func(ctx context.Context, w *worker) {
		w.pursue(ctx, pick(w.dice, senders...), w.newMessages(1+w.IntN(most)))
	}
}

// publishLarge makes records that take several NATS messages.
func publishLarge(ctx context.Context, w *worker) {
	messages := w.newMessages(3)
	for i := range messages {
		messages[i].Data = slices.Repeat(messages[i].Data, publish.MaxDataBytes*3/4/len(messages[i].Data))
	}
	w.pursue(ctx, pick[sender](w.dice, rawAtomic, rawBatch), messages)
}

// publishStream sends several requests before it reads an answer.
func publishStream(ctx context.Context, w *worker) {
	ctx, cancel := context.WithTimeout(ctx, w.timeout())
	defer cancel()
	calls := make([]*call, 1+w.IntN(10))
	for i := range calls {
		calls[i] = w.newCall(w.newMessages(1 + w.IntN(100))...)
		calls[i].lane = calls[0].lane
	}
	stream, err := calls[0].stub().PublishStream(ctx)
	if err != nil {
		return
	}
	connected, _ := peer.FromContext(stream.Context())
	for i, c := range calls {
		c.peer = *connected
		if stream.Send(&waybillv1.PublishStreamRequest{Topic: c.topic, Messages: c.wire()}) != nil {
			calls = calls[:i+1]
			break
		}
	}
	for _, c := range calls {
		response, err := stream.Recv()
		w.published(c, c.read(response.GetResults(), err))
	}
}

// raceForAnID lets copies, conflicting messages, atomic batches and resolves go for one new id at once.
func raceForAnID(ctx context.Context, w *worker) {
	message, began := w.newMessages(1)[0], time.Now()
	name := cellName{w.topic, message.ID}
	var racers sync.WaitGroup
	for range 2 + w.IntN(3) {
		entry := pick(w.dice, message, message, conflicting(message))
		c, send := w.newCall(entry), pick[sender](w.dice, rawUnary, sdkUnary)
		switch w.IntN(6) {
		case 0:
			racers.Go(func() { w.resolve(ctx, c.to.once, name, began) })
			continue
		case 1:
			c, send = w.newCall(append(w.newMessages(2), entry)...), pick[sender](w.dice, rawAtomic, sdkAtomic)
		case 2:
			racers.Go(func() { w.lookup(ctx, c.to.once, name) })
		}
		racers.Go(func() { c.send(ctx, send) })
	}
	racers.Wait()
}

// publishAgain comes back to ids that it used long ago, before any number of restarts.
func publishAgain(ctx context.Context, w *worker) {
	w.past = append(w.past, w.newMessages(1)...)
	old, newest := pick(w.dice, w.past...), w.past[len(w.past)-1]
	c := w.newCall(pick(w.dice, old, old, conflicting(old)), newest)
	c.lane = 0
	c.send(ctx, rawBatch)
	if w.oneIn(4) {
		w.resolve(ctx, w.anyInstance().once, cellName{w.topic, old.ID}, time.Time{})
	}
}

func (w *worker) newKeyed(count int) []publish.Message {
	const keys = 300
	// A batch draws on a few neighbouring keys, so that most keys come several times.
	messages, firstKey := w.newMessages(count), w.IntN(keys)
	for i := range messages {
		messages[i].OrderingKey = fmt.Sprint("k", firstKey+w.IntN(10))
		if w.oneIn(30) {
			messages[i].ExpireAt = time.Now().Add(time.Second/10 + w.upTo(time.Second))
		}
	}
	return messages
}

func publishKeyed(senders ...sender) step {
	return func(ctx context.Context, w *worker) {
		w.pursue(ctx, pick(w.dice, senders...), w.newKeyed(1+w.IntN(40)))
	}
}

// publishScheduled schedules messages, and cancels one of them at about its time, so that either may win.
func publishScheduled(ctx context.Context, w *worker) {
	messages := w.newMessages(1 + w.IntN(10))
	for i := range messages {
		messages[i].DeliverAt = time.Now().Add(w.upTo(pick(w.dice, 50*time.Millisecond, time.Second+w.LongestOutage)))
		if w.oneIn(5) {
			messages[i].ExpireAt = messages[i].DeliverAt.Add(time.Millisecond + w.upTo(50*time.Millisecond))
		}
	}
	w.pursue(ctx, rawBatch, messages)
	victim := pick(w.dice, messages...)
	sleep(ctx, min(time.Until(victim.DeliverAt)-w.upTo(10*time.Millisecond), 50*time.Millisecond))
	ctx, cancel := context.WithTimeout(ctx, w.timeout())
	defer cancel()
	began := time.Now()
	err := w.anyInstance().once.CancelScheduled(ctx, w.topic, victim.ID)
	note(w.recorder, &w.topics[w.topic].Cancels, check.Cancel{ID: victim.ID, Span: spanFrom(began), Effect: effectOf(err)})
}

func effectOf(err error) check.Effect {
	failed, _ := errors.AsType[*client.CallError](err)
	switch {
	case err == nil:
		return check.Done
	case failed != nil && (!failed.Sent() || failed.Code() == codes.NotFound || failed.Code() == codes.FailedPrecondition):
		return check.Refused
	}
	return check.Unknown
}

// resolveSome works off the doubts that other workers have left, while the faults go on.
func resolveSome(ctx context.Context, w *worker) {
	var resolves sync.WaitGroup
	through := w.anyInstance().once
	for name, d := range w.openDoubts(50) {
		resolves.Go(func() { w.resolve(ctx, through, name, d.since) })
	}
	resolves.Wait()
}
