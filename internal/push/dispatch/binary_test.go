package dispatch_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/faultkit/procs"
	"github.com/waybill/waybill/internal/push/adapters"
	"github.com/waybill/waybill/internal/push/pushtest"
)

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func configFile(t *testing.T, settings adapters.Settings, providers ...adapters.Config) string {
	return writeFile(t, string(rig.Must(yaml.Marshal(map[string]any{"providers": providers, "push": settings}))(t))+
		"topics: [{name: orders}]\nsubscriptions: [{name: hook, topic: orders, push: {provider: webhook}}]\n")
}

// waybill runs the binary, and requires its exit status and some phrases.
func waybill(t *testing.T, status int, args []string, phrases ...string) {
	t.Helper()
	command := exec.CommandContext(rig.Context(t), rig.Must(procs.WaybillBinary())(t), args...)
	command.Dir = t.TempDir()
	output, _ := command.CombinedOutput()
	if got := command.ProcessState.ExitCode(); got != status {
		t.Fatalf("%q ended with %d, want %d:\n%s", args, got, status, output)
	}
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(string(output)), " "), phrase) {
			t.Errorf("%q did not say %q:\n%s", args, phrase, output)
		}
	}
}

func TestEveryProviderThroughTheBinary(t *testing.T) {
	t.Parallel()
	servers := map[string]*pushtest.Server{}
	var providers []adapters.Config
	for _, kind := range adapters.Types() {
		servers[kind] = receiver(t, kind)
		providers = append(providers, servers[kind].Config)
	}
	same(t, "types", len(servers), 7)
	instance := rig.Must(procs.ForTest(t).StartWaybill(rig.Context(t), "", "--config", configFile(t, pushtest.Settings(), providers...)))(t)
	run := func(status int, line string, phrases ...string) {
		t.Helper()
		waybill(t, status, append(strings.Fields(line), "--server", instance.Addr, "--timeout", "1m"), phrases...)
	}
	args := []string{"notify", "--server", instance.Addr, "--timeout", "1m", "--id", "all", "--title", "Shipped", "--body", "On its way", "--expire-in", "1h"}
	for kind, server := range servers {
		server.Enqueue(pushtest.Step{Answer: pushtest.Unavailable, Status: map[string]int{"ses": 429}[kind], Header: map[string][]string{"Retry-After": {"0"}}})
		args = append(args, "--to", kind+"="+kind+":"+server.Address)
	}
	waybill(t, 0, args, "CONFIRMED all", "waybill push watch waybill.notifications all")
	run(0, "push watch waybill.notifications all", "ACCEPTED all to apns")
	for kind, server := range servers {
		if got := server.Accepted(); len(got) != 1 || server.Requests() != 2 || strings.TrimSpace(got[0].Content.Body) != "On its way" {
			t.Errorf("%s accepted %+v of %d requests", kind, got, server.Requests())
		}
		if strings.Contains(instance.Log(), server.Address) || strings.Contains(instance.Log(), server.Secret) {
			t.Errorf("the log has the address or secret of %s", kind)
		}
	}
	run(0, "push providers", "smtp smtp ok 0 1 1 0")
	run(0, "push show waybill.notifications all --recipient twilio", "REJECTED (transient)", "twilio ACCEPTED")

	servers["twilio"].Enqueue(unknown)
	servers["smtp"].Enqueue(loseReply)
	file := writeFile(t, "\ufeff"+`{"id": "doubt", "content": {"body": "Hi"}, "recipients": [{"id": "customer-7", "contactPoints": [`+
		`{"provider": "twilio", "address": "`+servers["twilio"].Address+`"}, {"provider": "smtp", "address": "`+servers["smtp"].Address+"\"}]}]}\r\n")
	run(0, "notify --file "+file)
	run(4, "push watch waybill.notifications doubt", "PARKED doubt to customer-7")
	run(0, "push list --state parked", "waybill.notifications doubt customer-7 parked ambiguous smtp 2")
	run(0, "push invalid-contacts", "doubt customer-7 "+servers["twilio"].Address)
	run(0, "push clear-contact --provider twilio --address "+servers["twilio"].Address, "Cleared")
	run(0, "push mark-not-delivered waybill.notifications --all", "FAILED doubt to customer-7")
	run(1, "push mark-delivered waybill.notifications doubt", "the delivery is failed")
	run(0, "push resend waybill.notifications doubt")
	run(0, "push watch waybill.notifications doubt")
	run(0, "lookup waybill.notifications doubt", "HELD")
	run(3, "notify --id bad --body Hi --to sms:1", "which has: apns, fcm")

	run(0, "subscription create second --topic orders --push webhook")
	run(0, "subscription show second", "push to webhook", "parked 0")
	run(1, "receive second", "is pushed by Waybill")
}

func TestAnIntentLeftByACrashIsParked(t *testing.T) {
	t.Parallel()
	hook, settings := receiver(t, "webhook"), pushtest.Settings()
	hook.Config.Timeout, settings.LeaseMargin = 2*time.Second, time.Second
	hook.Enqueue(pushtest.Step{Hold: make(chan struct{})})
	instance := rig.Must(procs.ForTest(t).StartWaybill(rig.Context(t), "", "--config", configFile(t, settings, hook.Config)))(t)
	u := userAt(t, instance.Addr)
	u.publish("", "a")
	rig.Must(hook.WaitAccepted(u.ctx, 1))(t)
	instance.Kill()
	u.check(instance.Restart(u.ctx))
	changes := all(t, u.WatchPushDeliveries(u.ctx, "hook", "a"))
	last := changes[len(changes)-1]
	same(t, "after the crash", []any{last.GetState(), last.GetAmbiguousAttempt(), hook.Requests()}, []any{parked, true, 1})
}

func TestABadProviderStopsStartUpWithItsCause(t *testing.T) {
	t.Parallel()
	good := adapters.Config{Name: "webhook", Type: "webhook", URL: "https://shop.example", SecretFile: writeFile(t, "whsec_c2VjcmV0\n"), ReceiverDeduplicates: new(false)}
	waybill(t, 0, []string{"config", "check", configFile(t, adapters.Settings{}, good)})
	for cause, spoil := range map[string]func(*adapters.Config){
		`unknown type "pigeon"`:             func(c *adapters.Config) { c.Type = "pigeon" },
		"PUSH_TEST_UNSET":                   func(c *adapters.Config) { c.SecretFile, c.SecretEnv = "", "PUSH_TEST_UNSET" },
		"receiver_deduplicates is required": func(c *adapters.Config) { c.ReceiverDeduplicates = nil },
		`provider "webhook" is not in`:      func(c *adapters.Config) { c.Name = "shop" },
	} {
		bad := good
		spoil(&bad)
		file := configFile(t, adapters.Settings{}, bad)
		waybill(t, 2, []string{"config", "check", file}, cause, ": line ")
		waybill(t, 2, []string{"serve", "--listen", "127.0.0.1:0", "--http", "off", "--config", file}, cause)
	}
}
