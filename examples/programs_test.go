//go:build external

// Package examples_test runs the built example programs against the real binary. .ci/steps/50-languages.sh builds them.
package examples_test

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/faultkit/procs"
	"github.com/waybill/waybill/internal/faultkit/proxy"
)

var programs = map[string][]string{
	"python":     {"python/.venv/bin/python", "python/example.py"},
	"typescript": {"node", "typescript/dist/example.js"},
	"java":       {"java", "-XX:TieredStopAtLevel=1", "-jar", "java/target/example.jar"},
}

// scene is a Waybill with the topic orders and the subscription billing, and a program that calls it through a proxy.
type scene struct {
	*testing.T
	server  rig.Stubs
	proxy   *proxy.Proxy
	program []string
	env     []string
}

func inEachLanguage(t *testing.T, play func(*scene)) {
	for language, program := range programs {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			play(newScene(t, program))
		})
	}
}

func newScene(t *testing.T, program []string) *scene {
	lab := procs.ForTest(t)
	instance := rig.Must(lab.StartWaybill(rig.Context(t), ""))(t)
	s := &scene{T: t, program: program, server: rig.Dial(t, instance.Addr), proxy: rig.Must(lab.StartProxy(instance.Addr, proxy.GRPC))(t)}
	s.env = []string{"WAYBILL_SERVER=" + s.proxy.Addr()}
	rig.Must(s.server.CreateTopic(t.Context(), &waybillv1.CreateTopicRequest{Topic: &waybillv1.Topic{Name: "orders"}}))(t)
	billing := &waybillv1.Subscription{Name: "billing", Topic: "orders"}
	rig.Must(s.server.CreateSubscription(t.Context(), &waybillv1.CreateSubscriptionRequest{Subscription: billing}))(t)
	return s
}

type running struct {
	*scene
	command *exec.Cmd
	output  bytes.Buffer
	exited  chan struct{}
}

func (s *scene) start(args ...string) *running {
	s.Helper()
	r := &running{scene: s, exited: make(chan struct{})}
	r.command = exec.CommandContext(rig.Context(s), s.program[0], s.program[1:]...)
	r.command.Args = append(r.command.Args, args...)
	r.command.Env = append(append(os.Environ(), "WAYBILL_CA=", "WAYBILL_TOKEN="), s.env...)
	r.command.Stdout, r.command.Stderr = &r.output, &r.output
	if err := r.command.Start(); err != nil {
		s.Fatal(err)
	}
	go func() {
		_ = r.command.Wait() // ends checks the status.
		close(r.exited)
	}()
	return r
}

// reaches waits until the program's call has sprung a trap.
func (r *running) reaches(trap *proxy.Trap) {
	r.Helper()
	select {
	case <-trap.Sprung():
	case <-r.exited:
		r.Fatalf("the program ended before the fault:\n%s", &r.output)
	}
}

func (r *running) ends(status int, phrases ...string) string {
	r.Helper()
	<-r.exited
	output := r.output.String()
	if got := r.command.ProcessState.ExitCode(); got != status {
		r.Fatalf("exit status %d, want %d:\n%s", got, status, output)
	}
	for _, phrase := range phrases {
		if !strings.Contains(output, phrase) {
			r.Fatalf("the output lacks %q:\n%s", phrase, output)
		}
	}
	return output
}

func (s *scene) holds(want uint64) {
	s.Helper()
	topic := rig.Must(s.server.GetTopic(s.Context(), &waybillv1.GetTopicRequest{Name: "orders"}))(s).GetTopic()
	if got := topic.GetState().GetMessages(); got != want {
		s.Fatalf("the topic holds %d messages, want %d", got, want)
	}
}
