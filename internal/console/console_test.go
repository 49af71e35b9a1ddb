package console_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/app"
	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/auth/authtest"
)

const (
	billing = `{"name":"billing"}`
	order   = `{"topic":"orders","message":{"id":"order-1"}}`
)

func TestEveryFileIsServedUnderThePolicy(t *testing.T) {
	t.Parallel()
	b := start(t, "", nil)
	_, header, page := b.request(http.MethodGet, "/", "")
	b.wantIn(header.Get("Content-Security-Policy"), "default-src 'none'", "script-src 'self';", "frame-ancestors 'none'", "trusted-types 'none'")
	b.wantIn(header.Get("Cache-Control"), "no-cache")
	for _, file := range rig.Must(os.ReadDir("assets"))(t) {
		if file.Name() == "index.html" {
			continue
		}
		link := regexp.MustCompile(`assets/\w+/` + regexp.QuoteMeta(file.Name())).FindString(page)
		status, header, content := b.request(http.MethodGet, "/"+link, "")
		if status != http.StatusOK || header.Get("Content-Type") == "" || content != string(rig.Must(os.ReadFile("assets/"+file.Name()))(t)) {
			t.Errorf("%s at %q: status %d, type %q, %d bytes", file.Name(), link, status, header.Get("Content-Type"), len(content))
		}
	}
	if status, _, _ := b.request(http.MethodGet, "/assets/", ""); status != http.StatusNotFound {
		t.Errorf("the directory has status %d", status)
	}
}

func TestOtherSitesAreKeptOut(t *testing.T) {
	t.Parallel()
	b := start(t, "", func(config *app.Config) { config.ConsoleHosts = []string{"Waybill.example:443"} })
	for _, headers := range [][]string{
		{"Sec-Fetch-Site", "cross-site"},
		{"Sec-Fetch-Site", "same-site"},
		{"Origin", "http://127.0.0.1:1"},
		{"Origin", "null"},
		{"Host", "rebound.example", "Origin", "http://rebound.example", "Sec-Fetch-Site", "same-origin"},
		{"Host", "localhost.rebound.example"},
		{"Host", "0.0.0.0"},
	} {
		b.call("PERMISSION_DENIED", "PauseSubscription", billing, headers...)
	}
	b.call("INVALID_ARGUMENT", "PauseSubscription", billing, "Content-Type", "text/plain")
	for _, method := range []string{http.MethodGet, http.MethodOptions} {
		if status, _, _ := b.request(method, "/api/PauseSubscription", billing); status != http.StatusMethodNotAllowed {
			t.Errorf("%s has status %d", method, status)
		}
	}
	for _, host := range []string{"localhost:9", "[::1]:9", "waybill.example"} {
		b.wantIn(b.call("OK", "GetSubscription", billing, "Host", host, "Origin", "http://"+host), `"paused":false`)
	}
	_, _, page := b.request(http.MethodGet, "/", "", "Host", "rebound.example")
	b.wantIn(page, "console_hosts")
}

func TestBadCallsAreRefused(t *testing.T) {
	t.Parallel()
	b := start(t, "", nil)
	b.call("UNIMPLEMENTED", "DeleteTopic", `{"name":"orders"}`)
	b.call("NOT_FOUND", "GetSubscription", `{"name":"missing"}`)
	for _, body := range []string{"", "{", `{"unknown":1}`, billing + strings.Repeat(" ", 2<<20)} {
		b.call("INVALID_ARGUMENT", "GetSubscription", body)
	}
	b.call("INVALID_ARGUMENT", "GetHistory", `{"after":"soon"}`)
	b.call("INVALID_ARGUMENT", "Publish", order, "Waybill-Change", strings.Repeat("k", 65))
	largest := fmt.Sprintf(`{"topic":"orders","message":{"id":"large","data":%q}}`, base64.StdEncoding.EncodeToString(make([]byte, 1<<20)))
	b.wantIn(b.call("OK", "Publish", largest), "PUBLISH_COMPLETION_CONFIRMED")
}

func TestABrowsersSilentRetryDoesNotRunAgain(t *testing.T) {
	t.Parallel()
	b := start(t, "", nil)
	b.call("OK", "PauseSubscription", billing, "Waybill-Change", "first")
	b.call("OK", "ResumeSubscription", billing, "Waybill-Change", "second")
	b.call("ABORTED", "PauseSubscription", billing, "Waybill-Change", "first")
	b.wantIn(b.call("OK", "GetSubscription", billing), `"paused":false`)
}

func TestCallsHaveTheRightsAndTheAuditLogOfGRPC(t *testing.T) {
	t.Parallel()
	authority := authtest.NewAuthority(t)
	secret, entry := auth.NewToken("on-call", time.Time{})
	b := start(t, "", func(config *app.Config) {
		config.Access = auth.Config{TLS: authority.ServerFiles(t), Tokens: []auth.Token{entry}, Grants: []auth.Grant{
			{Callers: []string{"token:on-call"}, Subscriptions: map[string][]string{"billing": {"admin"}}},
			{Callers: []string{"cert:shop"}, Topics: map[string][]string{"orders": {"publish", "inspect"}}},
		}}
	})
	b.origin, b.client.Transport = "https://"+b.instance.App.HTTPAddr(), &http.Transport{TLSClientConfig: authority.ClientTLS(nil)}
	if status, _, _ := b.request(http.MethodGet, "/", "", "Host", "waybill.example"); status != http.StatusOK {
		t.Errorf("the sign-in page has status %d", status)
	}
	for _, method := range []string{"GetSession", "GetHistory", "ListTopics"} {
		b.call("UNAUTHENTICATED", method, "{}")
		b.call("UNAUTHENTICATED", method, "{}", "Authorization", "Bearer "+secret+"x")
	}

	bearer := []string{"Authorization", "Bearer " + secret}
	b.wantIn(b.call("OK", "GetSession", "{}", bearer...), "token:on-call")
	b.wantIn(b.call("OK", "ListTopics", "{}", bearer...), `"topics":[]`)
	b.call("PERMISSION_DENIED", "PeekSubscription", billing, bearer...)
	b.wantIn(b.call("OK", "RedriveDeadLetters", `{"subscription":"billing","selection":{"all":true}}`, bearer...), `"progress"`)

	b.client.Transport = &http.Transport{TLSClientConfig: authority.ClientTLS(authority.Issue(t, "shop"))}
	b.call("PERMISSION_DENIED", "Publish", order, "Sec-Fetch-Site", "cross-site")
	b.wantIn(b.call("OK", "Publish", order), `"duplicate":false`)
	b.wantIn(b.call("OK", "Lookup", `{"topic":"orders","messageId":"order-1"}`), `"producer":"cert:shop"`)

	b.wantIn(b.log.String(),
		"msg=audit method=RedriveDeadLetters caller=token:on-call peer=127.0.0.1:",
		`msg="access refused" method=PeekSubscription caller=token:on-call`,
		`msg="access refused" method=GetSession caller="" peer=127.0.0.1:`)
	if strings.Contains(b.log.String(), secret) {
		t.Error("the token is in the log")
	}
}

type sample struct {
	At                  int64
	Confirmed, Rejected float64
	PublishP99, Backlog *float64
}

// awaitSamples returns those after a time, once the latest meets a condition.
func (b browser) awaitSamples(after int64, condition func(sample) bool) []sample {
	var history struct{ Samples []sample }
	rig.Eventually(b, func(context.Context) error {
		history.Samples = nil
		if err := json.Unmarshal([]byte(b.call("OK", "GetHistory", fmt.Sprintf(`{"after":%d}`, after))), &history); err != nil {
			return err
		}
		return unless(len(history.Samples) > 0 && condition(history.Samples[len(history.Samples)-1]))
	})
	return history.Samples
}

func TestHistoryCountsOutcomesAndNeverInventsABacklog(t *testing.T) {
	t.Parallel()
	nats := rig.NATS(t)
	b := start(t, nats.ClientURL(), nil)
	b.call("OK", "Publish", order)
	b.call("OK", "Publish", `{"topic":"orders","message":{"id":"order-1","data":"eA=="}}`)
	published := time.Now().UnixMilli()
	samples := b.awaitSamples(0, func(s sample) bool { return s.At > published && s.Backlog != nil && *s.Backlog == 1 })
	var confirmed, rejected, slowest float64
	for _, s := range samples {
		if confirmed, rejected = confirmed+s.Confirmed, rejected+s.Rejected; s.PublishP99 != nil {
			slowest = max(slowest, *s.PublishP99)
		}
	}
	if confirmed != 1 || rejected != 1 || slowest == 0 {
		t.Errorf("confirmed %v, rejected %v, slowest %v", confirmed, rejected, slowest)
	}

	nats.Shutdown()
	for _, s := range b.awaitSamples(samples[len(samples)-1].At, func(s sample) bool { return s.Backlog == nil }) {
		if s.Confirmed != 0 || s.PublishP99 != nil {
			t.Errorf("a quiet time has %+v", s)
		}
	}
}
