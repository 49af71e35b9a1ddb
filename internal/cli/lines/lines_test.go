package lines_test

import (
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/waybill/waybill/internal/cli/lines"
	"github.com/waybill/waybill/publish"
)

func readAll(t *testing.T, input, idField string) (all []lines.Line) {
	t.Helper()
	for reader := lines.NewReader(strings.NewReader(input), idField); ; {
		line, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			t.Fatal(err)
		}
		all = append(all, line)
	}
}

func TestEachFormOfAMessage(t *testing.T) {
	t.Parallel()
	noon := time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
	hi := publish.Message{ID: "a", Data: []byte("hi")}
	for text, want := range map[string]publish.Message{
		`{"id":"a"}`:               {ID: "a"},
		`{"id":"a","data":"aGk="}`: hi,
		`{"id":"a","text":"hi","data":null,"attributes":null}`:            hi,
		`{"message":{"id":"a","data":"aGk="},"receipt":"r"}`:              hi,
		`{"cause":"X", "stored": {"message": {"id":"a","data":"aGk="}}}`:  hi,
		`{"id":12345678901234567890123,"json":{"n": 1.10, "s":"\u00e9"}}`: {ID: "12345678901234567890123", Data: []byte(`{"n": 1.10, "s":"\u00e9"}`)},
		`{"id":"\u00e9","attributes":{"k":"v"},"contentType":"t","ordering_key":"o","deliverAt":"2027-01-02T12:00:00Z",` +
			`"expire_at":"2027-01-02T13:00:00Z","traceContext":{"traceparent":"p"}}`: {
			ID: "é", Attributes: map[string]string{"k": "v"}, ContentType: "t", OrderingKey: "o", DeliverAt: noon, ExpireAt: noon.Add(time.Hour), TraceParent: "p",
		},
	} {
		if got := readAll(t, text, ""); !reflect.DeepEqual(got, []lines.Line{{Number: 1, Message: want}}) {
			t.Errorf("%s gave %+v", text, got)
		}
	}
}

func TestARecordIsItsOwnData(t *testing.T) {
	t.Parallel()
	record := `{"item": {"order": "inner"}, "order": 17, "total": 1.10}`
	got := readAll(t, record+"\r\n"+`{"item":{"order":1}}`+"\n"+`{"order":1,"x":}`, "order")
	if len(got) != 3 || got[0].Message.ID != "17" || string(got[0].Message.Data) != record || got[1].Err == nil || got[2].Err == nil {
		t.Errorf("got %+v", got)
	}
}

func TestABadLineIsNamedAndSparesItsNeighbours(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		`secret`:                   "not a JSON object",
		`[{"id":"a"}]`:             "jq -c",
		`"a"`:                      "not a JSON object",
		`{"id":"a","text":"secret`: "does not end on this line",
		`{"id":"a"} {"id":"b"}`:    "invalid JSON at byte 12",
		"{\"id\":\"a\",\"text\":\"secret\xe9 x\"}": "invalid UTF-8",
		`{"id":"a","id":"b"}`:                      `"id" is given twice`,
		`{"text":"secret"}`:                        `"id" is missing`,
		`{"id":""}`:                                `"id" is empty`,
		`{"id":1.5}`:                               "string or a whole number",
		`{"id":"a","data":"secret"}`:               "must be base64",
		`{"id":"a","data":{"secret":1}}`:           "must be base64",
		`{"id":"a","text":"secret","json":1}`:      "only one of",
		`{"id":"a","body":"secret"}`:               `unknown field "body"`,
		`{"id":"a","message":{"id":"b"}}`:          `unknown field "message"`,
		`{"message":{"id":"a","body":"secret"}}`:   `unknown field "body"`,
		`{"id":"a","attributes":{"n":5}}`:          `"n" must be a string`,
		`{"id":"a","attributes":"secret"}`:         `"attributes" must be an object`,
		`{"id":"a","deliverAt":"01/02/2027"}`:      "a time with its zone",
		`{` + strings.Repeat(" ", 9<<20) + `}`:     "longer than 8 MiB",
	} {
		got := readAll(t, `{"id":"before"}`+"\n\n"+text+"\n"+`{"id":"after"}`, "")
		if len(got) != 3 || got[0].Message.ID != "before" || got[2].Message.ID != "after" || got[2].Number != 4 {
			t.Fatalf("%.40s gave %d lines", text, len(got))
		}
		if err := got[1].Err; got[1].Number != 3 || err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.40s gave %v, want %q", text, err, want)
		}
	}
}

func TestFilesAsTheyAreSavedReadAlike(t *testing.T) {
	t.Parallel()
	const clean = "{\"id\":\"é\"}\n{\"id\":\"b\"}\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for _, idField := range []string{"", "id"} {
		want := readAll(t, clean, idField)
		for _, saved := range []string{
			"\ufeff" + clean, utf16, strings.ReplaceAll(clean, "\n", "\r\n"), strings.TrimSpace(clean), clean + "\n \n", strings.ReplaceAll(clean, "{", "\ufeff{"),
		} {
			if got := readAll(t, saved, idField); len(got) != 2 || !reflect.DeepEqual(got, want) {
				t.Errorf("%q gave %+v", saved, got)
			}
		}
	}
}

func TestALineCutShortByAReadErrorIsNoLine(t *testing.T) {
	t.Parallel()
	reader := lines.NewReader(io.MultiReader(strings.NewReader(`{"id":"a"}`), iotest.ErrReader(io.ErrClosedPipe)), "")
	if line, err := reader.Next(); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %+v, %v", line, err)
	}
}

func TestAnArrayOverSeveralLinesIsRefusedWhole(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"\n[\n{\"id\":1},\n{\"id\":2}\n]", "[{\"id\":1},\n{\"id\":2}\n]"} {
		if line, err := lines.NewReader(strings.NewReader(text), "").Next(); err == nil || !strings.Contains(err.Error(), "JSON array") {
			t.Errorf("%q gave %+v, %v", text, line, err)
		}
	}
}

func BenchmarkReader(b *testing.B) {
	line := `{"id":"order-1234567","data":"` + strings.Repeat("QUJD", 86) + `","attributes":{"region":"eu"}}` + "\n"
	for name, idField := range map[string]string{"message": "", "record": "id"} {
		b.Run(name, func(b *testing.B) {
			reader := lines.NewReader(strings.NewReader(strings.Repeat(line, b.N)), idField)
			b.ResetTimer()
			for range b.N {
				if line, err := reader.Next(); err != nil || line.Err != nil {
					b.Fatal(err, line.Err)
				}
			}
		})
	}
}
