package client

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc/codes"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/settlement"
)

// link is one ReceiveStream call. The reception's lock guards what changes in it.
type link struct {
	call       waybillv1.SubscriberService_ReceiveStreamClient
	cut        context.CancelCauseFunc
	credit     credit
	unanswered queue[*exchange]
	// credited says that the link can bring deliveries, and closed that this side has sent its last request.
	credited, closed bool
}

// exchange is a request that will be answered.
type exchange struct {
	settled, extended []*held
	at                time.Time
}

func (e *exchange) settlements() settlements {
	group := make(settlements, len(e.settled))
	for i, message := range e.settled {
		group[i] = &message.settling
	}
	return group
}

// stayLinked opens one stream after another until nothing is left to do, ctx ends or the server refuses for good.
func (r *reception) stayLinked(ctx context.Context) error {
	for failures := 0; !r.finished(); {
		began := time.Now()
		failed := r.useLink(ctx)
		if failed != nil && failed.Sent() && time.Since(began) > max(r.client.retry.MaxBackoff, time.Second) {
			failures = 0
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case failed == nil:
			continue
		case r.client.closed():
			return failed
		case failed.Code() == codes.Unauthenticated && failures == 0:
			// A stream keeps the credential that it began with, and the next may carry its successor.
		case refusedForGood(failed):
			return failed
		}
		r.config.OnError(failed)
		if failures++; !r.finished() && !sleep(ctx, r.client.retry.backoff(failures)) {
			return nil
		}
	}
	return nil
}

func refusedForGood(failed *CallError) bool {
	_, refused := refusals[failed.Code()]
	return refused || failed.Code() == codes.NotFound || failed.Code() == codes.FailedPrecondition
}

func (r *reception) finished() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stopping && r.load.messages == 0
}

// useLink runs one stream to its end. It returns nil if that is the end which this side asked for.
func (r *reception) useLink(ctx context.Context) *CallError {
	ctx, cut := context.WithCancelCause(ctx)
	defer cut(nil)
	call, err := r.client.subscriber.ReceiveStream(ctx)
	if err != nil {
		return streamEnding(ctx, err, 0)
	}
	l := &link{call: call, cut: cut}
	r.mu.Lock()
	r.link = l
	r.mu.Unlock()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		r.sendRequests(ctx, l)
	}()
	err = r.readResponses(l)
	failed := streamEnding(ctx, err, laterInStream)
	cut(nil)
	<-sent
	if r.unlink(l, failed); l.closed && errors.Is(err, io.EOF) {
		return nil
	}
	return failed
}

// unlink queues again what a stream that has ended left unanswered.
func (r *reception) unlink(l *link, failed *CallError) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.link = nil
	for _, lost := range l.unanswered.all() {
		lost.settlements().note(nil, failed)
		for _, message := range lost.settled {
			r.unsent.push(message)
		}
		for _, message := range lost.extended {
			r.toExtend.push(message)
		}
	}
}

func (r *reception) sendRequests(ctx context.Context, l *link) {
	for name := r.subscription; ; {
		request, last := r.nextRequest(l, name)
		switch {
		case last:
			// Any failure of the stream reaches the reader.
			_ = l.call.CloseSend()
			return
		case request != nil:
			if name = ""; l.call.Send(request) != nil {
				return
			}
			continue
		}
		select {
		case <-r.toSend:
		case <-ctx.Done():
			return
		}
	}
}

// mustClose reports whether the Subscriber is through with a link. Closing is the only way to take credit back, which
// is needed when the pace has dropped and when stopping: released messages would otherwise come straight back.
func (r *reception) mustClose(l *link) bool {
	if r.stopping {
		return l.credited || r.load.messages == 0
	}
	return l.credit.messages/2 > r.load.window(&r.config)
}

func (r *reception) grant(l *link) credit {
	if r.stopping {
		return credit{}
	}
	return r.load.grant(l.credit, &r.config)
}

// maxPartExchanges is how many requests may be unanswered before settlements wait to fill one.
const maxPartExchanges = 2

func (r *reception) settlementsDue(l *link) bool {
	return r.unsent.len() >= settlement.MaxBatch || r.unsent.len() > 0 && l.unanswered.len() < maxPartExchanges
}

func (r *reception) requestDue(l *link) bool {
	return r.settlementsDue(l) || r.toExtend.len() > 0 || r.grant(l).worthSending(l.credit)
}

func (r *reception) ringIfDue() {
	if r.link != nil && (r.requestDue(r.link) || r.mustClose(r.link)) {
		r.toSend.ring()
	}
}

// nextRequest returns a request if one is due, as the first, which names the subscription, always is.
func (r *reception) nextRequest(l *link, subscription string) (request *waybillv1.ReceiveStreamRequest, last bool) {
	r.mu.Lock()
	if subscription == "" {
		if l.closed = r.mustClose(l); l.closed || !r.requestDue(l) {
			defer r.mu.Unlock()
			return nil, l.closed
		}
	}
	granted := r.grant(l)
	l.credit = credit{l.credit.messages + granted.messages, l.credit.bytes + granted.bytes}
	l.credited = l.credited || granted.messages > 0
	request = &waybillv1.ReceiveStreamRequest{Subscription: subscription, Credit: granted.proto()}
	sent := r.nextExchange(l)
	for _, message := range sent.extended {
		request.Extensions = append(request.Extensions, convert.ExtensionToProto(settlement.Extension{Receipt: message.request.Receipt, Lease: message.arrival.lease}))
	}
	r.mu.Unlock()
	request.Settlements = sent.settlements().wire()
	return request, false
}

func (r *reception) nextExchange(l *link) *exchange {
	next := &exchange{at: time.Now()}
	if r.settlementsDue(l) {
		next.settled = make([]*held, min(r.unsent.len(), settlement.MaxBatch))
		for i := range next.settled {
			next.settled[i] = r.unsent.pop()
		}
	}
	for r.toExtend.len() > 0 && len(next.extended) < settlement.MaxBatch {
		if message := r.toExtend.pop(); message.stage != handled {
			next.extended = append(next.extended, message)
		}
	}
	if len(next.settled)+len(next.extended) > 0 {
		l.unanswered.push(next)
	}
	return next
}

func (r *reception) readResponses(l *link) error {
	for {
		response, err := l.call.Recv()
		if err != nil {
			return err
		}
		if deliveries := response.GetDeliveries(); len(deliveries) > 0 {
			r.accept(l, newArrival(deliveries))
		}
		if len(response.GetSettlementResults())+len(response.GetExtensionResults()) == 0 {
			continue
		}
		answered := r.answered(l)
		if answered == nil {
			return unusable("it answers no request").status.Err()
		}
		answered.settlements().note(response.GetSettlementResults(), nil)
		for _, message := range r.conclude(answered, readExtended(response.GetExtensionResults(), nil, len(answered.extended))) {
			r.report(message)
		}
	}
}

func (r *reception) answered(l *link) *exchange {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l.unanswered.len() == 0 {
		return nil
	}
	return l.unanswered.pop()
}

// conclude acts on the answer to a request, and returns the messages whose settlement is over.
func (r *reception) conclude(answered *exchange, extended []settlement.Extended) []*held {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, message := range answered.extended {
		message.noteExtended(extended[i], answered.at)
	}
	over := answered.settled[:0]
	for _, message := range answered.settled {
		if !r.retryLater(message) {
			r.load.remove(message.size)
			over = append(over, message)
		}
	}
	r.ringIfDue()
	return over
}
