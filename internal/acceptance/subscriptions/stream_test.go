package subscriptions_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
)

type stream struct {
	*world
	pb.SubscriberService_ReceiveStreamClient
}

func (w *world) streamOn(instance *rig.Instance, credit *pb.Credit) stream {
	w.Helper()
	opened := stream{w, rig.Must(instance.ReceiveStream(w.ctx))(w)}
	opened.send(&pb.ReceiveStreamRequest{Subscription: billing, Credit: credit})
	return opened
}

func (w *world) stream(credit *pb.Credit) stream { return w.streamOn(w.b, credit) }

func (s stream) send(request *pb.ReceiveStreamRequest) {
	s.Helper()
	s.equal(s.Send(request), nil)
}

func (s stream) take(count int) (all []*pb.Delivery) {
	s.Helper()
	for len(all) < count {
		all = append(all, rig.Must(s.Recv())(s.T).GetDeliveries()...)
	}
	s.equal(len(all), count)
	return all
}

func TestStreamDeliversOnlyAgainstCredit(t *testing.T) {
	everywhere(t, func(w *world) {
		w.subscribe(nil)
		ids := numbered("m", 20)
		for _, id := range ids {
			w.publish(&pb.Message{Id: id, Data: make([]byte, 1000)})
		}
		slow := w.stream(&pb.Credit{Messages: 3})
		got := slow.take(3)
		slow.send(&pb.ReceiveStreamRequest{Settlements: settlementsOf(ack, got[:2]...), Extensions: []*pb.LeaseExtension{{Receipt: got[2].GetReceipt()}}})
		answer := rig.Must(slow.Recv())(w)
		w.equal([]any{outcomes(answer.GetSettlementResults()), answer.GetExtensionResults()[0].GetLeaseExpiresAt().IsValid()}, []any{settled, true})
		w.equal(w.counts(), counts{backlog: 18, inFlight: 1})

		// The last message overdraws the bytes by 500, which the next grant pays back.
		sized := w.stream(&pb.Credit{Messages: 100, Bytes: 2500})
		w.equal(idsOf(sized.take(3)), ids[3:6])
		w.equal(w.counts().inFlight, uint64(4))
		sized.send(&pb.ReceiveStreamRequest{Credit: &pb.Credit{Bytes: 1500}})
		w.equal(idsOf(sized.take(1)), ids[6:7])

		// Neither stream has hoarded anything, and leases outlive them.
		w.expect(ids[7:]...)
		w.equal(slow.CloseSend(), nil)
		_, err := slow.Recv()
		w.equal(err, io.EOF)
		w.settle(settled, ack, got[2])
	})
}

func TestAStreamsResponseCanBeSettledByOneRequest(t *testing.T) {
	everywhere(t, func(w *world) {
		const batches, size = 3, 1000
		w.subscribe(nil)
		for batch := range batches {
			w.publish(plain(numbered(fmt.Sprint(batch, "-"), size)...)...)
		}
		opened := w.stream(&pb.Credit{Messages: batches * size})
		for left := batches * size; left > 0; {
			deliveries := rig.Must(opened.Recv())(w).GetDeliveries()
			w.equal(len(deliveries) <= size, true)
			left -= len(deliveries)
		}
	})
}

func TestABacklogLargerThanTheCacheIsReadOnce(t *testing.T) {
	t.Parallel()
	const count, size = 100, 1_000_000
	broker := rig.NATS(t)
	instance := rig.Start(t, broker.ClientURL())
	w := newWorld(t, instance, instance)
	for _, id := range numbered("m", count) {
		w.publish(&pb.Message{Id: id, Data: make([]byte, size)})
	}
	w.subscribe(nil)
	w.equal(w.counts(), counts{backlog: count})
	w.stream(&pb.Credit{Messages: count}).take(count)
	if read := rig.Must(broker.Varz(nil))(t).OutBytes; read > count*size*3/2 {
		t.Errorf("the broker sent %d bytes for a backlog of %d", read, count*size)
	}
}

func TestReceiversShareMessagesAndKeepEachKeyInOrder(t *testing.T) {
	everywhere(t, func(w *world) {
		const total, keys = 1200, 40
		w.subscribe(&pb.Subscription{MaxDeliveries: 1000})
		var mu sync.Mutex
		var acked int
		next, out, shares := map[string]int{}, map[string]bool{}, map[int]int{}
		ctx, done := context.WithCancel(w.ctx)
		defer done()
		// handle checks a delivery, and releases one in four.
		handle := func(worker int, random *rand.Rand, delivery *pb.Delivery) pb.SettlementAction {
			mu.Lock()
			defer mu.Unlock()
			key := delivery.GetMessage().GetOrderingKey()
			if id := delivery.GetMessage().GetId(); out[key] || id != fmt.Sprint(key, "/", next[key]) {
				w.Errorf("%s came after %d acks of its key, with one outstanding: %t", id, next[key], out[key])
			}
			if out[key] = true; random.IntN(4) == 0 {
				return release
			}
			next[key]++
			shares[worker]++
			if acked++; acked == total {
				done()
			}
			return ack
		}
		var workers sync.WaitGroup
		for worker, instance := range []*rig.Instance{w.a, w.b, w.a, w.b} {
			workers.Go(func() {
				random := rand.New(rand.NewPCG(uint64(worker), 0))
				for ctx.Err() == nil {
					got, _ := instance.Receive(ctx, &pb.ReceiveRequest{Subscription: billing, MaxMessages: 15, Wait: durationpb.New(time.Minute)})
					request := &pb.SettleRequest{}
					for _, delivery := range got.GetDeliveries() {
						request.Settlements = append(request.Settlements, settlementsOf(handle(worker, random, delivery), delivery)...)
					}
					mu.Lock()
					for _, delivery := range got.GetDeliveries() {
						out[delivery.GetMessage().GetOrderingKey()] = false
					}
					mu.Unlock()
					if _, err := instance.Settle(w.ctx, request); err != nil {
						w.Error(err)
					}
				}
			})
		}
		var messages []*pb.Message
		for i := range total {
			messages = append(messages, &pb.Message{Id: fmt.Sprint("k", i%keys, "/", i/keys), OrderingKey: fmt.Sprint("k", i%keys)})
		}
		w.publish(messages...)
		workers.Wait()
		w.equal([]any{acked, len(shares) > 1}, []any{total, true})
		w.equal(w.counts(), counts{})
	})
}

func keyed(key string, ids ...string) []*pb.Message {
	messages := plain(ids...)
	for _, message := range messages {
		message.OrderingKey = key
	}
	return messages
}

func TestKeyKeepsItsOrderThroughLeaseExpiryAndRestart(t *testing.T) {
	everywhere(t, func(w *world) {
		w.subscribe(&pb.Subscription{Lease: shortLease, MaxDeliveries: 100})
		w.publish(keyed("k", "1", "2", "3")...)
		w.expect("1")
		w.expect("1")
		w.restart()
		third := w.expect("1")[0]
		w.equal(third.GetDeliveryCount(), uint32(3))
		w.settle(settled, ack, third)
		w.settle(settled, deadLetter, w.expect("2")...)
		w.settle(settled, ack, w.expect("3")...)
	})
}

func TestStuckKeyHoldsUpNoOther(t *testing.T) {
	everywhere(t, func(w *world) {
		w.subscribe(nil)
		w.publish(keyed("stuck", numbered("s", 20_000)...)...)
		w.publish(slices.Concat(keyed("free", "f1", "f2"), plain("unkeyed"))...)
		got := rig.Must(w.b.Receive(w.ctx, &pb.ReceiveRequest{Subscription: billing}))(w).GetDeliveries()
		w.equal(w.settleOn(w.a, &pb.Settlement{Receipt: got[0].GetReceipt(), Action: release, Delay: durationpb.New(time.Hour)}), released)
		w.settle(settled, ack, w.expect("f1", "unkeyed")...)
		w.expect("f2")
		w.expectNothing(billing)
		w.equal([]string{w.standing("s00000"), w.standing("s00001"), w.standing("f1"), w.standing("f2")}, []string{"RETRYING", "QUEUED", "DONE", "IN_FLIGHT"})
	})
}

func TestShutdownUsesUpNoDeliveries(t *testing.T) {
	everywhere(t, func(w *world) {
		w.subscribe(&pb.Subscription{MaxDeliveries: 1})
		ids := numbered("m", 50)
		w.publish(plain(ids...)...)
		open := w.stream(&pb.Credit{Messages: 5})
		unstarted := settlementsOf(release, open.take(5)...)
		for _, settlement := range unstarted {
			settlement.Unprocessed = true
		}
		w.restart()
		w.equal(codeOf(open.Recv()), codes.Unavailable)
		w.equal(w.settleOn(w.a, unstarted...), released)
		for _, delivery := range w.expect(ids...) {
			w.equal(delivery.GetDeliveryCount(), uint32(1))
		}
	})
}

func TestStreamResumesAfterTheBrokerWasAway(t *testing.T) {
	w, link := behindProxy(t)
	open := w.streamOn(w.a, &pb.Credit{Messages: 2})
	w.publish(plain("before")...)
	open.take(1)
	link.Refuse()
	link.CutAll()
	w.a.WaitReady(t, false)
	w.equal(codeOf(w.a.Receive(w.ctx, &pb.ReceiveRequest{Subscription: billing})), codes.Unavailable)
	w.a = w.b
	w.publish(plain("during")...)
	link.Accept()
	w.equal(idsOf(open.take(1)), []string{"during"})
}
