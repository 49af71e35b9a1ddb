package adapters

import (
	"bytes"
	"encoding/json"
	"net/http"
	"regexp"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/outbound"
	"github.com/waybill/waybill/internal/push/provider"
)

const (
	jsonType = "application/json"
	formType = "application/x-www-form-urlencoded"
)

// overHTTP is the base of every protocol but SMTP.
type overHTTP struct {
	plain
	sender *outbound.Sender
}

func (h overHTTP) Close() { h.sender.Close() }

// readStatus is the meaning of an HTTP status where a provider's contract adds
// nothing. Adapters use the body to choose between kinds of refusal, never to
// choose the completion, so an unreadable body cannot change that.
func readStatus(status int) attempt.Reading {
	switch status {
	case http.StatusTooManyRequests:
		return attempt.Reading{Refusal: attempt.Throttled}
	case http.StatusUnauthorized, http.StatusForbidden:
		return attempt.Reading{Refusal: attempt.Auth}
	case http.StatusRequestTimeout, http.StatusMisdirectedRequest, http.StatusTooEarly, http.StatusServiceUnavailable:
		return attempt.Reading{Refusal: attempt.Transient}
	case http.StatusSeeOther:
		// A server may send this after acting on a POST, or instead of acting on it.
		return attempt.Reading{}
	}
	switch status / 100 {
	case 2:
		return attempt.Reading{Accepted: true}
	case 3, 4:
		return attempt.Reading{Refusal: attempt.Permanent}
	default:
		// A server error can follow acceptance.
		return attempt.Reading{}
	}
}

// refine replaces a refusal with the one that the provider's error code calls for, if any.
func refine(o attempt.Observation, byCode map[string]attempt.Reading) attempt.Reading {
	reading := readStatus(o.Status)
	if better, ok := byCode[o.Code]; ok && reading.Refusal != "" {
		return better
	}
	return reading
}

// A provider's text is kept only if it has the shape of a code or an id, because
// free text may quote the contact point or the credentials.
var (
	codeShape      = regexp.MustCompile(`^(?:[A-Za-z_]{1,48}|[0-9]{1,6})$`)
	referenceShape = regexp.MustCompile(`^[\w%:.-]{1,128}$`)
)

func shaped(shape *regexp.Regexp, text string) string {
	if shape.MatchString(text) {
		return text
	}
	return ""
}

// annotate adds the provider's reference to a success, or its code to anything else.
func annotate(o attempt.Observation, reference, code string) attempt.Observation {
	if o.Status/100 == 2 {
		o.Reference = shaped(referenceShape, reference)
	} else {
		o.Code = shaped(codeShape, code)
	}
	return o
}

// decode reads what it can of a JSON body and leaves the rest zero.
func decode[T any](body []byte) (value T) {
	_ = json.Unmarshal(body, &value)
	return value
}

// encode is for values made of strings, numbers and maps, which cannot fail to
// encode. It leaves out the HTML escapes that would eat into payload limits.
func encode(value any) []byte {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
}

// maxCallback leaves room for the largest SNS message after JSON escaping.
const maxCallback = 2 << 20

// callback turns a verifier into a handler. The verifier returns a report, or
// with none the status to answer.
func callback(record provider.Recorder, verify func(*http.Request) (*attempt.Report, int)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			w.Header().Set("Allow", http.MethodPost)
			w.WriteHeader(http.StatusMethodNotAllowed)
			return
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxCallback)
		report, status := verify(r)
		if report != nil && provider.ValidID(report.AttemptID) && record(r.Context(), *report) != nil {
			status = http.StatusServiceUnavailable
		}
		w.WriteHeader(status)
	})
}
