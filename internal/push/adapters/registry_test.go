package adapters_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/waybill/waybill/internal/push/adapters"
	"github.com/waybill/waybill/internal/push/pushtest"
)

type config = adapters.Config

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func expectBuildError(t *testing.T, want string, configs ...config) {
	t.Helper()
	_, err := adapters.Build(configs, pushtest.Settings(), func(string) string { return "" })
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestBadSettingsNameTheirCause(t *testing.T) {
	t.Parallel()
	junk := writeFile(t, "hunter2!")
	valid := map[string]config{}
	for _, providerType := range adapters.Types() {
		valid[providerType] = pushtest.Start(t, providerType).Config
	}
	for _, c := range []struct {
		base, want string
		change     func(*config)
	}{
		{"webhook", `provider "webhook": unknown type "pigeon"; the types are apns, fcm,`, func(c *config) { c.Type = "pigeon" }},
		{"webhook", "provider name", func(c *config) { c.Name = "" }},
		{"webhook", "receiver_deduplicates is required", func(c *config) { c.ReceiverDeduplicates = nil }},
		{"webhook", "url is required", func(c *config) { c.URL = "" }},
		{"webhook", "url is not an http", func(c *config) { c.URL = "shop.example/hunter2" }},
		{"webhook", "url must not hold a user name", func(c *config) { c.URL = "https://a:hunter2@shop.example" }},
		{"webhook", "secret_env or secret_file is required", func(c *config) { c.SecretFile = "" }},
		{"webhook", "variable SHOP_SECRET is unset", func(c *config) { c.SecretFile, c.SecretEnv = "", "SHOP_SECRET" }},
		{"webhook", "not the secret itself", func(c *config) { c.SecretFile, c.SecretEnv = "", "whsec_hunter2" }},
		{"webhook", "not both", func(c *config) { c.SecretEnv = "X" }},
		{"webhook", "secret_file: cannot open", func(c *config) { c.SecretFile = "whsec_hunter2" }},
		{"webhook", "secret_file: the file is empty", func(c *config) { c.SecretFile = writeFile(t, "\n") }},
		{"webhook", "the secret is not whsec_", func(c *config) { c.SecretFile = junk }},
		{"webhook", "the previous secret is not whsec_", func(c *config) { c.PreviousSecretFile = junk }},
		{"webhook", "holds no PEM certificate", func(c *config) { c.CAFile = junk }},
		{"webhook", "region is not a setting of type webhook", func(c *config) { c.Region = "eu-west-1" }},
		{"webhook", "timeout is -1s, and must be from", func(c *config) { c.Timeout = -time.Second }},
		{"webhook", "rate is NaN", func(c *config) { c.Rate = math.NaN() }},
		{"smtp", "receiver_deduplicates is not a setting", func(c *config) { c.ReceiverDeduplicates = new(true) }},
		{"smtp", "url must be smtp://", func(c *config) { c.URL = "mail.example:587" }},
		{"smtp", "password unencrypted", func(c *config) { c.URL = "smtp+insecure://mail.example" }},
		{"smtp", "username is required", func(c *config) { c.Username = "" }},
		{"smtp", "from is not a mailbox", func(c *config) { c.From = "a@b.example\r\nBcc: c@d.example" }},
		{"ses", "region is malformed", func(c *config) { c.Region = "evil.example/" }},
		{"ses", "configuration_set is required", func(c *config) { c.TopicARN = "arn:aws:sns:eu-west-1:123456789012:t" }},
		{"ses", "topic_arn is malformed", func(c *config) { c.TopicARN = "t" }},
		{"twilio", "url must start with https://", func(c *config) { c.URL = "http://twilio.example" }},
		{"twilio", "account_sid is malformed", func(c *config) { c.AccountSID = "hunter2" }},
		{"webpush", "subject is malformed", func(c *config) { c.Subject = "ops@shop.example" }},
		{"webpush", "not a VAPID private key", func(c *config) { c.SecretFile = junk }},
		{"apns", "bundle_id is required", func(c *config) { c.BundleID = "" }},
		{"apns", "not an APNs signing key", func(c *config) { c.SecretFile = junk }},
		{"fcm", "not a service account's JSON key", func(c *config) { c.SecretFile = junk }},
	} {
		changed := valid[c.base]
		c.change(&changed)
		expectBuildError(t, c.want, changed)
	}
	expectBuildError(t, "used twice", valid["fcm"], valid["fcm"])
	if _, err := adapters.Build(nil, adapters.Settings{AllowNetworks: []string{"10.0.0.1"}}, nil); err == nil || !strings.Contains(err.Error(), "push.allow_networks") {
		t.Errorf("got %v", err)
	}
}

func TestRegistryHoldsAllSevenWithTheirDefaults(t *testing.T) {
	t.Parallel()
	var configs []config
	secrets := map[string]string{}
	for _, providerType := range adapters.Types() {
		server := pushtest.Start(t, providerType)
		server.Config.SecretFile, server.Config.SecretEnv, secrets[providerType] = "", providerType, server.Secret
		configs = append(configs, server.Config)
	}
	registry, err := adapters.Build(configs, pushtest.Settings(), func(name string) string { return secrets[name] })
	if err != nil {
		t.Fatal(err)
	}
	hook, _ := registry.Lookup("webhook")
	relay, _ := registry.Lookup("smtp")
	if _, found := registry.Lookup("pigeon"); found || len(registry.All()) != 7 {
		t.Errorf("holds %v", registry.All())
	}
	if c := hook.Contact(); c.Capabilities.Timeout != 30*time.Second || c.Retry.MaxAttempts != 36 || hook.Limits.Concurrency != 64 {
		t.Errorf("webhook: %+v", hook)
	}
	if c := relay.Contact(); c.Capabilities.Timeout != 10*time.Minute || c.Retry.MaxAttempts != 10 || relay.Limits.Concurrency != 8 {
		t.Errorf("smtp: %+v", relay)
	}
}

func TestFilesSavedOnWindowsWork(t *testing.T) {
	forEach(t, func(t *testing.T, r *rig) {
		ca, _ := pushtest.Certificate()
		crlf := strings.NewReplacer("\n", "\r\n").Replace
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf(r.Secret + "\n"))
		if err != nil {
			t.Fatal(err)
		}
		for _, secret := range []string{"\ufeff" + crlf(r.Secret+"\n"), utf16} {
			r.provider, r.Config.SecretFile, r.Config.CAFile = nil, writeFile(t, secret), writeFile(t, "\ufeff"+crlf(ca))
			r.deliver(r.Request())
		}
	})
}
