package faultcheck

import (
	"context"
	"slices"
	"time"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/internal/faultcheck/check"
	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

const receiveBatch = 300

// pendingSettlement is a request that a receiver means to send, at due or later.
type pendingSettlement struct {
	settlement.Request
	sequence uint64
	due      time.Time
}

func isPoison(id string) bool {
	sum := 0
	for _, c := range []byte(id) {
		sum = (sum*31 + int(c)) % 499
	}
	return sum == 0
}

// choose decides what becomes of a delivery. Nearly all are acked at once; the rest meet each way of going wrong.
func (w *worker) choose(d *client.Delivery) {
	plan := pendingSettlement{Request: settlement.Request{Receipt: d.Receipt, Action: settlement.Ack}, sequence: d.Sequence}
	switch roll := w.IntN(500); {
	case isPoison(d.ID), roll < 8:
		plan.Action = settlement.Release
	case roll == 8:
		plan.Action, plan.Unprocessed = settlement.Release, true
	case roll == 9:
		plan.Action, plan.Reason = settlement.DeadLetter, "chosen at random"
	case roll == 10:
		return
	case roll < 13:
		// At about the end of the lease, where it races the next delivery.
		plan.Action = pick(w.dice, settlement.Ack, settlement.Ack, settlement.Release, settlement.DeadLetter)
		plan.due = d.LeaseExpiresAt.Add(w.upTo(60*time.Millisecond) - 20*time.Millisecond)
	}
	w.postponed = append(w.postponed, plan)
}

// takeDue removes and returns the settlements whose time has come.
func (w *worker) takeDue() (due []pendingSettlement) {
	now := time.Now()
	w.postponed = slices.DeleteFunc(w.postponed, func(p pendingSettlement) bool {
		take := p.due.Before(now) && len(due) < settlement.MaxBatch
		if take {
			due = append(due, p)
		}
		return take
	})
	return due
}

// settled records the answers, of which there may be none, and plans the repeats.
func (w *worker) settled(began time.Time, sent []pendingSettlement, results []settlement.Result) {
	span, events := spanFrom(began), make([]check.Settle, len(sent))
	for i, p := range sent {
		event := check.Settle{Sequence: p.sequence, Receipt: digest(p.Receipt), Span: span, Action: p.Action, Unprocessed: p.Unprocessed}
		event.Completion, event.Code = settlement.Ambiguous, publish.CodeResponseLost
		unfinished := true
		if i < len(results) {
			failure, _ := results[i].Failure()
			event.Completion, event.Code, unfinished = results[i].Completion(), failure.Code(), failure.Advice() == publish.RetrySameID
		}
		events[i] = event
		if unfinished && !w.oneIn(10) || w.oneIn(50) {
			if !unfinished && w.oneIn(4) {
				p.Request = settlement.Request{Receipt: p.Receipt, Action: pick(w.dice, settlement.Ack, settlement.Release, settlement.DeadLetter)}
			}
			p.due = time.Now().Add(w.upTo(lease))
			w.postponed = append(w.postponed, p)
		}
	}
	note(w.recorder, &w.subscriptions[w.subscription].Settles, events...)
}

// receiveByCall receives from one instance and settles on any.
func receiveByCall(ctx context.Context, w *worker) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	asked := time.Now()
	deliveries, _ := w.anyInstance().once.Receive(ctx, w.subscription, 1+w.IntN(receiveBatch), 50*time.Millisecond)
	got := time.Now()
	if len(deliveries) > 0 && w.oneIn(10) {
		w.extend(ctx, &deliveries[0])
	}
	for i := range deliveries {
		w.delivered(w.subscription, asked, got, &deliveries[i])
		w.choose(&deliveries[i])
	}
	due := w.takeDue()
	if len(due) == 0 {
		return
	}
	requests := make([]settlement.Request, len(due))
	for i := range due {
		requests[i] = due[i].Request
	}
	in, began := w.anyInstance(), time.Now()
	results, _ := pick(w.dice, in.once, in.sdk).Settle(ctx, requests...)
	w.settled(began, due, results)
}

func (w *worker) extend(ctx context.Context, d *client.Delivery) {
	if outcomes, err := w.anyInstance().once.ExtendLease(ctx, settlement.Extension{Receipt: d.Receipt, Lease: 2 * lease}); err == nil {
		d.LeaseExpiresAt = outcomes[0].Until
	}
}

// streamSession is one ReceiveStream, on the generated stub.
type streamSession struct {
	*worker
	stream waybillv1.SubscriberService_ReceiveStreamClient
	// credits holds, for each message that may still come, when its credit was granted.
	credits    []time.Time
	unanswered []sentSettlements
}

type sentSettlements struct {
	at   time.Time
	sent []pendingSettlement
}

// receiveByStream ends its stream in good order if it is busy, and breaks it off otherwise.
func receiveByStream(ctx context.Context, w *worker) {
	const responses = 100
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	stream, err := waybillv1.NewSubscriberServiceClient(w.anyInstance().once.Conn()).ReceiveStream(ctx)
	if err != nil {
		return
	}
	s := &streamSession{worker: w, stream: stream}
	for turn := 0; err == nil; turn++ {
		if turn < responses {
			s.request()
		} else if turn == responses {
			_ = stream.CloseSend()
		}
		var response *waybillv1.ReceiveStreamResponse
		if response, err = stream.Recv(); err == nil {
			s.hear(response)
		}
	}
	for _, lost := range s.unanswered {
		w.settled(lost.at, lost.sent, nil)
	}
}

// request tops up the credit and sends what is due. A failure to send shows in the next Recv.
func (s *streamSession) request() {
	grant, due, now := receiveBatch-len(s.credits), s.takeDue(), time.Now()
	if grant == 0 && len(due) == 0 {
		return
	}
	request := &waybillv1.ReceiveStreamRequest{Subscription: s.subscription, Credit: &waybillv1.Credit{Messages: uint32(grant)}}
	s.credits = append(s.credits, slices.Repeat([]time.Time{now}, grant)...)
	for _, p := range due {
		request.Settlements = append(request.Settlements, convert.SettlementToProto(p.Request))
	}
	if len(due) > 0 {
		s.unanswered = append(s.unanswered, sentSettlements{now, due})
	}
	_ = s.stream.Send(request)
}

func (s *streamSession) hear(response *waybillv1.ReceiveStreamResponse) {
	got := time.Now()
	if len(response.GetDeliveries()) > len(s.credits) {
		s.trouble("%s delivered beyond its credit", s.subscription)
		return
	}
	for _, wire := range response.GetDeliveries() {
		d := &client.Delivery{
			Message: convert.MessageFromProto(wire.GetMessage()), Receipt: wire.GetReceipt(), DeliveryCount: int(wire.GetDeliveryCount()),
			Sequence: wire.GetSequence(), StoredAt: wire.GetStoredAt().AsTime(), LeaseExpiresAt: wire.GetLeaseExpiresAt().AsTime(),
		}
		s.delivered(s.subscription, s.credits[0], got, d)
		s.credits = s.credits[1:]
		s.choose(d)
	}
	if len(response.GetSettlementResults()) == 0 {
		return
	}
	results, err := convert.Each(response.GetSettlementResults(), convert.SettlementResultFromProto)
	if err != nil || len(s.unanswered) == 0 || len(results) != len(s.unanswered[0].sent) {
		s.trouble("%s gave settlement results that are illegal or match no request: %v", s.subscription, err)
		return
	}
	s.settled(s.unanswered[0].at, s.unanswered[0].sent, results)
	s.unanswered = s.unanswered[1:]
}
