package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/publish"
)

const (
	publishTimeout = 5 * time.Second
	// linesTimeout lets a long run outlast a restart of the server.
	linesTimeout = 30 * time.Second
)

// publication is one run of the publish command.
type publication struct {
	*session
	// message is what the flags give: the message itself, or the defaults of each line.
	message            publish.Message
	data, file         string
	attributes         []string
	delay, expireIn    time.Duration
	since              time.Time
	linesFile, idField string
	atomic             bool
}

func newPublishCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "publish TOPIC --id ID (--data TEXT | --file FILE) | --lines FILE",
		Short: "Publish a message, or a file of them",
		Long: `Publish a message, or a file of them. Each ends in one of three ways:

  CONFIRMED (exit 0)  the topic holds it exactly once
  REJECTED  (exit 3)  nothing was stored, and nothing will be
  AMBIGUOUS (exit 4)  it may be stored; the command that is safe to run next is printed

The same id with the same content is stored once, so running a publish again is safe.

With --lines, each line is a JSON object with "id" and one of "text" (a string), "json" (any
value) or "data" (base64), and optionally "attributes", "contentType", "orderingKey",
"deliverAt" and "expireAt", whose defaults are the flags. The output of 'receive --json' fits
too. With --id-field, each line is itself the data.`,
		Example: `  waybill publish orders --id order-1 --data 'two lamps' --attr region=eu
  waybill publish invoices --id 2027-114 --file invoice.pdf --content-type application/pdf
  waybill publish orders --lines orders.jsonl --id-field order_id`,
	}
	p := &publication{session: newSession(cmd)}
	p.addFlags(cmd)
	return p.bind(func(ctx context.Context, _ *session) error {
		if err := p.readFlags(time.Now()); err != nil {
			return err
		}
		if cmd.Flags().Changed("lines") {
			return p.publishLines(ctx)
		}
		return p.publishOne(ctx)
	})
}

func (p *publication) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&p.message.ID, "id", "", "the message's `ID`, which you choose; a retry must use the same")
	flags.StringVar(&p.data, "data", "", "the data, as `TEXT`")
	flags.StringVar(&p.file, "file", "", "read the data from `FILE`; - for standard input")
	flags.StringArrayVar(&p.attributes, "attr", nil, "an attribute, as `KEY=VALUE`; repeatable")
	flags.StringVar(&p.message.ContentType, "content-type", "", "the data's media `TYPE`")
	flags.StringVar(&p.message.OrderingKey, "ordering-key", "", "deliver messages with this `KEY` in order, one at a time")
	flags.Var(timeFlag{&p.message.DeliverAt}, "deliver-at", "hold the message back until then")
	flags.Var(durationFlag{&p.delay}, "delay", "hold the message back this long")
	flags.Var(timeFlag{&p.message.ExpireAt}, "expire-at", "make it a dead letter if it is not handed out by then")
	flags.Var(durationFlag{&p.expireIn}, "expire-in", "the same, counted from when it is due")
	flags.Var(timeFlag{&p.since}, "unresolved-since", "an earlier attempt, first made then, was AMBIGUOUS")
	flags.StringVar(&p.linesFile, "lines", "", "publish each line of this JSON Lines `FILE`; - for standard input")
	flags.StringVar(&p.idField, "id-field", "", "with --lines: publish each line as it is, under the id in this `FIELD`")
	flags.BoolVar(&p.atomic, "atomic", false, "with --lines: store all of up to 1,000 lines, or none")
	p.timeout = publishTimeout
	flags.Var(durationFlag{&p.timeout}, "timeout", "limit for each message, retries included; with --lines the default is 30s")
}

func (p *publication) checkUsage() error {
	given := p.cmd.Flags().Changed
	switch relative := given("delay") || given("expire-in"); {
	case given("lines") && (given("id") || given("data") || given("file")):
		return usagef("--lines takes ids and data from its lines, so it does not go with --id, --data or --file")
	case !given("lines") && (given("atomic") || given("id-field")):
		return usagef("--atomic and --id-field go with --lines")
	case !given("lines") && p.message.ID == "":
		return usagef("--id is missing; choose one that stands for this message, such as an order number, so that a retry is safe")
	case !given("lines") && given("data") == given("file"):
		return usagef("give either --data or --file")
	case given("delay") && given("deliver-at"), given("expire-in") && given("expire-at"):
		return usagef("give a time either as a moment or as a length, not both")
	case relative && (given("lines") || given("unresolved-since")):
		return usagef("--delay and --expire-in would give each run other content, so that none is a safe retry; use --deliver-at and --expire-at")
	}
	return nil
}

// readFlags completes the message. Relative times become absolute here, once, because they are part of its content.
func (p *publication) readFlags(now time.Time) error {
	if err := p.checkUsage(); err != nil {
		return err
	}
	if p.delay > 0 {
		p.message.DeliverAt = now.Add(p.delay).Truncate(time.Millisecond)
	}
	if p.cmd.Flags().Changed("expire-in") {
		if p.message.DeliverAt.After(now) {
			now = p.message.DeliverAt
		}
		p.message.ExpireAt = now.Add(p.expireIn).Truncate(time.Millisecond)
	}
	var err error
	p.message.Attributes, err = keyValues("--attr", p.attributes)
	return err
}

func keyValues(flag string, pairs []string) (map[string]string, error) {
	values := map[string]string{}
	for _, pair := range pairs {
		key, value, found := strings.Cut(pair, "=")
		if !found {
			return nil, usagef("%s takes KEY=VALUE", flag)
		}
		if _, twice := values[key]; twice {
			return nil, usagef("%s %q is given twice", flag, key)
		}
		values[key] = value
	}
	return values, nil
}

func (p *publication) publishOne(ctx context.Context) (err error) {
	p.message.Data = []byte(p.data)
	if p.cmd.Flags().Changed("file") {
		if p.message.Data, err = p.readData(ctx); err != nil {
			return err
		}
	}
	var result publish.Result
	if len(p.message.Data) > publish.MaxDataBytes {
		why := publish.CodeInvalidArgument.Failure(fmt.Sprintf("data has more than %d bytes, which is the limit", publish.MaxDataBytes))
		result = refusal(p.message.ID, why).AfterDoubt(p.since)
	} else {
		result, _ = p.client.Publish(ctx, p.args[0], p.message, client.UnresolvedSince(p.since))
	}
	return p.conclude(result)
}

func (p *publication) conclude(result publish.Result) exitStatus {
	p.printResult(result)
	failure, _ := result.Failure()
	if p.advise(failure); result.Completion() == publish.Ambiguous {
		p.adviseOnDoubt(result)
	}
	return exitOfPublish(result.Completion())
}

// readData reads one byte past the limit at most.
func (p *publication) readData(ctx context.Context) ([]byte, error) {
	input, err := p.open(ctx, p.file)
	if err != nil {
		return nil, err
	}
	defer input.Close()
	return io.ReadAll(io.LimitReader(input, publish.MaxDataBytes+1))
}

// open reads a file or standard input through a pipe, so that ctx ends a read that is waiting.
func (s *session) open(ctx context.Context, path string) (io.ReadCloser, error) {
	source := io.NopCloser(s.cmd.InOrStdin())
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		source = file
	}
	reader, writer := io.Pipe()
	stop := context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		defer source.Close()
		// Hiding WriteTo keeps the pipe's name out of a file's errors.
		_, err := io.CopyBuffer(writer, struct{ io.Reader }{source}, make([]byte, 256<<10))
		writer.CloseWithError(err)
	}()
	return reader, nil
}

// refusal is the result for input that never became a message.
func refusal(id string, why publish.Failure) publish.Result {
	attempt := publish.Attempt{MessageID: publish.Clip(id, publish.MaxIDBytes), Observation: publish.NotQueued(why)}
	return publish.Decide(publish.Record(nil, []publish.Attempt{attempt})[0])
}

func (p *publication) printResult(result publish.Result) {
	p.json(convert.PublishResultToProto(result))
	if failure, failed := result.Failure(); failed {
		p.linef("%s %s: %s", result.Completion(), result.MessageID(), failure)
		return
	}
	position, _ := result.Position()
	how := "stored"
	if position.Duplicate {
		how = "a duplicate, already stored"
	}
	p.linef("CONFIRMED %s: %s at sequence %d (%s)", result.MessageID(), how, position.Sequence, result.Evidence().Level())
	p.field("deliver at", p.message.DeliverAt)
	p.field("expire at", p.message.ExpireAt)
}

func newCancelCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cancel TOPIC ID", Short: "Cancel a scheduled message before its time; safe to repeat"}
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		return s.done(s.client.CancelScheduled(ctx, s.args[0], s.args[1]), "Cancelled %s.", s.args[1])
	})
}
