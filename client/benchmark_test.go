package client_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/settlement"
)

// Each benchmark runs the SDK and generated stubs, batched and pipelined by hand, against the same server. An operation is one message.

var payload = make([]byte, 256)

const rawBatch, rawWindow = 1000, 10_000

func rawConn(b *testing.B) *grpc.ClientConn {
	conn := must(grpc.NewClient(waybill, grpc.WithTransportCredentials(insecure.NewCredentials())))
	b.Cleanup(func() { _ = conn.Close() })
	return conn
}

func compare(b *testing.B, name string, prepare, run func(*testing.B, *live)) {
	b.Run(name, func(b *testing.B) {
		l := newLive(b)
		if prepare != nil {
			prepare(b, l)
		}
		b.ReportAllocs()
		b.ResetTimer()
		run(b, l)
		b.StopTimer()
		b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msg/s")
	})
}

func mustBe(b *testing.B, fine bool) {
	if !fine {
		b.Fatal("a message did not end as it should")
	}
}

func BenchmarkUnary(b *testing.B) {
	callers := func(b *testing.B, publish func(id string) bool) {
		var all sync.WaitGroup
		for caller := range 64 {
			all.Go(func() {
				for n := caller; n < b.N; n += 64 {
					if !publish(strconv.Itoa(n)) {
						b.Error("not confirmed")
					}
				}
			})
		}
		all.Wait()
	}
	compare(b, "raw", nil, func(b *testing.B, l *live) {
		stub := waybillv1.NewPublisherServiceClient(rawConn(b))
		callers(b, func(id string) bool {
			ctx, cancel := context.WithTimeout(b.Context(), 30*time.Second) // The SDK's default.
			defer cancel()
			response, _ := stub.Publish(ctx, &waybillv1.PublishRequest{Topic: l.name, Message: &waybillv1.Message{Id: id, Data: payload}})
			return response.GetResult().GetPosition() != nil
		})
	})
	compare(b, "sdk", nil, func(b *testing.B, l *live) {
		callers(b, func(id string) bool {
			_, err := l.direct.Publish(b.Context(), l.name, client.Message{ID: id, Data: payload})
			return err == nil
		})
	})
}

func BenchmarkPublisher(b *testing.B) {
	compare(b, "raw", nil, rawPublish)
	compare(b, "sdk", nil, publishWithKeys(0))
	compare(b, "sdk-1-key", nil, publishWithKeys(1))
	compare(b, "sdk-1000-keys", nil, publishWithKeys(1000))
}

func publishWithKeys(count int) func(*testing.B, *live) {
	keys := make([]string, max(count, 1))
	for i := range count {
		keys[i] = strconv.Itoa(i)
	}
	return func(b *testing.B, l *live) {
		ctx, publisher := b.Context(), l.direct.NewPublisher(l.name, client.PublisherConfig{})
		for n := range b.N {
			publisher.Publish(ctx, client.Message{ID: strconv.Itoa(n), Data: payload, OrderingKey: keys[n%len(keys)]})
		}
		mustBe(b, publisher.Close(ctx) == nil)
	}
}

func rawPublish(b *testing.B, l *live) {
	stream := must(waybillv1.NewPublisherServiceClient(rawConn(b)).PublishStream(b.Context()))
	window := make(chan struct{}, rawWindow/rawBatch)
	go func() {
		for first := 0; first < b.N; first += rawBatch {
			messages := make([]*waybillv1.Message, min(rawBatch, b.N-first))
			for i := range messages {
				messages[i] = &waybillv1.Message{Id: strconv.Itoa(first + i), Data: payload}
			}
			window <- struct{}{}
			_ = stream.Send(&waybillv1.PublishStreamRequest{Topic: l.name, Messages: messages})
		}
	}()
	for confirmed := 0; confirmed < b.N; <-window {
		for _, result := range must(stream.Recv()).GetResults() {
			mustBe(b, result.GetPosition() != nil)
			confirmed++
		}
	}
}

func BenchmarkSubscriber(b *testing.B) {
	compare(b, "raw", rawPublish, rawReceive)
	compare(b, "sdk", rawPublish, func(b *testing.B, l *live) {
		ctx, stop := context.WithCancel(b.Context())
		defer stop()
		settled := 0
		mustBe(b, l.direct.NewSubscriber(l.name, client.SubscriberConfig{OnSettled: func(_ *client.Delivery, _ settlement.Result, err error) {
			if settled++; settled == b.N || err != nil {
				stop()
			}
		}}).Run(ctx, ack) == nil && settled == b.N)
	})
}

func rawReceive(b *testing.B, l *live) {
	stream := must(waybillv1.NewSubscriberServiceClient(rawConn(b)).ReceiveStream(b.Context()))
	requests := make(chan *waybillv1.ReceiveStreamRequest, rawWindow)
	defer close(requests)
	go func() {
		for request := range requests {
			_ = stream.Send(request)
		}
	}()
	requests <- &waybillv1.ReceiveStreamRequest{Subscription: l.name, Credit: &waybillv1.Credit{Messages: rawWindow}}
	for settled := 0; settled < b.N; {
		response := must(stream.Recv())
		for _, result := range response.GetSettlementResults() {
			mustBe(b, result.GetBrokerConfirmed())
			settled++
		}
		acks := make([]*waybillv1.Settlement, len(response.GetDeliveries()))
		for i, delivery := range response.GetDeliveries() {
			acks[i] = &waybillv1.Settlement{Receipt: delivery.GetReceipt(), Action: waybillv1.SettlementAction_SETTLEMENT_ACTION_ACK}
		}
		if len(acks) > 0 {
			requests <- &waybillv1.ReceiveStreamRequest{Settlements: acks, Credit: &waybillv1.Credit{Messages: uint32(len(acks))}}
		}
	}
}
