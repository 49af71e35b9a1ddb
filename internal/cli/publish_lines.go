package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/cli/lines"
	"github.com/waybill/waybill/publish"
)

// linesAhead bounds the lines that have been read and not yet reported. The Publisher bounds their bytes.
const linesAhead = 16 << 10

// sentLine is a line on its way, or one that holds no message.
type sentLine struct {
	number  int
	pending *client.Pending
	refused *publish.Result
}

func refusalOfLine(line *lines.Line) publish.Result {
	return refusal(line.Message.ID, publish.CodeInvalidArgument.Failure(line.Err.Error()))
}

func (p *publication) publishLines(ctx context.Context) error {
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	input, err := p.open(reading, p.linesFile)
	if err != nil {
		return err
	}
	connected, err := p.dialForLines(ctx)
	if err != nil {
		return err
	}
	defer connected.Close()
	reader, report := lines.NewReader(input, p.idField), newTally(p.session)
	if p.atomic {
		err = p.publishAtomically(ctx, connected, reader, report)
	} else {
		err = p.stream(reading, stopReading, connected, reader, report)
	}
	return p.concludeLines(report, err)
}

// dialForLines gives a client that outlasts an outage in mid-run, but does not wait for a server that was never there.
func (p *publication) dialForLines(ctx context.Context) (*client.Client, error) {
	timeout, attempts := p.timeout, int(p.attempts)
	if !p.cmd.Flags().Changed("timeout") {
		timeout = linesTimeout
	}
	if !p.cmd.Flags().Changed("attempts") {
		attempts = 0
		_, err := p.client.ServerInfo(ctx)
		if call, failed := errors.AsType[*client.CallError](err); failed && !call.Sent() {
			attempts = 1
		}
	}
	return p.dial(timeout, attempts)
}

// stream reads and publishes in one goroutine, and reports in line order in this one. Whatever stops the reading,
// every line that was sent gets its result.
func (p *publication) stream(ctx context.Context, stopReading func(), connected *client.Client, reader *lines.Reader, report *tally) error {
	publisher := connected.NewPublisher(p.args[0], client.PublisherConfig{})
	sent := make(chan sentLine, linesAhead)
	var readErr error
	go func() {
		defer close(sent)
		readErr = p.send(ctx, publisher, reader, sent)
	}()
	patient := context.WithoutCancel(ctx)
	for line := range sent {
		var result publish.Result
		if line.refused != nil {
			result = *line.refused
		} else {
			result, _ = line.pending.Wait(patient)
		}
		if report.add(line.number, result); report.stopper.Valid() {
			stopReading()
		}
		if len(sent) == 0 {
			report.idle()
		}
	}
	_ = publisher.Close(patient) // Its error only sums up the results above.
	return readErr
}

func (p *publication) send(ctx context.Context, publisher *client.Publisher, reader *lines.Reader, sent chan<- sentLine) error {
	patient := context.WithoutCancel(ctx)
	for ctx.Err() == nil {
		line, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case line.Err != nil:
			sent <- sentLine{number: line.Number, refused: new(refusalOfLine(&line))}
			continue
		}
		p.applyDefaults(&line.Message)
		since := p.since
		// A message that cannot be sent was not sent by the earlier run either.
		if !since.IsZero() && line.Message.Validate(time.Now()) != nil {
			since = time.Time{}
		}
		sent <- sentLine{number: line.Number, pending: publisher.Publish(patient, line.Message, client.UnresolvedSince(since))}
	}
	return ctx.Err()
}

func (p *publication) applyDefaults(message *publish.Message) {
	message.ContentType = cmp.Or(message.ContentType, p.message.ContentType)
	message.OrderingKey = cmp.Or(message.OrderingKey, p.message.OrderingKey)
	message.DeliverAt = cmp.Or(message.DeliverAt, p.message.DeliverAt)
	message.ExpireAt = cmp.Or(message.ExpireAt, p.message.ExpireAt)
	if message.Attributes == nil {
		message.Attributes = p.message.Attributes
		return
	}
	for key, value := range p.message.Attributes {
		if _, own := message.Attributes[key]; !own {
			message.Attributes[key] = value
		}
	}
}

func (p *publication) publishAtomically(ctx context.Context, connected *client.Client, reader *lines.Reader, report *tally) error {
	batch, err := p.readBatch(reader)
	if err != nil {
		return err
	}
	messages := make([]publish.Message, len(batch))
	firstBad := 0
	for i, line := range batch {
		if messages[i] = line.Message; line.Err != nil {
			firstBad = cmp.Or(firstBad, line.Number)
		}
	}
	if firstBad == 0 {
		results, _ := connected.PublishAtomic(ctx, p.args[0], messages, client.UnresolvedSince(p.since))
		for i, result := range results {
			report.add(batch[i].Number, result)
		}
		return nil
	}
	for _, line := range batch {
		result := refusal(line.Message.ID, publish.CodeBatchRefused.Failure(fmt.Sprintf("line %d of the batch is bad", firstBad)))
		if line.Err != nil {
			result = refusalOfLine(&line)
		}
		report.add(line.Number, result.AfterDoubt(p.since))
	}
	return nil
}

func (p *publication) readBatch(reader *lines.Reader) (batch []lines.Line, err error) {
	for size := 0; len(batch) <= publish.MaxBatchMessages && size <= publish.MaxRequestBytes; {
		line, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return batch, nil
		} else if err != nil {
			return nil, err
		}
		p.applyDefaults(&line.Message)
		batch, size = append(batch, line), size+line.Message.Size()
	}
	return nil, fmt.Errorf("an atomic batch holds at most %d messages and %d MiB", publish.MaxBatchMessages, publish.MaxRequestBytes>>20)
}

func (p *publication) concludeLines(report *tally, readErr error) error {
	report.summarize()
	outcome := report.outcome
	if p.advise(report.stopper); readErr != nil {
		why := p.explain(readErr).Error()
		if report.stopper.Valid() {
			why = "later lines would fail in the same way"
		}
		if report.lastLine == 0 {
			p.notef("waybill: nothing was published: %s", why)
		} else {
			p.notef("waybill: stopped after line %d: %s", report.lastLine, why)
		}
		outcome = max(outcome, exitError)
	}
	since := p.since
	if outcome == exitInDoubt {
		// The run's start, so that a topic that has since forgotten the confirmed lines does not store them again.
		since = publish.Earliest(report.unresolvedSince, report.started)
	}
	if outcome == exitInDoubt || report.lastLine > 0 && (readErr != nil || report.stopper.Valid()) {
		p.notef("Running this with the same input is safe; what is already stored counts as a duplicate:\n  %s", p.retryCommand(since))
		p.remindOfToken()
	}
	return outcome
}
