package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"sync"
	"time"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/subscription"
	"github.com/waybill/waybill/settlement"
)

const (
	// outagePause is how often a stream tries again while the broker is away. It stays open and resumes by itself.
	outagePause     = 200 * time.Millisecond
	settlementBytes = 512
	// A stream leases up to this much with one write of the log, and sends it responseBytes at a time.
	leaseMessages, leaseBytes = 4000, 6 << 20
	// gRPC for Go clears a whole buffer of this size for any message from 32 KiB up to it, at both ends.
	responseBytes = 1 << 20
)

// receiveStream is one open ReceiveStream call.
type receiveStream struct {
	subscriberServer
	stream waybillv1.SubscriberService_ReceiveStreamServer
	from   *subscription.Subscription
	credit credit
	sendMu sync.Mutex
}

func (s subscriberServer) ReceiveStream(stream waybillv1.SubscriberService_ReceiveStreamServer) error {
	first, err := stream.Recv()
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err != nil {
		return err
	}
	r := &receiveStream{subscriberServer: s, stream: stream, credit: credit{granted: make(chan struct{}, 1)}}
	if r.from, err = s.subscription(stream.Context(), first.GetSubscription()); err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(stream.Context())
	defer fail(nil)
	caller := auth.CallerOf(ctx)
	delivering, stopDelivering := caller.WhileValid(ctx)
	// A credential that runs out ends an idle stream as a shutdown would.
	ending, end := context.WithCancel(s.draining)
	defer end()
	var deliverer sync.WaitGroup
	deliverer.Go(func() {
		if err := r.deliver(delivering); err != nil {
			fail(err)
		} else if caller.Check() != nil {
			end()
		}
	})
	defer deliverer.Wait()
	defer stopDelivering()
	err = pipeline[waybillv1.ReceiveStreamRequest, waybillv1.ReceiveStreamResponse]{
		send: r.send, begin: r.begin, draining: ending,
		receive: func() (request *waybillv1.ReceiveStreamRequest, err error) {
			if request, first = first, nil; request == nil {
				request, err = stream.Recv()
			}
			return request, err
		},
	}.run(ctx)
	if errors.Is(err, errShuttingDown) {
		return cmp.Or(caller.Check(), err)
	}
	return err
}

func (r *receiveStream) send(response *waybillv1.ReceiveStreamResponse) error {
	r.sendMu.Lock()
	defer r.sendMu.Unlock()
	return r.stream.Send(response)
}

func (r *receiveStream) begin(request *waybillv1.ReceiveStreamRequest) (answer[waybillv1.ReceiveStreamResponse], int, error) {
	settlements, extensions := request.GetSettlements(), request.GetExtensions()
	if err := cmp.Or(checkCount("settlements", len(settlements), settlement.MaxBatch), checkCount("extensions", len(extensions), settlement.MaxBatch)); err != nil {
		return nil, 0, err
	}
	ctx := r.stream.Context()
	permit := permit(ctx, r.from.Definition().GetName())
	var settled func() []settlement.Result
	var extended func() []settlement.Extended
	if len(settlements) > 0 {
		settled = r.service.Settle(ctx, convert.SettlementsFromProto(settlements), permit)
	}
	if len(extensions) > 0 {
		extended = r.service.Extend(ctx, convert.ExtensionsFromProto(extensions), permit)
	}
	r.credit.add(request.GetCredit())
	return func() (response *waybillv1.ReceiveStreamResponse, err error) {
		if settled == nil && extended == nil {
			return nil, nil
		}
		response = &waybillv1.ReceiveStreamResponse{}
		if settled != nil {
			response.SettlementResults, err = convert.SettlementResultsToProto(settled())
		}
		if extended != nil {
			response.ExtensionResults = convert.ExtendedToProto(extended())
		}
		return response, err
	}, (len(settlements) + len(extensions)) * settlementBytes, nil
}

// deliver leases messages only against credit. It returns an error only if the stream cannot go on.
func (r *receiveStream) deliver(ctx context.Context) error {
	for {
		messages, bytes := r.credit.await(ctx)
		if ctx.Err() != nil {
			return nil
		}
		deliveries, err := r.receive(ctx, r.from, subscription.Want{Messages: min(messages, leaseMessages), DataBytes: bytes, EncodedBytes: leaseBytes}, maxWait)
		switch {
		case err == nil && len(deliveries) > 0:
			r.credit.spend(deliveries)
			if err := r.sendDeliveries(deliveries); err != nil {
				return err
			}
		case ctx.Err() != nil, problem.ShuttingDown.Is(err), problem.Unauthenticated.Is(err):
			// What has been read is still answered, and the stream ends once it is quiet.
			return nil
		case err != nil && reasonOf(err) != problem.BrokerUnavailable:
			return err
		default:
			select {
			case <-ctx.Done():
			case <-time.After(outagePause):
			}
		}
	}
}

// sendDeliveries sends small responses, so that the caller works on one while the next is encoded, and can
// settle it with one request.
func (r *receiveStream) sendDeliveries(deliveries []subscription.Delivery) error {
	for len(deliveries) > 0 {
		count := 1
		for room := responseBytes - deliveries[0].Size(); count < min(len(deliveries), settlement.MaxBatch); count++ {
			if room -= deliveries[count].Size(); room < 0 {
				break
			}
		}
		if err := r.send(&waybillv1.ReceiveStreamResponse{Deliveries: deliveriesToProto(deliveries[:count])}); err != nil {
			r.from.GiveBack(deliveries)
			return err
		}
		deliveries = deliveries[count:]
	}
	return nil
}

// credit is what a stream's caller has granted and not yet been sent.
type credit struct {
	granted chan struct{}

	mu           sync.Mutex
	messages     int64
	bytes        int64
	limitedBytes bool
}

func (c *credit) add(grant *waybillv1.Credit) {
	if grant == nil {
		return
	}
	const ceiling = math.MaxInt64 / 2
	c.mu.Lock()
	defer c.mu.Unlock()
	c.messages = min(c.messages+int64(grant.GetMessages()), ceiling)
	c.bytes = min(c.bytes+int64(min(grant.GetBytes(), ceiling)), ceiling)
	c.limitedBytes = c.limitedBytes || grant.GetBytes() > 0
	signal(c.granted)
}

// await returns when there is credit or ctx ends. Bytes is 0 if they are not limited.
func (c *credit) await(ctx context.Context) (messages int, bytes int64) {
	for ctx.Err() == nil {
		c.mu.Lock()
		messages, bytes = int(min(c.messages, math.MaxInt32)), c.bytes
		enough := messages > 0 && (bytes > 0 || !c.limitedBytes)
		c.mu.Unlock()
		if enough {
			break
		}
		select {
		case <-c.granted:
		case <-ctx.Done():
		}
	}
	return messages, bytes
}

func (c *credit) spend(deliveries []subscription.Delivery) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.messages -= int64(len(deliveries))
	for i := 0; i < len(deliveries) && c.limitedBytes; i++ {
		c.bytes -= int64(len(deliveries[i].Message.Data))
	}
}
