// Package config reads the settings of `waybill serve` from a YAML file, WAYBILL_ variables and flags.
package config

import (
	"errors"
	"log/slog"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/push/adapters"
)

// Config is the one definition of every setting. The yaml tag is the key in the file. A field with a help tag is
// also a flag and a variable. In the file, a field with a path tag is relative to the file's directory.
type Config struct {
	Listen Address         `yaml:"listen" help:"the gRPC address"`
	HTTP   OptionalAddress `yaml:"http" help:"the address for the console, health checks and metrics, or off"`
	Data   string          `yaml:"data" path:"true" help:"the data directory"`

	ConsoleHosts Hosts `yaml:"console_hosts" help:"host names, separated by commas, by which a proxy or mesh leads browsers to the console"`

	NATS         NATSURL `yaml:"nats" help:"use this NATS server or cluster, not the embedded broker; separate URLs with commas"`
	NATSFsync    Fsync   `yaml:"nats_fsync" help:"always if the NATS servers have sync_interval: always, otherwise lazy; required with --nats"`
	NATSReplicas int     `yaml:"nats_replicas" help:"1, 3 or 5 replicas of each stream (default 3 on a cluster, otherwise 1)"`
	NATSCreds    string  `yaml:"nats_creds" path:"true" help:"a NATS credentials file"`
	NATSCA       string  `yaml:"nats_ca" path:"true" help:"the CA certificates that NATS servers are checked against"`
	NATSCert     string  `yaml:"nats_cert" path:"true" help:"a client certificate for NATS"`
	NATSKey      string  `yaml:"nats_key" path:"true" help:"the key of that certificate"`

	LogFormat LogFormat `yaml:"log_format" help:"text or json"`
	LogLevel  LogLevel  `yaml:"log_level" help:"debug, info, warn or error"`

	DrainTimeout time.Duration `yaml:"drain_timeout" help:"how long a shutdown waits for calls under way"`
	Keepalive    time.Duration `yaml:"keepalive" help:"ping a connection that has been idle this long; keep it below the idle timeout of any proxy"`

	Access auth.Config `yaml:"access"`

	Topics        []Topic        `yaml:"topics"`
	Subscriptions []Subscription `yaml:"subscriptions"`

	Providers []adapters.Config `yaml:"providers"`
	Push      adapters.Settings `yaml:"push"`
}

// nestedSettings are the keys inside sections that also have a flag and a variable.
var nestedSettings = []struct{ key, flag, help string }{
	{"access.tls.cert_file", "tls-cert", "the server's certificate, for both ports"},
	{"access.tls.key_file", "tls-key", "the key of that certificate"},
	{"access.tls.client_ca_file", "tls-client-ca", "the authorities whose certificates identify callers"},
	{"access.mesh", "mesh", "say " + auth.MeshStatement + " to listen beyond loopback without them"},
}

// Default is what applies when nothing is configured.
func Default() Config {
	return Config{
		Listen: "127.0.0.1:7600", HTTP: "127.0.0.1:7601", Data: "waybill-data", LogFormat: "text", LogLevel: "info",
		DrainTimeout: 15 * time.Second, Keepalive: 30 * time.Second,
	}
}

// check finds what is wrong once the file, the variables and the flags have been put together.
func (c *Config) check(r *report) {
	if c.Data == "" {
		r.add("data", "must name a directory")
	}
	if c.DrainTimeout < time.Second || c.DrainTimeout > time.Hour {
		r.add("drain_timeout", "must be between 1s and 1h")
	}
	if c.Keepalive < time.Second || c.Keepalive > 2*time.Hour {
		r.add("keepalive", "must be between 1s and 2h")
	}
	if string(c.HTTP) == string(c.Listen) && !strings.HasSuffix(string(c.Listen), ":0") {
		r.add(r.firstGiven("http", "listen"), "gRPC and HTTP need an address each, and both have %s", c.Listen)
	}
	c.checkAccess(r)
	c.checkNATS(r)
	c.checkDeclarations(r)
	c.checkPush(r)
}

func (c *Config) checkAccess(r *report) {
	faults := c.Access.Validate()
	for _, fault := range faults {
		r.addUnder("access", fault.Path, fault.Cause)
	}
	if len(faults) == 0 {
		if err := c.Access.CheckFiles(); err != nil {
			r.add(r.firstGiven("access.tls.cert_file", "access"), "%v", err)
		}
	}
	if err := c.Access.CheckListen(string(c.Listen)); err != nil {
		r.add("listen", "%v", err)
	}
	if err := c.Access.CheckListen(string(c.HTTP)); err != nil && c.HTTP != "" {
		r.add("http", "%v", err)
	}
}

func (c *Config) checkNATS(r *report) {
	if c.NATS == "" {
		// Running on the embedded broker instead would put messages where nobody looks for them.
		if key := r.firstGiven("nats_fsync", "nats_replicas", "nats_creds", "nats_ca", "nats_cert", "nats_key"); key != "" && !r.failed["nats"] {
			r.add(key, "applies to an external NATS only, and none is set: add --nats, or remove this")
		}
		return
	}
	if c.NATSFsync == "" && !r.failed["nats_fsync"] {
		r.add("nats", "needs --nats-fsync (nats_fsync in the file): always if the NATS servers have sync_interval: always, "+
			"otherwise lazy. A client cannot find that out, and it decides what CONFIRMED means")
	}
	if n := c.NATSReplicas; n != 0 && n != 1 && n != 3 && n != 5 {
		r.add("nats_replicas", "must be 1, 3 or 5")
	}
	if (c.NATSCert == "") != (c.NATSKey == "") {
		r.add(r.firstGiven("nats_cert", "nats_key"), "a client certificate needs both --nats-cert and --nats-key")
	}
	r.requireFile("nats_creds", c.NATSCreds)
	r.requireFile("nats_ca", c.NATSCA)
	r.requireFile("nats_cert", c.NATSCert)
	r.requireFile("nats_key", c.NATSKey)
}

// Address is a host and port to listen on.
type Address string

// UnmarshalText refuses what could not be listened on.
func (a *Address) UnmarshalText(text []byte) error {
	_, port, err := net.SplitHostPort(string(text))
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return errors.New("write a host and a port up to 65535, such as 127.0.0.1:7600 or [::1]:7600")
	}
	*a = Address(text)
	return nil
}

// OptionalAddress is an Address, or empty for none.
type OptionalAddress string

// UnmarshalText also takes "off".
func (a *OptionalAddress) UnmarshalText(text []byte) error {
	if len(text) == 0 || strings.EqualFold(string(text), "off") {
		*a = ""
		return nil
	}
	return (*Address)(a).UnmarshalText(text)
}

// NATSURL is one or more URLs, which may hold a password or a token.
type NATSURL string

// UnmarshalText refuses a URL in which part of a password would be taken for the host, and so reach a log.
func (n *NATSURL) UnmarshalText(text []byte) error {
	for one := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == ',' }) {
		if one = strings.TrimSpace(one); !strings.Contains(one, "://") {
			one = "nats://" + one
		}
		parsed, err := url.Parse(one)
		if err != nil || parsed.Hostname() == "" || strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@") {
			return errors.New("write URLs such as nats://host:4222 or tls://user:password@host:4222, with any of / ? # , % in a password percent-encoded")
		}
		if err := oneOf(new(string), []byte(parsed.Scheme), "nats", "tls", "ws", "wss"); err != nil {
			return errors.New("the URL must start with nats://, tls://, ws:// or wss://")
		}
	}
	*n = NATSURL(text)
	return nil
}

// Fsync says how an external NATS syncs.
type Fsync string

// FsyncAlways is a sync before every acknowledgement.
const FsyncAlways Fsync = "always"

// UnmarshalText takes always or lazy.
func (f *Fsync) UnmarshalText(text []byte) error { return oneOf(f, text, "always", "lazy") }

// LogFormat is text or json.
type LogFormat string

// UnmarshalText takes text or json.
func (f *LogFormat) UnmarshalText(text []byte) error { return oneOf(f, text, "text", "json") }

// LogLevel is the least level that is logged.
type LogLevel string

// UnmarshalText takes the name of a level.
func (l *LogLevel) UnmarshalText(text []byte) error {
	return oneOf(l, text, "debug", "info", "warn", "error")
}

// Level makes a LogLevel a slog.Leveler.
func (l LogLevel) Level() slog.Level {
	return map[LogLevel]slog.Level{"debug": slog.LevelDebug, "warn": slog.LevelWarn, "error": slog.LevelError}[l]
}
