package replica

import (
	"testing"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/publish"
)

func TestDoubtLastsUntilAnotherRecordTakesItsSequence(t *testing.T) {
	outrunOnOneNode := broker.Ending{Outrun: true, Transmission: publish.Transmitted, Failure: publish.CodeBrokerRefused.Failure("")}
	outrunOnCluster := broker.Ending{Outrun: true, Transmission: publish.Transmitted, Failure: publish.CodeBrokerError.Failure("")}
	for name, c := range map[string]struct {
		ending    broker.Ending
		appendsAt []uint64
		taken     uint64
		inDoubt   bool
	}{
		"one node's refusal is final":       {outrunOnOneNode, []uint64{5}, 4, false},
		"a cluster's refusal is not":        {outrunOnCluster, []uint64{5}, 4, true},
		"until the log bears it out":        {outrunOnCluster, []uint64{5, 5}, 5, false},
		"for every append that was doubted": {outrunOnCluster, []uint64{5, 6}, 5, true},
	} {
		var q queue[int]
		ticket := &Ticket[int]{ctx: t.Context(), queue: &q, done: make(chan struct{})}
		q.push(ticket)
		for _, sequence := range c.appendsAt {
			q.putBack(q.claim(1, 0), sequence, c.ending)
		}
		q.acquit(c.taken)
		q.close(publish.CodeShuttingDown.Failure(""))
		if got := ticket.Wait().InDoubt(); got != c.inDoubt {
			t.Errorf("%s: in doubt is %v", name, got)
		}
	}
}
