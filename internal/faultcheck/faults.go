package faultcheck

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/faultkit/procs"
	"github.com/waybill/waybill/internal/faultkit/proxy"
	"github.com/waybill/waybill/publish"
)

// appendSubjects begins the subject of every append.
const appendSubjects = "waybill.log."

// fault breaks something, and mends it before it returns.
type fault struct {
	name string
	// nodes is how many external NATS nodes it needs.
	nodes  int
	onWire bool
	inject func(context.Context, *strike) error
}

var faults = []fault{
	{name: "waybill-kill", inject: outage(theVictim, kill)},
	{name: "waybill-freeze", inject: outage(theVictim, freeze)},
	{name: "waybill-rolling-restart", inject: rollWaybill},
	{name: "topic-full", inject: fillTopic},
	{name: "journal-unwritable", inject: breakJournal},
	{name: "grpc-cut-before-request", onWire: true, inject: trap(front, proxy.CutBeforeRequest)},
	{name: "grpc-cut-mid-request", onWire: true, inject: trap(front, proxy.CutMidRequest)},
	{name: "grpc-cut-before-reply", onWire: true, inject: trap(front, proxy.CutBeforeReply)},
	{name: "grpc-late-request", onWire: true, inject: trap(front, proxy.StrandRequest)},

	{name: "nats-kill", nodes: 1, inject: outage(someNodes(1), kill)},
	{name: "nats-freeze", nodes: 1, inject: outage(someNodes(1), freeze)},
	{name: "nats-rolling-restart", nodes: 1, inject: rollNATS},
	{name: "nats-cut-before-request", nodes: 1, onWire: true, inject: trap(back, proxy.CutBeforeRequest)},
	{name: "nats-cut-mid-request", nodes: 1, onWire: true, inject: trap(back, proxy.CutMidRequest)},
	{name: "nats-cut-before-reply", nodes: 1, onWire: true, inject: trap(back, proxy.CutBeforeReply)},
	{name: "nats-late-request", nodes: 1, onWire: true, inject: trap(back, proxy.StrandRequest)},
	{name: "nats-partition", nodes: 1, onWire: true, inject: partition},
	{name: "everything-kill", nodes: 1, inject: outage(everything, kill)},

	{name: "leader-step-down", nodes: 3, inject: stepDown},
	{name: "deposed-leader", nodes: 3, inject: answerAsDeposedLeader},
	{name: "cluster-partition", nodes: 3, inject: splitCluster},
	{name: "quorum-kill", nodes: 3, inject: outage(someNodes(2), kill)},
	{name: "quorum-freeze", nodes: 3, inject: outage(someNodes(2), freeze)},
}

func theVictim(s *strike) []*procs.Process  { return []*procs.Process{s.victim.Process} }
func everything(s *strike) []*procs.Process { return s.lab.Processes() }

// someNodes picks at random. The logs' leaders are spread over the nodes, so any node is likely to lead some.
func someNodes(count int) func(*strike) []*procs.Process {
	return func(s *strike) (chosen []*procs.Process) {
		for _, i := range s.Perm(len(s.nodes()))[:count] {
			chosen = append(chosen, s.nodes()[i].Process)
		}
		return chosen
	}
}

// ailment is a way to take a process out, and the way to bring it back.
type ailment struct{ begin, end func(*procs.Process) error }

var (
	kill   = ailment{func(p *procs.Process) error { p.Kill(); return nil }, (*procs.Process).Start}
	freeze = ailment{(*procs.Process).Freeze, (*procs.Process).Thaw}
)

func outage(choose func(*strike) []*procs.Process, how ailment) func(context.Context, *strike) error {
	return func(ctx context.Context, s *strike) (err error) {
		victims := choose(s)
		for _, victim := range victims {
			err = errors.Join(err, how.begin(victim))
		}
		sleep(ctx, s.outage)
		for _, victim := range victims {
			err = errors.Join(err, how.end(victim))
		}
		return err
	}
}

func rollWaybill(ctx context.Context, s *strike) error {
	for _, in := range s.instances {
		if err := in.Terminate(ctx); err != nil {
			return fmt.Errorf("%s did not stop cleanly: %w", in.Name, err)
		}
		if err := in.Restart(ctx); err != nil {
			return err
		}
	}
	return nil
}

func rollNATS(ctx context.Context, s *strike) error {
	for _, node := range s.nodes() {
		// The exit status is the broker's business, and Restart deals with a node that is still up.
		_ = node.Terminate(ctx)
		if err := node.Restart(ctx); err != nil {
			return err
		}
	}
	return nil
}

func stepDown(ctx context.Context, s *strike) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	leaders, _ := s.nats.Leaders(ctx)
	outcome := errMissed
	for _, stream := range slices.Sorted(maps.Keys(leaders)) {
		if s.nats.StepDown(ctx, stream) == nil {
			outcome = nil
		}
	}
	return outcome
}

// splitCluster cuts a node off from its peers, silently or not, for about as long as they need to elect new leaders.
func splitCluster(ctx context.Context, s *strike) error {
	routes := hop(pick(s.dice, s.nodes()...).Routes)
	routes.each(pick(s.dice, (*proxy.Proxy).Freeze, (*proxy.Proxy).Refuse))
	sleep(ctx, s.LongestOutage+s.outage)
	routes.each((*proxy.Proxy).Thaw)
	routes.each((*proxy.Proxy).Accept)
	return nil
}

// answerAsDeposedLeader stands in for a leader that has not yet heard of its successor. Both then get each append, and
// the old one refuses, since it checks the guard against its own log without asking a quorum. Real processes are in
// that state for too short a time to be caught by chance.
func answerAsDeposedLeader(ctx context.Context, s *strike) error {
	conn, err := nats.Connect(s.nats.URL())
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Subscribe(appendSubjects+"*", func(write *nats.Msg) {
		if expected, err := strconv.Atoi(write.Header.Get(nats.ExpectedLastSeqHdr)); err == nil && write.Reply != "" {
			_ = write.Respond(fmt.Appendf(nil, `{"error":{"code":400,"err_code":10071,"description":"wrong last sequence: %d"}}`, expected+1))
		}
	})
	sleep(ctx, s.outage)
	return err
}

// fillTopic lowers a topic's cap to about what it holds, until a publish has been refused for it.
func fillTopic(ctx context.Context, s *strike) error {
	name := pick(s.dice, bulk, pipeline)
	setCap := func(capOf func(held uint64) uint64) error {
		return s.await(ctx, "the cap of "+name+" is changed", func(ctx context.Context) error {
			topic, err := s.victim.direct.GetTopic(ctx, name)
			if err == nil {
				_, err = s.victim.direct.UpdateTopic(ctx, &client.Topic{Name: name, MaxMessages: capOf(topic.GetState().GetMessages())}, "max_messages")
			}
			return err
		})
	}
	if err := setCap(func(held uint64) uint64 { return held + 10 }); err != nil {
		return err
	}
	if err := s.await(ctx, name+" is full", func(ctx context.Context) error {
		if failure := s.probe(ctx, s.victim, name); failure.Code() != publish.CodeTopicFull {
			return errors.New("it is not")
		}
		return nil
	}); err != nil {
		return err
	}
	sleep(ctx, s.outage)
	return setCap(func(uint64) uint64 { return 0 })
}

// breakJournal fails all of an instance's file writes, and cuts it off from the broker so that it needs its journal.
// An embedded broker shares the fault, as it would a full disk.
func breakJournal(ctx context.Context, s *strike) error {
	mend, err := s.victim.BreakWrites()
	if err != nil {
		return err
	}
	s.victim.back.each((*proxy.Proxy).Refuse)
	sleep(ctx, s.outage+s.LongestOutage/8)
	s.victim.back.each((*proxy.Proxy).Accept)
	return mend()
}

// side picks a hop of an instance, and the text of the requests to go for.
type side func(*strike) (hop, string)

func front(s *strike) (hop, string) {
	return s.victim.front, pick(s.dice, callPrefix, callPrefix, "")
}

func back(s *strike) (hop, string) {
	return s.victim.back, pick(s.dice, appendSubjects, callPrefix, callPrefix, "")
}

// trap waits until the fault has caught a request. Half of the time the connection stays down afterwards.
func trap(choose side, action proxy.Action) func(context.Context, *strike) error {
	return func(ctx context.Context, s *strike) error {
		h, containing := choose(s)
		armed, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		spec, sprung := proxy.Fault{Action: action, Containing: containing, ThenRefuse: s.oneIn(2)}, make(chan struct{}, len(h))
		var traps []*proxy.Trap
		for _, p := range h {
			t := p.Arm(spec)
			traps = append(traps, t)
			go func() {
				select {
				case <-t.Sprung():
					sprung <- struct{}{}
				case <-armed.Done():
				}
			}()
		}
		outcome := errMissed
		select {
		case <-sprung:
			outcome = nil
			if spec.ThenRefuse || action == proxy.StrandRequest {
				sleep(ctx, s.outage)
			}
		case <-armed.Done():
		}
		for _, t := range traps {
			t.Release()
		}
		h.each((*proxy.Proxy).Accept)
		return outcome
	}
}

// partition stops all traffic between an instance and the broker, and lets it arrive late.
func partition(ctx context.Context, s *strike) error {
	s.victim.back.each((*proxy.Proxy).Freeze)
	sleep(ctx, s.outage)
	s.victim.back.each((*proxy.Proxy).Thaw)
	return nil
}
