package cli

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/app"
	"github.com/waybill/waybill/internal/faultkit/proxy"
)

// user runs commands against one server.
type user struct {
	*testing.T
	server string
	ctx    context.Context
	stdin  io.Reader
	stdout io.Writer
}

// newUser has a real server of its own, with the topic orders and its subscription billing.
func newUser(t *testing.T) user {
	t.Helper()
	t.Parallel()
	server, err := app.Start(t.Context(), app.Config{Listen: "127.0.0.1:0", DataDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Close() })
	u := userOf(t, server.Addr())
	u.run(0, "topic create orders --attempts 0")
	u.run(0, "subscription create billing --topic orders --lease 10m")
	return u
}

func userOf(t *testing.T, server string) user {
	return user{T: t, server: server, ctx: t.Context(), stdin: strings.NewReader("")}
}

// behindProxy is the same user on a connection that can be made to fail.
func (u user) behindProxy() (user, *proxy.Proxy) {
	u.Helper()
	faulty, err := proxy.Start(u.server, proxy.GRPC)
	if err != nil {
		u.Fatal(err)
	}
	u.Cleanup(faulty.Close)
	u.server = faulty.Addr()
	return u, faulty
}

func (u user) typing(input string) user {
	u.stdin = strings.NewReader(input)
	return u
}

type output struct {
	*testing.T
	stdout, stderr string
}

// run takes the words of line and then more, and requires the exit status. The timeout suits a loaded machine.
func (u user) run(want int, line string, more ...string) output {
	u.Helper()
	return u.runExactly(want, slices.Concat(strings.Fields(line), more, []string{"--server", u.server, "--timeout", "1m"})...)
}

func (u user) runExactly(want int, args ...string) output {
	u.Helper()
	var stdout, stderr strings.Builder
	if u.stdout == nil {
		u.stdout = &stdout
	}
	if got := Run(u.ctx, args, u.stdin, u.stdout, &stderr); got != want {
		u.Fatalf("%.200q ended with %d, want %d\n%.2000s%.2000s", args, got, want, &stdout, &stderr)
	}
	return output{u.T, stdout.String(), stderr.String()}
}

// paste runs the command that an output suggests, as a shell would read it.
func (u user) paste(want int, from output, command string) output {
	u.Helper()
	_, rest, found := strings.Cut(from.stderr, "waybill "+command+" ")
	if !found {
		u.Fatalf("no %s command in %s", command, from.stderr)
	}
	line, _, _ := strings.Cut(rest, "\n")
	return u.runExactly(want, shellWords(u.T, command+" "+line)...)
}

// says requires each phrase, with any run of spaces counting as one.
func (o output) says(phrases ...string) output {
	o.Helper()
	all := strings.Join(strings.Fields(o.stdout+o.stderr), " ")
	for _, phrase := range phrases {
		if !strings.Contains(all, phrase) {
			o.Errorf("want %q in:\n%.2000s%.2000s", phrase, o.stdout, o.stderr)
		}
	}
	return o
}

// decode requires that standard output is count lines of the message's protobuf JSON, and nothing else.
func decode[Message proto.Message](o output, count int) (all []Message) {
	o.Helper()
	for line := range strings.Lines(o.stdout) {
		var none Message
		message := none.ProtoReflect().New().Interface().(Message)
		if err := protojson.Unmarshal([]byte(line), message); err != nil {
			o.Fatalf("%.200s: %v", line, err)
		}
		all = append(all, message)
	}
	if len(all) != count {
		o.Fatalf("got %d lines, want %d:\n%.2000s", len(all), count, o.stdout)
	}
	return all
}

func (u user) receiveOne() *waybillv1.Delivery {
	u.Helper()
	return decode[*waybillv1.Delivery](u.run(0, "receive billing --wait 1m --json"), 1)[0]
}

func (u user) state() *waybillv1.SubscriptionState {
	u.Helper()
	return decode[*waybillv1.Subscription](u.run(0, "subscription show billing --json"), 1)[0].GetState()
}

func (u user) writeFile(content string) string {
	u.Helper()
	path := filepath.Join(u.TempDir(), "a file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		u.Fatal(err)
	}
	return path
}

func (u user) requireFile(path, want string) {
	u.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		u.Errorf("%s holds %d bytes that differ from the %d wanted (%v)", path, len(got), len(want), err)
	}
}
