package faultcheck

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/faultcheck/check"
	"github.com/waybill/waybill/internal/faultkit/procs"
)

const (
	// bulk takes most of the load, and the publishes that race each other.
	bulk = "bulk"
	// pipeline has ordering keys, schedules and expiries.
	pipeline = "pipeline"
	// trimmed has the same, and forgets messages within seconds of their settlement.
	trimmed = "trimmed"

	lease         = 600 * time.Millisecond
	maxDeliveries = 4
	rareLabel     = "rare"
)

var topicNames = []string{bulk, pipeline, trimmed, pushed}

// subscriptionPlan is a subscription, and the receivers that share it.
type subscriptionPlan struct {
	name, topic string
	// label, if set, is what the filter passes.
	label string
	// hiddenReleases is for receivers that release deliveries without recording it.
	hiddenReleases bool
	receivers      []step
}

var subscriptionPlans = []subscriptionPlan{
	{name: "bulk-all", topic: bulk, receivers: []step{receiveByCall, receiveByStream, receiveByStream}},
	{name: "bulk-rare", topic: bulk, label: rareLabel, receivers: []step{receiveByCall}},
	{name: "pipeline-raw", topic: pipeline, receivers: []step{receiveByCall, receiveByStream}},
	{name: "pipeline-sdk", topic: pipeline, hiddenReleases: true, receivers: []step{receiveBySDK, receiveBySDK}},
	{name: "trimmed-all", topic: trimmed, receivers: []step{receiveByCall, receiveByStream}},
	{name: "trimmed-rare", topic: trimmed, label: rareLabel, receivers: []step{receiveByCall}},
}

// workload is a client that is not a receiver. It rests for about that long between its steps.
type workload struct {
	topic string
	step  step
	rest  time.Duration
}

var workloads = []workload{
	{bulk, publishPlain(1, rawUnary, sdkUnary), 20 * time.Millisecond},
	{bulk, publishPlain(200, rawBatch), 100 * time.Millisecond},
	{bulk, publishPlain(200, sdkBatch, sdkPublisher), 100 * time.Millisecond},
	{bulk, publishPlain(20, rawAtomic, sdkAtomic), 100 * time.Millisecond},
	{bulk, publishStream, 300 * time.Millisecond},
	{bulk, publishLarge, 6 * time.Second},
	{bulk, raceForAnID, 40 * time.Millisecond},
	{bulk, publishAgain, 80 * time.Millisecond},
	{bulk, resolveSome, time.Second},
	{pipeline, publishKeyed(rawBatch, sdkBatch, sdkPublisher), 150 * time.Millisecond},
	{pipeline, publishScheduled, 150 * time.Millisecond},
	{pipeline, redriveSome, time.Second},
	// The SDK's attempts cannot be told apart, which the checker needs where ids are forgotten.
	{trimmed, publishKeyed(rawBatch, rawAtomic), 150 * time.Millisecond},
	{trimmed, publishScheduled, 150 * time.Millisecond},
	{trimmed, redriveSome, time.Second},
	{pushed, publishKeyed(rawBatch, sdkBatch), 200 * time.Millisecond},
	{client.Notifications, notify, 50 * time.Millisecond},
	{pushed, resolveParked, 500 * time.Millisecond},
}

// define creates the topics and subscriptions.
func (r *run) define(ctx context.Context) error {
	admin := r.instances[0].direct
	for _, name := range topicNames {
		topic, window := &check.Topic{Name: name}, time.Hour
		if name == trimmed {
			window = time.Second + r.LongestOutage
			topic.RetryWindow = window
		}
		r.topics[name], r.history.Topics = topic, append(r.history.Topics, topic)
		settings := &client.Topic{Name: name, RetryWindow: durationpb.New(window), Retention: durationpb.New(window)}
		if err := create(ctx, admin.CreateTopic, settings); err != nil {
			return err
		}
	}
	for _, plan := range subscriptionPlans {
		subscription := &check.Subscription{Name: plan.name, MaxDeliveries: maxDeliveries, Label: plan.label, HiddenReleases: plan.hiddenReleases}
		r.subscriptions[plan.name] = subscription
		r.topics[plan.topic].Subscriptions = append(r.topics[plan.topic].Subscriptions, subscription)
		settings := &client.Subscription{
			Name: plan.name, Topic: plan.topic, Lease: durationpb.New(lease), MaxDeliveries: maxDeliveries, Backoff: durationpb.New(10 * time.Millisecond),
		}
		if plan.label != "" {
			settings.Filter = fmt.Sprintf("attributes.%s == %q", labelAttribute, plan.label)
		}
		if err := create(ctx, admin.CreateSubscription, settings); err != nil {
			return err
		}
	}
	if err := create(ctx, admin.CreateSubscription, &client.Subscription{Name: pushed, Topic: pushed, Push: &waybillv1.PushTarget{Provider: "first"}}); err != nil {
		return err
	}
	return r.awaitService(ctx)
}

func create[Settings any](ctx context.Context, call func(context.Context, Settings) (Settings, error), settings Settings) error {
	return procs.Await(ctx, func(ctx context.Context) error {
		if _, err := call(ctx, settings); !errors.Is(err, client.ErrAlreadyExists) {
			return err
		}
		return nil
	})
}

func (r *run) startWorkloads() {
	hired := uint64(0)
	hire := func(topic, subscription string) *worker {
		hired++
		return &worker{run: r, number: hired, dice: dice{rand.New(rand.NewPCG(r.Seed, hired))}, topic: topic, subscription: subscription}
	}
	for _, load := range workloads {
		w := hire(load.topic, "")
		r.senders.repeat(func(ctx context.Context) {
			load.step(ctx, w)
			w.rest(ctx, load.rest)
		})
	}
	for _, plan := range subscriptionPlans {
		for _, receive := range plan.receivers {
			w := hire(plan.topic, plan.name)
			r.receivers.repeat(func(ctx context.Context) {
				receive(ctx, w)
				sleep(ctx, 10*time.Millisecond)
			})
		}
	}
}
