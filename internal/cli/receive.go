package cli

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/settlement"
)

const (
	// longestPoll is the longest that one call waits. A longer wait takes several.
	longestPoll = 30 * time.Second
	// savedAtOnce keeps a batch of files, each of which is synced, well within a lease.
	savedAtOnce = 100
)

type receiver struct {
	*session
	max         uint
	wait        time.Duration
	ack, follow bool
	output      destination

	reached         bool
	received, acked uint
	outcome         exitStatus
}

func newReceiveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "receive SUBSCRIPTION", Short: "Lease messages and print or save them",
		Long: `Lease messages and print or save them. A message comes again unless it is settled before
its lease ends: add --ack, or pass its receipt to 'waybill settle'.`,
		Example: `  waybill receive billing --ack
  waybill receive billing --ack --output invoice.pdf
  waybill receive billing --ack --follow --json | jq -r .message.id`,
	}
	r := &receiver{wait: 2 * time.Second}
	cmd.Flags().UintVar(&r.max, "max", 1, "take at most `N` messages; 0 for all that are waiting; no limit by default with --follow")
	cmd.Flags().Var(durationFlag{&r.wait}, "wait", "how long to wait for a first message")
	cmd.Flags().BoolVar(&r.ack, "ack", false, "ack each message once it has been written out")
	cmd.Flags().BoolVarP(&r.follow, "follow", "f", false, "keep receiving, through outages, until interrupted")
	r.output.addFileFlag(cmd)
	cmd.Flags().StringVar(&r.output.directory, "output-dir", "", "save each message's data in `DIR`, as SEQUENCE-ID")
	cmd.MarkFlagsMutuallyExclusive("output", "output-dir")
	cmd.MarkFlagsMutuallyExclusive("wait", "follow")
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		if r.session = s; r.max == 0 || r.follow && !cmd.Flags().Changed("max") {
			r.max = math.MaxUint
		}
		if r.output.file != "" && r.max > 1 {
			return usagef("--output holds one message; use --output-dir or --json for more")
		}
		if err := r.output.prepare(s); err != nil {
			return err
		}
		if r.follow && !r.ack {
			s.notef("Without --ack, a message that you do not settle comes again, and in the end becomes a dead letter.")
		}
		err := r.run(ctx)
		r.summarize(err)
		return cmp.Or[error](err, r.outcome)
	})
}

func (r *receiver) run(ctx context.Context) error {
	giveUp := time.Now().Add(r.wait)
	var firstLeaseEnds time.Time
	for r.received < r.max && (r.follow || r.outcome != exitInDoubt) {
		if !r.ack && !r.follow && r.received > 0 && time.Now().After(firstLeaseEnds) {
			r.notef("Stopped, because the first leases have ended: going on would use up those messages' deliveries.")
			return nil
		}
		wait := min(max(time.Until(giveUp), 0), longestPoll)
		if r.follow {
			wait = longestPoll
		}
		deliveries, err := r.poll(ctx, wait)
		switch {
		case len(deliveries) > 0:
			giveUp = time.Now()
			firstLeaseEnds = cmp.Or(firstLeaseEnds, giveUp.Add(deliveries[0].Lease))
			if err := r.hand(context.WithoutCancel(ctx), deliveries); err != nil {
				return err
			}
		case r.follow && ctx.Err() != nil:
			return nil
		case err != nil || wait < longestPoll:
			return err
		}
	}
	return nil
}

// poll outlasts an outage when following, once the server has been reached.
func (r *receiver) poll(ctx context.Context, wait time.Duration) ([]client.Delivery, error) {
	count := min(r.max-r.received, settlement.MaxBatch)
	if r.output.directory != "" {
		count = min(count, savedAtOnce)
	}
	for told := false; ; told = true {
		deliveries, err := r.client.Receive(ctx, r.args[0], int(count), wait)
		call, failed := errors.AsType[*client.CallError](err)
		r.reached = r.reached || !failed || call.Sent()
		if code := status.Code(err); !r.follow || !r.reached || code != codes.Unavailable && code != codes.DeadlineExceeded {
			return deliveries, err
		}
		if !told {
			r.notef("waybill: %s; trying again", withoutPrefix(err))
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}

// hand writes deliveries out, and acks only what has been written. What could not be written is given back.
func (r *receiver) hand(ctx context.Context, deliveries []client.Delivery) error {
	var failed error
	written := 0
	for ; written < len(deliveries); written++ {
		if failed = r.write(&deliveries[written]); failed != nil {
			break
		}
	}
	err := r.flush()
	if err == nil && r.ack {
		err = syncIfFile(r.cmd.OutOrStdout())
	}
	if err != nil {
		written, failed = 0, err
	}
	r.received += uint(written)
	if r.ack {
		r.ackAll(ctx, deliveries[:written])
	}
	// If this fails too, the messages come again when their leases end.
	_, _ = r.client.Settle(ctx, requestsFor(deliveries[written:], settlement.Request{Action: settlement.Release, Unprocessed: true})...)
	return failed
}

func (r *receiver) write(delivery *client.Delivery) error {
	path, err := r.output.save(r.session, &delivery.Message, delivery.Sequence)
	switch {
	case err != nil:
		return err
	case r.output.raw() && !r.ack:
		r.notef("Receipt: %s", delivery.Receipt)
	case r.output.raw():
	case r.asJSON:
		r.json(delivery.Proto(), nil)
	default:
		r.describe(delivery, path)
	}
	return nil
}

func (r *receiver) describe(delivery *client.Delivery, savedIn string) {
	r.linef("Message %s (sequence %d, delivery %d)", delivery.ID, delivery.Sequence, delivery.DeliveryCount)
	r.field("stored", delivery.StoredAt)
	r.field("producer", delivery.Producer)
	if r.ack {
		r.printContent(&delivery.Message, r.output.view(viewWhole))
	} else {
		r.printContent(&delivery.Message, r.output.view(viewShort))
		r.field("leased until", delivery.LeaseExpiresAt)
		r.field("receipt", delivery.Receipt)
	}
	r.field("data saved in", savedIn)
}

func (r *receiver) ackAll(ctx context.Context, deliveries []client.Delivery) {
	results, _ := r.client.Settle(ctx, requestsFor(deliveries, settlement.Request{Action: settlement.Ack})...)
	for i, result := range results {
		failure, failed := result.Failure()
		if !failed {
			r.acked++
			continue
		}
		r.notef("The ack of %s is %s: %s", deliveries[i].ID, result.Completion(), failure)
		r.outcome = max(r.outcome, exitOfSettlement(result.Completion()))
		if result.Completion() == settlement.Ambiguous {
			r.notef("  It is safe to repeat: %s", r.suggest("settle ack", []string{deliveries[i].Receipt}))
		}
	}
}

func requestsFor(deliveries []client.Delivery, request settlement.Request) []settlement.Request {
	requests := make([]settlement.Request, len(deliveries))
	for i := range deliveries {
		request.Receipt = deliveries[i].Receipt
		requests[i] = request
	}
	return requests
}

func (r *receiver) summarize(err error) {
	switch {
	case r.asJSON || r.output.raw() && r.received > 0:
	case r.acked > 0:
		r.notef("SETTLED %s.", plural(r.acked, "message"))
	case r.received > 0 && !r.ack:
		r.notef("Not settled. Use 'waybill settle ack RECEIPT' before the lease ends, or receive with --ack.")
	case r.received == 0 && err == nil:
		r.notef("No messages.")
	}
}
