package client_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/publish"
)

// fickleTopic refuses messages one by one, loses answers, and lets lost requests land later.
type fickleTopic struct {
	mu     sync.Mutex
	random *rand.Rand
	byKey  map[string][]string
	late   []scriptedRequest
}

func (f *fickleTopic) judge(_ context.Context, request scriptedRequest) (convert.PublishResults, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch f.random.IntN(12) {
	case 0:
		f.late = append(f.late, request)
		return nil, status.Error(codes.Unavailable, "scripted")
	case 1:
		f.apply(request)
		return nil, status.Error(codes.Unavailable, "scripted")
	case 2:
		f.landLate()
	}
	return f.apply(request), nil
}

func (f *fickleTopic) landLate() {
	for _, request := range slices.Backward(f.late) {
		f.apply(request)
	}
	f.late = nil
}

func (f *fickleTopic) apply(request scriptedRequest) (results convert.PublishResults) {
	if request.atomic && f.random.IntN(4) == 0 {
		return request.all(refusedWith([]publish.Code{publish.CodeBatchRefused, publish.CodeOverloaded}[f.random.IntN(2)]))
	}
	for _, message := range request.messages {
		seen := stored
		switch {
		case slices.Contains(f.byKey[message.OrderingKey], message.Id):
		case !request.atomic && f.random.IntN(8) == 0:
			seen = refusedWith(publish.CodeOverloaded)
		default:
			f.byKey[message.OrderingKey] = append(f.byKey[message.OrderingKey], message.Id)
		}
		results = append(results, answer(message.Id, seen))
	}
	return results
}

func TestNoMessageOvertakesAnEarlierOneOfItsKey(t *testing.T) {
	t.Parallel()
	senders := map[string]func(context.Context, *client.Client, []client.Message) []publish.Result{
		"batch": func(ctx context.Context, c *client.Client, messages []client.Message) []publish.Result {
			results, _ := c.PublishBatch(ctx, "orders", messages)
			return results
		},
		"publisher": func(ctx context.Context, c *client.Client, messages []client.Message) (results []publish.Result) {
			publisher := c.NewPublisher("orders", client.PublisherConfig{MaxPendingMessages: 12})
			defer publisher.Close(ctx)
			var pendings []*client.Pending
			for _, message := range messages {
				pendings = append(pendings, publisher.Publish(ctx, message))
			}
			for _, pending := range pendings {
				result, _ := pending.Wait(ctx)
				results = append(results, result)
			}
			return results
		},
	}
	for way, send := range senders {
		for seed := range uint64(24) {
			t.Run(fmt.Sprint(way, seed), func(t *testing.T) {
				t.Parallel()
				topic := &fickleTopic{random: rand.New(rand.NewPCG(seed, 0)), byKey: map[string][]string{}}
				messages := make([]client.Message, 80)
				for i := range messages {
					messages[i] = client.Message{ID: fmt.Sprint(i), OrderingKey: []string{"", "a", "a", "b", "c"}[topic.random.IntN(5)]}
				}
				most := int(seed % 4)
				results := send(t.Context(), connect(t, (&scripted{judge: topic.judge}).listen(t), attempts(most)), messages)
				topic.check(t, messages, results, most == 0)
			})
		}
	}
}

func (f *fickleTopic) check(t *testing.T, messages []client.Message, results []publish.Result, allConfirmed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.landLate()
	before := map[string]int{}
	for i, message := range messages {
		place, completion := slices.Index(f.byKey[message.OrderingKey], message.ID), results[i].Completion()
		if completion == publish.Confirmed && place < 0 || completion == publish.Rejected && place >= 0 || allConfirmed && completion != publish.Confirmed {
			t.Errorf("%s is %s, at place %d", message.ID, verdict(results[i]), place)
		}
		if message.OrderingKey != "" && place >= 0 && place != before[message.OrderingKey] {
			t.Errorf("key %s holds %v, where %s is out of place", message.OrderingKey, f.byKey[message.OrderingKey], message.ID)
		}
		before[message.OrderingKey]++
	}
}
