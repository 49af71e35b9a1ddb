package faultcheck

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/faultkit/procs"
	"github.com/waybill/waybill/internal/faultkit/proxy"
)

// system is the deployment under test, with a proxy on every hop.
type system struct {
	lab *procs.Lab
	// nats is nil in the embedded mode.
	nats      *procs.NATS
	instances []*instance
	clients   []*client.Client
	webhook   *webhook
}

type instance struct {
	*procs.Waybill
	// front carries the clients' calls, and back the instance's connection to whichever node it chooses.
	front, back hop
	// once makes single attempts through the proxy.
	once *client.Client
	// sdk retries as users' clients do, and moves to the other instance when this one is gone.
	sdk *client.Client
	// direct makes single attempts past the proxy, for the harness's own questions.
	direct *client.Client
}

// hop is the proxies that one connection may run through.
type hop []*proxy.Proxy

func (h hop) each(do func(*proxy.Proxy)) {
	for _, p := range h {
		do(p)
	}
}

func (s *system) start(ctx context.Context, mode Mode) (err error) {
	if mode.Nodes > 0 {
		if s.nats, err = s.lab.StartSplittableNATS(ctx, mode.Nodes); err != nil {
			return err
		}
	}
	for range mode.Instances {
		if err := s.startInstance(ctx); err != nil {
			return err
		}
	}
	for i, in := range s.instances {
		front, other := in.front[0].Addr(), s.instances[(i+1)%len(s.instances)].front[0].Addr()
		if in.once, err = s.dial(front, client.Retry{MaxAttempts: 1}); err != nil {
			return err
		}
		if in.direct, err = s.dial(in.Addr, client.Retry{MaxAttempts: 1}); err != nil {
			return err
		}
		if in.sdk, err = s.dial(front+","+other, client.Retry{}); err != nil {
			return err
		}
	}
	return nil
}

func (s *system) startInstance(ctx context.Context) (err error) {
	in := &instance{}
	var urls []string
	for _, node := range s.nodes() {
		p, err := s.lab.StartProxy(node.Addr, proxy.NATS)
		if err != nil {
			return err
		}
		in.back, urls = append(in.back, p), append(urls, "nats://"+p.Addr())
	}
	if in.Waybill, err = s.lab.StartWaybill(ctx, strings.Join(urls, ","), "--config", s.webhook.configFile()); err != nil {
		return err
	}
	front, err := s.lab.StartProxy(in.Addr, proxy.GRPC)
	in.front, s.instances = hop{front}, append(s.instances, in)
	return err
}

func (s *system) dial(address string, retry client.Retry) (*client.Client, error) {
	// Quick reconnection keeps the load on while the faults follow each other closely.
	eager := grpc.WithConnectParams(grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.5, MaxDelay: 100 * time.Millisecond},
		MinConnectTimeout: 10 * time.Second,
	})
	c, err := client.New(address, client.WithRetry(retry), client.WithDialOptions(eager))
	if err == nil {
		s.clients = append(s.clients, c)
	}
	return c, err
}

func (s *system) nodes() []*procs.Node {
	if s.nats == nil {
		return nil
	}
	return s.nats.Nodes
}

// crashed names a process that is down. It is called between faults, when all should be up.
func (s *system) crashed() error {
	for _, process := range s.lab.Processes() {
		if !process.Running() {
			return fmt.Errorf("%s exited by itself", process.Name)
		}
	}
	return nil
}

// dumpStacks ends the instances in a way that leaves the cause of a hang in their logs.
func (s *system) dumpStacks() {
	for _, in := range s.instances {
		in.Quit()
	}
}

func (s *system) close() {
	for _, c := range s.clients {
		c.Close()
	}
	s.lab.Close()
	if s.webhook != nil {
		s.webhook.close()
	}
}
