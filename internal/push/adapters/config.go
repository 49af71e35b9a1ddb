package adapters

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/waybill/waybill/internal/push/health"
	"github.com/waybill/waybill/internal/push/policy"
)

// Settings is the "push" section of the config file.
type Settings struct {
	// AllowNetworks lists the private ranges that providers may reach, as CIDRs. Default: none.
	AllowNetworks []string `yaml:"allow_networks,omitempty"`
	// LeaseMargin is how much longer than its provider's timeout an attempt is leased. An attempt must begin
	// within half of it, and the other half allows for clocks that disagree. Default: 10s.
	LeaseMargin time.Duration `yaml:"lease_margin,omitempty" zero:"refuse"`
}

// Config is one entry of the "providers" list of the config file. A key with a
// "for" tag belongs to those types only; a trailing "!" makes it required there.
type Config struct {
	Name string `yaml:"name"`
	Type string `yaml:"type"`
	// URL is the address of a webhook or SMTP server, and overrides the endpoint of the other types.
	URL string `yaml:"url,omitempty" for:"webhook! smtp! ses twilio webpush apns fcm"`
	// CAFile holds the PEM certificates to trust. Default: the system's.
	CAFile string `yaml:"ca_file,omitempty" path:"true"`
	// SecretEnv names the variable that holds the secret, and SecretFile the file. Give one.
	SecretEnv  string `yaml:"secret_env,omitempty"`
	SecretFile string `yaml:"secret_file,omitempty" path:"true"`

	// Timeout bounds one attempt. Default: 30s, and 10m for SMTP.
	Timeout time.Duration `yaml:"timeout,omitempty" zero:"refuse"`
	// Concurrency is how many attempts one instance has under way. Default: 64, and 8 for SMTP.
	Concurrency int `yaml:"concurrency,omitempty" zero:"refuse"`
	// Rate is attempts a second from one instance. Default: no limit.
	Rate float64 `yaml:"rate,omitempty"`
	// BreakerFailures is how many failures in a row open the circuit. Default: 10.
	BreakerFailures int `yaml:"breaker_failures,omitempty" zero:"refuse"`
	// BreakerCooldown is how long the circuit first stays open. Default: 1s.
	BreakerCooldown time.Duration `yaml:"breaker_cooldown,omitempty" zero:"refuse"`
	// MaxAttempts is how many attempts one contact point gets. Default: 10, and 36 for a webhook.
	MaxAttempts int `yaml:"max_attempts,omitempty" zero:"refuse"`
	// Backoff is the first wait between attempts. Default: 1s.
	Backoff time.Duration `yaml:"backoff,omitempty" zero:"refuse"`
	// MaxWait caps backoff and Retry-After. Default: 1h.
	MaxWait time.Duration `yaml:"max_wait,omitempty" zero:"refuse"`
	// ReconcileWindow is how long an ambiguous attempt waits for a callback. Default: 15m.
	ReconcileWindow time.Duration `yaml:"reconcile_window,omitempty" zero:"refuse" for:"ses twilio"`

	// ReceiverDeduplicates says whether the receiver drops a webhook-id that it has seen.
	ReceiverDeduplicates *bool `yaml:"receiver_deduplicates,omitempty" for:"webhook!"`
	// PreviousSecretEnv or PreviousSecretFile adds a second signature while receivers change keys.
	PreviousSecretEnv  string `yaml:"previous_secret_env,omitempty" for:"webhook"`
	PreviousSecretFile string `yaml:"previous_secret_file,omitempty" path:"true" for:"webhook"`

	// From is the sender: a mailbox, or for Twilio a number, sender id or messaging service SID.
	From     string `yaml:"from,omitempty" for:"smtp! ses! twilio!"`
	Username string `yaml:"username,omitempty" for:"smtp"`

	Region           string `yaml:"region,omitempty" for:"ses!"`
	AccessKeyID      string `yaml:"access_key_id,omitempty" for:"ses!"`
	SessionTokenEnv  string `yaml:"session_token_env,omitempty" for:"ses"`
	ConfigurationSet string `yaml:"configuration_set,omitempty" for:"ses"`
	// TopicARN is the SNS topic to which the configuration set publishes its events.
	TopicARN string `yaml:"topic_arn,omitempty" for:"ses"`
	// SNSURL overrides the origin from which SNS signing certificates are trusted.
	SNSURL string `yaml:"sns_url,omitempty" for:"ses"`

	AccountSID string `yaml:"account_sid,omitempty" for:"twilio!"`
	// CallbackURL is the public address at which Twilio reaches this provider's callback handler.
	CallbackURL string `yaml:"callback_url,omitempty" for:"twilio"`

	// Subject is the mailto: or https: address at which push services can reach the operator.
	Subject string `yaml:"subject,omitempty" for:"webpush!"`

	TeamID   string `yaml:"team_id,omitempty" for:"apns!"`
	KeyID    string `yaml:"key_id,omitempty" for:"apns!"`
	BundleID string `yaml:"bundle_id,omitempty" for:"apns!"`
	Sandbox  bool   `yaml:"sandbox,omitempty" for:"apns"`

	// ProjectID is the Firebase project. Default: the service account's.
	ProjectID string `yaml:"project_id,omitempty" for:"fcm"`
}

// checkKeys applies the "for" tags.
func (c Config) checkKeys() error {
	for field, value := range reflect.ValueOf(c).Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		types := strings.Fields(field.Tag.Get("for"))
		required := slices.Contains(types, c.Type+"!")
		switch {
		case required && value.IsZero():
			return fmt.Errorf("%s is required for type %s", key, c.Type)
		case !required && !value.IsZero() && len(types) > 0 && !slices.Contains(types, c.Type):
			return fmt.Errorf("%s is not a setting of type %s", key, c.Type)
		}
	}
	return nil
}

// withDefaults fills in what neither the file nor the type's own defaults set.
func (c Config) withDefaults(ofType Config) Config {
	c.Timeout = cmp.Or(c.Timeout, ofType.Timeout, 30*time.Second)
	c.Concurrency = cmp.Or(c.Concurrency, ofType.Concurrency, 64)
	c.MaxAttempts = cmp.Or(c.MaxAttempts, ofType.MaxAttempts, 10)
	c.BreakerFailures = cmp.Or(c.BreakerFailures, 10)
	c.BreakerCooldown = cmp.Or(c.BreakerCooldown, time.Second)
	c.Backoff = cmp.Or(c.Backoff, time.Second)
	c.MaxWait = cmp.Or(c.MaxWait, max(time.Hour, c.Backoff))
	c.ReconcileWindow = cmp.Or(c.ReconcileWindow, 15*time.Minute)
	return c
}

func (c Config) checkRanges() error {
	const week = 7 * 24 * time.Hour
	return errors.Join(
		within("timeout", c.Timeout, time.Millisecond, time.Hour),
		within("concurrency", c.Concurrency, 1, 10_000),
		within("rate", c.Rate, 0, 1e6),
		within("breaker_failures", c.BreakerFailures, 1, 1e9),
		within("breaker_cooldown", c.BreakerCooldown, time.Millisecond, time.Hour),
		within("max_attempts", c.MaxAttempts, 1, 1000),
		within("backoff", c.Backoff, time.Millisecond, week),
		within("max_wait", c.MaxWait, time.Millisecond, week),
		within("reconcile_window", c.ReconcileWindow, time.Millisecond, week),
	)
}

func within[T cmp.Ordered](key string, value, least, most T) error {
	if value >= least && value <= most {
		return nil
	}
	return fmt.Errorf("%s is %v, and must be from %v to %v", key, value, least, most)
}

func (c Config) retry() policy.Retry {
	return policy.Retry{MaxAttempts: c.MaxAttempts, Backoff: c.Backoff, MaxWait: c.MaxWait, ReconcileWindow: c.ReconcileWindow}
}

func (c Config) limits() health.Limits {
	return health.Limits{Concurrency: c.Concurrency, Rate: c.Rate, BreakerFailures: c.BreakerFailures, BreakerCooldown: c.BreakerCooldown}
}
