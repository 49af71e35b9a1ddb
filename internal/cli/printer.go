package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/publish"
)

// printer writes answers to standard output, for people or as JSON, and remarks to standard error.
// Its methods pass what they are given through safeText. The first error waits for flush.
type printer struct {
	asJSON bool
	out    *bufio.Writer
	remark io.Writer
	err    error
	buffer jsontext.Value
}

// json writes one line of canonical protobuf JSON, if JSON was asked for. It takes a conversion's results.
func (p *printer) json(message proto.Message, err error) {
	if !p.asJSON {
		return
	}
	if err == nil {
		p.buffer, err = protojson.MarshalOptions{}.MarshalAppend(p.buffer[:0], message)
	}
	// protojson varies its spacing from build to build.
	if err == nil && bytes.IndexByte(p.buffer, ' ') >= 0 {
		err = p.buffer.Compact()
	}
	if p.err = cmp.Or(p.err, err); err == nil {
		_, _ = p.out.Write(escapeInvisible(p.buffer))
		_ = p.out.WriteByte('\n')
	}
}

// escapeInvisible spells out the controls that JSON lets through, such as U+009B. The value stays the same.
func escapeInvisible(encoded []byte) []byte {
	ascii := true
	for _, b := range encoded {
		ascii = ascii && b < unicode.MaxASCII
	}
	if ascii {
		return encoded
	}
	escaped := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		if unicode.IsGraphic(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}

// answer writes message as JSON, or else a line for people.
func (p *printer) answer(message proto.Message, format string, args ...any) {
	p.json(message, nil)
	p.linef(format, args...)
}

// linef writes a line for people, and so nothing among JSON.
func (p *printer) linef(format string, args ...any) {
	if !p.asJSON {
		fmt.Fprintf(p.out, format+"\n", safeArguments(args)...)
	}
}

const fieldFormat = "  %-17s %s"

// field writes one indented detail, unless it is empty.
func (p *printer) field(name string, value any) {
	if text := display(value); text != "" {
		p.linef(fieldFormat, name, text)
	}
}

// notef writes a remark. Earlier answers go first, so that a terminal shows both in order.
func (p *printer) notef(format string, args ...any) {
	_ = p.out.Flush()
	fmt.Fprintf(p.remark, format+"\n", safeArguments(args)...)
}

func (p *printer) flush() error {
	if err := cmp.Or(p.err, p.out.Flush()); err != nil {
		return fmt.Errorf("write the output: %w", err)
	}
	return nil
}

// verbatim is text that is known to be safe to print as it is, such as a quoted command.
type verbatim string

func safeArguments(args []any) []any {
	safe := make([]any, len(args))
	for i, arg := range args {
		switch arg.(type) {
		case string, error, fmt.Stringer:
			safe[i] = safeText(display(arg))
		default:
			safe[i] = arg
		}
	}
	return safe
}

func display(value any) string {
	switch value := value.(type) {
	case time.Time:
		if value.IsZero() {
			return ""
		}
		return value.UTC().Format(time.RFC3339)
	case *timestamppb.Timestamp:
		return display(convert.TimeFromProto(value))
	case *durationpb.Duration:
		if value == nil {
			return ""
		}
		return display(value.AsDuration())
	case publish.Failure:
		return withoutHint(value.String())
	case time.Duration:
		text := strings.Replace(value.String(), "m0s", "m", 1)
		return strings.Replace(text, "h0m", "h", strings.Count(text+".", "h0m."))
	default:
		return fmt.Sprint(value)
	}
}

// enumWords turns MESSAGE_STATE_IN_FLIGHT into "in flight".
func enumWords(value fmt.Stringer, prefix string) string {
	return strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(value.String(), prefix), "_", " "))
}

func plural[N int | uint | uint64](count N, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

// done reports a call whose response is empty.
func (p *printer) done(err error, format string, args ...any) error {
	if err == nil {
		p.answer(&emptypb.Empty{}, format, args...)
	}
	return err
}
