package lines

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/waybill/waybill/publish"
)

// described is waybill.v1.Message in protobuf JSON, with two plainer ways to give the data.
type described struct {
	ID          jsontext.Value    `json:"id"`
	Data        []byte            `json:"data"`
	Text        *string           `json:"text"`
	JSON        jsontext.Value    `json:"json"`
	Attributes  map[string]string `json:"attributes"`
	ContentType string            `json:"contentType,case:ignore"`
	OrderingKey string            `json:"orderingKey,case:ignore"`
	DeliverAt   time.Time         `json:"deliverAt,case:ignore"`
	ExpireAt    time.Time         `json:"expireAt,case:ignore"`
	Trace       struct {
		Parent string `json:"traceparent"`
		State  string `json:"tracestate"`
	} `json:"traceContext,case:ignore"`
}

// wrapped is a delivery, a peeked message or a dead letter, as the commands print them. It has no id of its own.
type wrapped struct {
	ID      jsontext.Value `json:"id"`
	Message jsontext.Value `json:"message"`
	Stored  struct {
		Message jsontext.Value `json:"message"`
	} `json:"stored"`
}

// maxEcho bounds a field's name in an error.
const maxEcho = 64

var knownFieldsOnly = json.RejectUnknownMembers(true)

func parseMessage(text []byte) (publish.Message, error) {
	var line described
	err := json.Unmarshal(text, &line, knownFieldsOnly)
	if errors.Is(err, json.ErrUnknownName) {
		if inner := unwrap(text); inner.Kind() == '{' {
			line = described{}
			err = json.Unmarshal(inner, &line, knownFieldsOnly)
		}
	}
	if err != nil {
		return publish.Message{}, explain(err)
	}
	return line.message()
}

// unwrap returns the message within a wrapped line, or nil.
func unwrap(text []byte) jsontext.Value {
	var outer wrapped
	switch err := json.Unmarshal(text, &outer); {
	case err != nil || outer.ID != nil:
		return nil
	case outer.Message != nil:
		return outer.Message
	default:
		return outer.Stored.Message
	}
}

func (d *described) message() (publish.Message, error) {
	id, err := identifier("id", d.ID)
	message := publish.Message{
		ID: id, Data: d.Data, Attributes: d.Attributes, ContentType: d.ContentType, OrderingKey: d.OrderingKey,
		DeliverAt: d.DeliverAt, ExpireAt: d.ExpireAt, TraceParent: d.Trace.Parent, TraceState: d.Trace.State,
	}
	switch {
	case d.Data != nil && (d.Text != nil || d.JSON != nil), d.Text != nil && d.JSON != nil:
		err = errors.New(`give only one of "data", "text" and "json"`)
	case d.Text != nil:
		message.Data = []byte(*d.Text)
	case d.JSON != nil:
		message.Data = d.JSON
	}
	return message, err
}

// parseRecord keeps the line as it is, and reads only its id.
func parseRecord(text []byte, idField string) (publish.Message, error) {
	var id jsontext.Value
	if err := json.Unmarshal(text, &fieldFinder{idField, &id}); err != nil {
		return publish.Message{}, explain(err)
	}
	name, err := identifier(idField, id)
	return publish.Message{ID: name, Data: bytes.Clone(text)}, err
}

// fieldFinder checks a whole object and keeps one of its values.
type fieldFinder struct {
	name  string
	value *jsontext.Value
}

func (f *fieldFinder) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	_, err := decoder.ReadToken()
	for err == nil {
		var token jsontext.Token
		if token, err = decoder.ReadToken(); err != nil || token.Kind() == '}' {
			break
		}
		wanted := token.String() == f.name
		var value jsontext.Value
		if value, err = decoder.ReadValue(); wanted {
			*f.value = value.Clone()
		}
	}
	return err
}

// identifier takes a whole number digit for digit, since a float would merge large ids.
func identifier(field string, value jsontext.Value) (string, error) {
	switch {
	case value == nil:
		return "", fmt.Errorf("%q is missing", field)
	case string(value) == `""`:
		// The SDK would make up an id, and another for each run.
		return "", fmt.Errorf("%q is empty", field)
	case value.Kind() == '"':
		id, err := jsontext.AppendUnquote(nil, value)
		return string(id), err
	case value.Kind() == '0' && !bytes.ContainsAny(value, ".eE"):
		return string(value), nil
	default:
		return "", fmt.Errorf("%q must be a string or a whole number", field)
	}
}

// explain words the library's errors without the values that they quote.
func explain(err error) error {
	if syntax, found := errors.AsType[*jsontext.SyntacticError](err); found {
		switch {
		case errors.Is(err, jsontext.ErrDuplicateName):
			return fmt.Errorf("%q is given twice", publish.Clip(syntax.JSONPointer.LastToken(), maxEcho))
		case errors.Is(err, io.ErrUnexpectedEOF):
			return errors.New("the JSON object does not end on this line")
		}
		return fmt.Errorf("invalid JSON at byte %d: %w", syntax.ByteOffset+1, syntax.Err)
	}
	semantic, found := errors.AsType[*json.SemanticError](err)
	if !found {
		return errors.New("invalid JSON")
	}
	field := publish.Clip(semantic.JSONPointer.LastToken(), maxEcho)
	switch {
	case errors.Is(err, json.ErrUnknownName):
		return fmt.Errorf("unknown field %q; to publish each line as it is, name the field that holds its id with --id-field", field)
	case semantic.GoType == reflect.TypeFor[[]byte]():
		return errors.New(`"data" must be base64; give a string as "text", or any JSON value as "json"`)
	case semantic.GoType == reflect.TypeFor[time.Time]():
		return fmt.Errorf("%q must be a time with its zone, such as 2027-03-01T09:30:00Z", field)
	case semantic.GoType == reflect.TypeFor[string]():
		return fmt.Errorf("%q must be a string", field)
	default:
		return fmt.Errorf("%q must be an object", field)
	}
}
