package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
)

func load(t *testing.T, file string, environment []string, args ...string) (*Loaded, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "waybill.yaml")
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	AddFlags(flags)
	if err := errors.Join(os.WriteFile(path, []byte(file), 0o600), flags.Parse(args)); err != nil {
		t.Fatal(err)
	}
	return Load(flags, append(environment, "WAYBILL_CONFIG="+path))
}

func mustLoad(t *testing.T, file string, environment []string, args ...string) *Loaded {
	t.Helper()
	loaded, err := load(t, file, environment, args...)
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func wantProblems(t *testing.T, err error, want ...string) {
	t.Helper()
	problems, _ := errors.AsType[Problems](err)
	if len(problems) != len(want) {
		t.Fatalf("want %d problems, got %v", len(want), err)
	}
	for i, problem := range problems {
		if !strings.Contains(problem.String(), want[i]) {
			t.Errorf("want %q in %q", want[i], problem)
		}
	}
}

func TestFlagsOverrideVariablesWhichOverrideTheFile(t *testing.T) {
	loaded := mustLoad(t, "log_level: debug\nlog_format: json\nkeepalive: 5s\ndata: store\n",
		[]string{"WAYBILL_LOG_LEVEL=warn", "WAYBILL_KEEPALIVE=6s", "WAYBILL_LOG_FORMAT=", "WAYBILL_HTTP=off"}, "--keepalive", "7s")
	want := Default()
	want.LogLevel, want.LogFormat, want.Keepalive, want.HTTP = "warn", "json", 7*time.Second, ""
	want.Data = filepath.Join(filepath.Dir(loaded.File), "store")
	if !reflect.DeepEqual(loaded.Config, want) {
		t.Errorf("got %+v, want %+v", loaded.Config, want)
	}
}

func TestEverySettingHasAKeyAVariableAFlagAndARowInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, setting := range Settings() {
		if row := fmt.Sprintf("| `--%s` | `%s` |", setting.Flag, setting.Key); !strings.Contains(string(manual), row) {
			t.Errorf("the manual has no row %s", row)
		}
		if setting.Key == "data" {
			continue
		}
		// No other setting takes this value, so a complaint shows that it was read.
		const bad = "/no such://value"
		inFile := strings.ReplaceAll(setting.Key, ".", ": {") + `: "` + bad + `"` + strings.Repeat("}", strings.Count(setting.Key, "."))
		_, fromFile := load(t, inFile, nil)
		_, fromVariable := load(t, "", []string{setting.Variable + "=" + bad})
		_, fromFlag := load(t, "", nil, "--"+setting.Flag+"="+bad)
		if fromFile == nil || fromVariable == nil || fromFlag == nil || strings.Contains(fromFile.Error(), "unknown key") {
			t.Errorf("%s: file %v; variable %v; flag %v", setting.Key, fromFile, fromVariable, fromFlag)
		}
	}
}

func TestTheManualsExampleIsValid(t *testing.T) {
	manual, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	example, _, _ := strings.Cut(strings.Split(string(manual), "```yaml\n")[1], "```")
	if loaded := mustLoad(t, example, nil); len(loaded.Subscriptions) == 0 {
		t.Error("the example declares nothing")
	}
}

func TestAllProblemsComeAtOnceWithTheirLines(t *testing.T) {
	_, err := load(t, `lisen: 127.0.0.1:1
log_level: inf
topics:
  - name: orders
    retention: 30
    max_bytes: 1,5GiB
    max_messages: 0
  - name: orders
    retryWindow: 1m
subscriptions:
  - name: billing
    topic: order
    lease: 1ms
    filter: attributes.region ==
  - topic: orders
  - billing
log_level: info
access:
  tokens:
    - name: ci
      sha256: short
`, nil)
	wantProblems(t, err,
		`line 1: unknown key "lisen"; did you mean "listen"?`, `line 2: log_level: must be one of debug, info, warn, error; did you mean "info"?`,
		"line 5: topics[0].retention: write a length of time with its unit", "line 6: topics[0].max_bytes: write a size",
		"line 7: topics[0].max_messages: must be above 0", `line 8: topics[1].name: "orders" is already declared on line 4`,
		`line 9: topics[1]: unknown key "retryWindow"; did you mean "retry_window"?`,
		`line 12: subscriptions[0].topic: "order" is not under topics; did you mean "orders"?`, "line 13: subscriptions[0]: lease must be between",
		"line 14: subscriptions[0]: filter", "line 15: subscriptions[1]: name is required", "line 16: subscriptions[2]: takes keys with values",
		"line 17: log_level: is already given on line 2", "line 21: access.tokens[0].sha256")
}

func TestOneMistakeGivesOneProblem(t *testing.T) {
	for file, want := range map[string]string{
		"nats: nats://localhost":                   "line 1: nats: needs --nats-fsync",
		"nats: localhost\nnats_fsync: true":        "line 2: nats_fsync: must be one of always, lazy",
		"nats_fsync: always":                       "line 1: nats_fsync: applies to an external NATS only",
		"{nats: a, nats_fsync: lazy, nats_ca: ca}": "nats_ca: the file cannot be read",
		"listen: 7600":                             "line 1: listen: write a host and a port",
		"listen: 0.0.0.0:7600":                     "line 1: listen: 0.0.0.0:7600 is not a loopback address",
		"http: 127.0.0.1:7600":                     "need an address each",
		"data:":                                    "line 1: data: has no value",
		"data: [a]":                                "takes a single value",
		"topics: orders":                           "takes a list",
		"topics:\n\t- name: a":                     "line 2: found character that cannot start any token; indent with spaces",
		"data: a\n---\ndata: b":                    "line 2: a second YAML document",
		"data: caf\xe9\n":                          "save the file as UTF-8",
		"topics: [&a {name: a, <<: *a}]":           "includes itself",
		"topics: [{name: a}]\nsubscriptions: [{name: b, topic: a, filter: !has(x) y}]": "YAML reads as a tag",
		"#" + strings.Repeat(" ", maxFileBytes):                                        "larger than 4 MiB",
	} {
		_, err := load(t, file, nil)
		wantProblems(t, err, want)
	}
}

func TestAliasesCannotMultiplyWithoutBound(t *testing.T) {
	file := "topics:\n- &a0 {name: a}\n"
	for i := range 20 {
		file += fmt.Sprintf("- &a%d {name: a%[1]d, <<: [%s]}\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 8))
	}
	if _, err := load(t, file, nil); err == nil || !strings.Contains(err.Error(), "more than 1000000 values") {
		t.Errorf("got %v", err)
	}
}

func TestNoProblemQuotesASecret(t *testing.T) {
	for _, url := range []string{"nats://app:hunter2@:x", "nats://app:12/hunter2@host", "nats://app:hunter2,x@host", "http://app:hunter2@host", "nats://app:hunter2%@host"} {
		_, fromFile := load(t, "nats_fsync: lazy\nnats: "+url, nil)
		_, asKey := load(t, "nats "+url+": x", nil)
		_, fromFlag := load(t, "", nil, "--nats-fsync", url, "--nats", url, "--nats-creds", url)
		for _, err := range []error{fromFile, asKey, fromFlag} {
			if err == nil || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%s: got %v", url, err)
			}
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "topics:\n  - name: 2027\n    retention: 7d\n  - name: no\n    retention: 7d\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	want := []Topic{{Name: "2027", Retention: 168 * time.Hour}, {Name: "no", Retention: 168 * time.Hour}}
	for _, file := range []string{
		clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "  \r\n"), strings.TrimSpace(clean), utf16,
		"---\n" + clean + "subscriptions:\n---\n# end\n",
		`{"topics": [{"name": "2027", "retention": "1 week"}, {"name": "no", "retention": "168h"}]}`,
		"topics:\n- &first {name: 2027, retention: 7 days}\n- {<<: *first, name: no}\n",
	} {
		if got := mustLoad(t, file, nil).Topics; !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v", file, got)
		}
	}
}

func TestDurationsAndSizes(t *testing.T) {
	for text, want := range map[string]time.Duration{"0": 0, "250ms": 250 * time.Millisecond, "1h 30m": 90 * time.Minute, "1.5d": 36 * time.Hour, "10 minutes": 10 * time.Minute} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "30", "-1s", "1M", "1 month", "1,5h", "1h30", "9999999d"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
	for text, want := range map[string]Size{"4096": 4096, "500 MB": 500e6, "1.5GiB": 3 << 29, "10Gi": 10 << 30, "1_000": 1000, "1,000": 0, "1.000": 0, "-1": 0, "big": 0} {
		var got Size
		if err := got.UnmarshalText([]byte(text)); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
}

func TestOnlyANearMissOfAVariableIsWarnedOf(t *testing.T) {
	loaded := mustLoad(t, "", []string{"WAYBILL_LOGLEVEL=debug", "WAYBILL_SERVER=a:1", "WAYBILL_TLS=1", "WAYBILL_CA=x", "WAYBILL_CLIENT_CERT=x", "WAYBILL_PORT=tcp://a:1"})
	if len(loaded.Warnings) != 1 || !strings.Contains(loaded.Warnings[0], "did you mean WAYBILL_LOG_LEVEL?") {
		t.Errorf("got %q", loaded.Warnings)
	}
}
