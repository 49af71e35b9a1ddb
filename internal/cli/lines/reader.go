// Package lines reads messages from JSON Lines, one at a time, in bounded memory.
package lines

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/waybill/waybill/publish"
)

// MaxLineBytes has room for the largest message with every byte escaped.
const MaxLineBytes = 8 << 20

var errArray = errors.New("found a JSON array where each line must hold one object; convert it with: jq -c '.[]'")

// Line is a message, or the reason why a line holds none.
type Line struct {
	// Number starts at 1, and counts blank lines too.
	Number  int
	Message publish.Message
	// Err never quotes the line's data.
	Err error
}

// Reader reads lines. A bad line does not affect the others.
type Reader struct {
	input   *bufio.Reader
	idField string
	number  int
	begun   bool
}

// NewReader reads UTF-8, or the encoding that a byte order mark names. With an idField, a line is itself
// the data of its message, and that top-level field is its id. Without, a line describes a message.
func NewReader(input io.Reader, idField string) *Reader {
	text := transform.NewReader(input, unicode.BOMOverride(transform.Nop))
	return &Reader{input: bufio.NewReaderSize(text, MaxLineBytes+len("\r\n")), idField: idField}
}

// Next returns the next line that is not blank, or io.EOF.
func (r *Reader) Next() (Line, error) {
	for {
		text, err := r.input.ReadSlice('\n')
		tooLong := errors.Is(err, bufio.ErrBufferFull)
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = r.input.ReadSlice('\n')
		}
		if err != nil && (!errors.Is(err, io.EOF) || len(text) == 0) {
			return Line{}, err
		}
		r.number++
		if tooLong {
			return Line{Number: r.number, Err: fmt.Errorf("the line is longer than %d MiB", MaxLineBytes>>20)}, nil
		}
		// Files that were joined end to end have a byte order mark where each began.
		if text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))); len(text) == 0 {
			continue
		}
		// Some lines of a longer array, such as its last element, would pass for messages.
		if !r.begun && (string(text) == "[" || bytes.HasPrefix(text, []byte("[{")) && bytes.HasSuffix(text, []byte(","))) {
			return Line{}, errArray
		}
		r.begun = true
		message, err := r.parse(text)
		return Line{r.number, message, err}, nil
	}
}

func (r *Reader) parse(text []byte) (publish.Message, error) {
	switch {
	case text[0] == '[':
		return publish.Message{}, errArray
	case text[0] != '{':
		return publish.Message{}, errors.New("not a JSON object; each line must hold one whole object")
	case r.idField != "":
		return parseRecord(text, r.idField)
	default:
		return parseMessage(text)
	}
}
