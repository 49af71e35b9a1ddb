package rows

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/waybill/waybill/bench/load"
	"github.com/waybill/waybill/bench/peer"
	"github.com/waybill/waybill/bench/result"
	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/faultkit/procs"
)

const (
	// webhookConcurrency is a provider's default.
	webhookConcurrency = 64
	// webhookBacklog is how many messages a round pushes for each second of its length.
	webhookBacklog = 15_000

	webhookConfig = `push: {allow_networks: [127.0.0.1/32]}
providers: [{name: hook, type: webhook, url: "http://%s/", secret_env: HOOK_SECRET, receiver_deduplicates: false}]
`
)

// webhookRate compares a push subscription with a bare HTTP client that stores and signs nothing.
func webhookRate(c *cell) []side {
	receiver := c.startPeer("receiver", peer.Webhook).address
	return append(c.compare(pushing(receiver, 0), c.waybillPushingTo(receiver)), c.compare(posting(receiver), &system{name: "net/http"})...)
}

// webhookBehindRetries compares a push subscription on which many retries wait with one on which none do.
func webhookBehindRetries(c *cell) []side {
	receiver := c.startPeer("receiver", peer.Webhook).address
	return append(c.compare(pushing(receiver, 100_000), c.waybillPushingTo(receiver)),
		c.compare(pushing(receiver, 0), c.waybillPushingTo(receiver).named("none waiting"))...)
}

// waybillPushingTo has a broker of its own, so that no other instance shares its work.
func (c *cell) waybillPushingTo(receiver string) *system {
	path := filepath.Join(c.Dir, "webhook.yaml")
	c.ok(os.WriteFile(path, fmt.Appendf(nil, webhookConfig, receiver), 0o600))
	return c.waybillOnOwnBroker(launch{args: []string{"--config", path}, env: []string{"HOOK_SECRET=whsec_YmVuY2htYXJr"}})
}

// pushing times one subscription as it works off a new backlog in each round.
func pushing(receiver string, waiting int) shape {
	return func(c *cell, s *system) side {
		refused := c.source
		refused.Decorate = func(_ int, message *waybillv1.Message) { message.ContentType = peer.ComeBackLater }
		topic, next := c.filledTopic(s, refused, waiting), waiting
		_, err := s.client.CreateSubscription(c.ctx, &client.Subscription{Name: topic, Topic: topic, Push: &waybillv1.PushTarget{Provider: "hook"}})
		_ = c.ok(err) && c.ok(procs.Await(c.ctx, func(ctx context.Context) error {
			providers, err := s.client.ListProviders(ctx)
			if err != nil {
				return err
			}
			return checkCount("refused messages", providers[0].GetRejected(), waiting)
		}))
		return side{s.name, func(duration time.Duration) (result.Figures, error) {
			count := int(duration.Seconds()*webhookBacklog) + 1
			before, err := acceptedBy(receiver)
			if err = cmp.Or(err, s.client.PauseSubscription(c.ctx, topic), s.Fill(c.ctx, topic, c.source, next, count)); err != nil {
				return nil, err
			}
			next += count
			figures, _, err := c.observe(s, func() *load.Meter { return load.Until(0, count) }, func(meter *load.Meter) error {
				start := time.Now()
				err := cmp.Or(s.client.ResumeSubscription(c.ctx, topic), awaitAccepted(c.ctx, receiver, before+count))
				meter.Record(count, start)
				return err
			})
			if err != nil {
				return nil, err
			}
			// The round is one measurement, which says nothing of a message's latency.
			delete(figures, result.P50)
			delete(figures, result.P99)
			return figures, checkPushed(c.ctx, s, topic, waiting, receiver, before+count)
		}}
	}
}

// checkPushed waits until only the retries are left, and checks that nothing was parked or arrived twice.
func checkPushed(ctx context.Context, s *system, subscription string, waiting int, receiver string, wanted int) error {
	var state *waybillv1.SubscriptionState
	if err := procs.Await(ctx, func(ctx context.Context) error {
		found, err := s.client.GetSubscription(ctx, subscription)
		state = found.GetState()
		return cmp.Or(err, checkCount("unsettled messages", state.GetBacklog(), waiting))
	}); err != nil {
		return err
	}
	accepted, err := acceptedBy(receiver)
	return cmp.Or(err, checkCount("accepted messages", uint64(accepted), wanted), checkCount("parked and dead messages", state.GetParked()+state.GetDeadLetters(), 0))
}

func acceptedBy(receiver string) (count int, err error) {
	response, err := http.Get("http://" + receiver)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = fmt.Fscan(response.Body, &count)
	return count, err
}

func awaitAccepted(ctx context.Context, receiver string, wanted int) error {
	for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		if count, err := acceptedBy(receiver); err != nil || count >= wanted {
			return err
		}
	}
	return context.Cause(ctx)
}

func posting(receiver string) shape {
	return func(c *cell, s *system) side {
		bare, body := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: webhookConcurrency}}, c.source.Message(0).GetData()
		c.undo = append(c.undo, bare.CloseIdleConnections)
		post := func(meter *load.Meter) error {
			for {
				start := time.Now()
				response, err := bare.Post("http://"+receiver, "application/octet-stream", bytes.NewReader(body))
				if err != nil {
					return err
				}
				if _ = response.Body.Close(); response.StatusCode != http.StatusNoContent {
					return fmt.Errorf("the receiver answered %s", response.Status)
				}
				if !meter.Record(1, start) {
					return nil
				}
			}
		}
		return side{s.name, func(duration time.Duration) (result.Figures, error) {
			figures, _, err := c.observe(s, func() *load.Meter { return load.Start(duration, 0, roundMessages) }, func(meter *load.Meter) error {
				return load.Each(c.ctx, webhookConcurrency, func(context.Context, int) error { return post(meter) })
			})
			return figures, err
		}}
	}
}
