package demo

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/waybill/waybill/internal/faultkit/proxy"
)

// The exit statuses that the story expects.
const (
	succeeded = 0
	refused   = 3
	inDoubt   = 4
)

// story runs commands and shows what they print. After the first surprise it does nothing more.
type story struct {
	ctx     context.Context
	stage   *Stage
	command Command
	out     io.Writer
	chapter int
	// printed is the output of the last command.
	printed string
	err     error
}

// Play tells the story, and fails if any command ends otherwise than it says.
func (s *Stage) Play(ctx context.Context, command Command, out io.Writer) error {
	st := &story{ctx: ctx, stage: s, command: command, out: out}
	fmt.Fprintf(out, "A real server is running in %s, behind a proxy that can cut connections.\n", s.directory)

	st.tell("A topic for orders, and a subscription that bills them.")
	st.run(succeeded, "topic create orders")
	st.run(succeeded, "subscription create billing --topic orders")

	st.tell("CONFIRMED: the message is on disk.")
	st.run(succeeded, "publish orders --id order-1 --data lamp")

	st.tell("REJECTED: the id is taken by other content. Nothing was stored, and nothing will be.")
	st.run(refused, "publish orders --id order-1 --data chair")

	st.tell("AMBIGUOUS: the proxy cuts the connection just before the reply. Automatic retries are off, to show it.")
	s.network.Arm(proxy.Fault{Action: proxy.CutBeforeReply, Containing: "order-2"})
	st.run(inDoubt, "publish orders --id order-2 --data desk --attempts 1")

	st.tell("The printed retry finds that the first attempt was stored, and adds nothing.")
	st.run(succeeded, st.suggested("publish"))

	st.tell("This time the request itself is lost. To the caller that looks just the same.")
	s.network.Arm(proxy.Fault{Action: proxy.CutBeforeRequest, Containing: "order-3"})
	st.run(inDoubt, "publish orders --id order-3 --data rug --attempts 1")

	st.tell("Resolve ends the doubt for good: should that request still arrive, it is refused.")
	st.run(refused, st.suggested("resolve"))

	st.tell("Billing gets each stored order once, and settles it durably.")
	st.run(succeeded, "receive billing --max 2 --wait 30s --ack")
	st.run(succeeded, "subscription list")
	return st.err
}

func (s *story) tell(text string) {
	if s.chapter++; s.err == nil {
		fmt.Fprintf(s.out, "\n%d. %s\n", s.chapter, text)
	}
}

func (s *story) run(want int, line string) {
	if s.err = cmp.Or(s.err, s.ctx.Err()); s.err != nil {
		return
	}
	server := " --server " + s.stage.network.Addr()
	var printed bytes.Buffer
	// The long timeout keeps a slow disk from changing the story.
	got := s.command(s.ctx, slices.Concat(strings.Fields(line+server), []string{"--timeout", "1m"}), &printed)
	s.printed = strings.NewReplacer(server, "", " --timeout 1m", "").Replace(printed.String())
	fmt.Fprintf(s.out, "\n   $ waybill %s\n", line)
	for text := range strings.Lines(s.printed) {
		fmt.Fprint(s.out, "   ", text)
	}
	if got != succeeded {
		fmt.Fprintf(s.out, "   (exit status %d)\n", got)
	}
	if got != want {
		s.err = fmt.Errorf("the demo expected exit status %d from: waybill %s", want, line)
	}
}

// suggested returns the command that the last one printed. The story's words need no quoting.
func (s *story) suggested(name string) string {
	_, rest, _ := strings.Cut(s.printed, "waybill "+name+" ")
	arguments, _, _ := strings.Cut(rest, "\n")
	return name + " " + arguments
}
