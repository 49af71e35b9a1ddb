package app_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/push/pushtest"
)

// awaitMetrics scrapes until there is a sample that starts with each of the lines.
func awaitMetrics(t *testing.T, instance *rig.Instance, lines ...string) (page string) {
	t.Helper()
	rig.Eventually(t, func(context.Context) error {
		_, page = get(t, instance.App.HTTPAddr(), "/metrics")
		for _, line := range lines {
			if !strings.Contains(page, "\n"+line+"\n") {
				return fmt.Errorf("no %s in:\n%s", line, page)
			}
		}
		return nil
	})
	return page
}

func TestMetricsFollowOutcomesAndState(t *testing.T) {
	t.Parallel()
	link, url := unreachableNATS(t, rig.NATS(t).Addr().String())
	link.Accept()
	ctx := rig.Context(t)
	config := longLeases(shop(t, url))
	config.Providers = append(config.Providers, pushtest.Start(t, "webhook").Config)
	instance, c := launch(t, config)
	fill(t, c, instance.App.Addr())
	rig.Must(c.CreateTopic(ctx, &client.Topic{Name: "events"}))(t)
	rig.Must(c.CreateSubscription(ctx, &client.Subscription{Name: "hook", Topic: "events", Push: &waybillv1.PushTarget{Provider: "webhook"}}))(t)
	rig.Must(c.UpdateTopic(ctx, &client.Topic{Name: "orders", MaxMessages: 8}, "max_messages"))(t)
	_, _ = c.Publish(ctx, "made-up", client.Message{ID: "a"})
	_, _ = c.Ack(ctx, "made-up")
	page := awaitMetrics(t, instance,
		`waybill_publishes_total{completion="confirmed",topic="orders"} 4`, `waybill_publishes_total{completion="rejected",topic="orders"} 1`,
		`waybill_publishes_total{completion="ambiguous",topic="orders"} 1`, `waybill_publishes_total{completion="rejected",topic=""} 1`,
		`waybill_publish_failures_total{code="ID_CONFLICT"} 1`, `waybill_publish_duration_seconds_count 7`,
		`waybill_unresolved_publishes{topic="orders"} 1`, `waybill_topic_fill_ratio{topic="orders"} 0.5`,
		`waybill_deliveries_total{subscription="billing"} 3`, `waybill_settlements_total{completion="settled",subscription="billing"} 2`,
		`waybill_settlement_failures_total{code="RECEIPT_INVALID"} 1`, `waybill_subscription_backlog{subscription="billing",topic="orders"} 2`,
		`waybill_subscription_dead_letters{subscription="billing",topic="orders"} 1`, `waybill_subscription_in_flight{subscription="billing",topic="orders"} 1`,
		`waybill_push_deliveries{state="parked",subscription="hook"} 0`, `waybill_push_invalid_contacts 0`, `waybill_ready 1`, `waybill_state_complete 1`)
	if strings.Contains(page, "made-up") || strings.Contains(page, `age_seconds{subscription="billing",topic="orders"} 0`+"\n") {
		t.Errorf("a caller's text became a label, or the backlog has no age:\n%s", page)
	}
	wantAlertsAndManualToMatch(t, page)

	link.Refuse()
	link.CutAll()
	page = awaitMetrics(t, instance, `waybill_ready 0`, `waybill_state_complete 0`, `waybill_unresolved_publishes{topic="orders"} 1`)
	if strings.Contains(page, "waybill_subscription_backlog") {
		t.Error("a backlog is reported without the broker")
	}
}

func TestTheSeriesOfADeletedTopicGo(t *testing.T) {
	t.Parallel()
	instance, c := launch(t, shop(t, ""))
	awaitMetrics(t, instance, `waybill_publishes_total{completion="ambiguous",topic="orders"} 0`)
	check(t, c.DeleteTopic(rig.Context(t), "orders", true))
	rig.Eventually(t, func(context.Context) error {
		if _, page := get(t, instance.App.HTTPAddr(), "/metrics"); strings.Contains(page, `"orders"`) || strings.Contains(page, `"billing"`) {
			return fmt.Errorf("still there:\n%s", page)
		}
		return nil
	})
}

func wantAlertsAndManualToMatch(t *testing.T, page string) {
	var alerts struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}
	check(t, yaml.Unmarshal(rig.Must(os.ReadFile("../../deploy/alerts.yml"))(t), &alerts))
	for _, rule := range alerts.Groups[0].Rules {
		for _, selector := range regexp.MustCompile(`(waybill_\w+)(?:\{(.*?)\})?`).FindAllStringSubmatch(rule.Expr, -1) {
			if !regexp.MustCompile(`(?m)^` + selector[1] + `\b.*` + regexp.QuoteMeta(selector[2])).MatchString(page) {
				t.Errorf("%s uses %s, which is not exposed", rule.Alert, selector[0])
			}
		}
	}
	manual := string(rig.Must(os.ReadFile("../../docs/operations.md"))(t))
	for _, metric := range regexp.MustCompile(`# TYPE (waybill_\w+)`).FindAllStringSubmatch(page, -1) {
		if !strings.Contains(manual, "`"+metric[1]+"`") {
			t.Errorf("the manual does not list %s", metric[1])
		}
	}
}

func TestMetricsAreNotServedUnderAForeignName(t *testing.T) {
	t.Parallel()
	instance, _ := launch(t, shop(t, ""))
	request := rig.Must(http.NewRequest(http.MethodGet, "http://"+instance.App.HTTPAddr()+"/metrics", nil))(t)
	request.Host = "rebound.example"
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusForbidden {
		t.Errorf("status %d", response.StatusCode)
	}
}
