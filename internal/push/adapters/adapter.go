package adapters

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/provider"
)

// protocol is the part of an adapter that differs between providers.
type protocol interface {
	declare() provider.Capabilities
	CheckContact(address string) error
	// measure returns the size of the content in the unit of MaxContent, or why it cannot be carried.
	measure(provider.Content) (int, error)
	// send gets only requests that passed every check.
	send(context.Context, provider.Request) attempt.Observation
	// read gives the meaning of a reply. It is pure.
	read(attempt.Observation) attempt.Reading
	Destination(address string) string
	Callbacks(provider.Recorder) http.Handler
	Close()
}

// plain is a protocol with one destination and no callbacks.
type plain struct{}

func (plain) Destination(string) string                { return "" }
func (plain) Callbacks(provider.Recorder) http.Handler { return nil }

// adapter adds to a protocol the rules that hold for every provider.
type adapter struct {
	protocol
	capabilities provider.Capabilities
}

func newAdapter(p protocol, timeout time.Duration) *adapter {
	capabilities := p.declare()
	capabilities.Timeout = timeout
	return &adapter{p, capabilities}
}

func (a *adapter) Capabilities() provider.Capabilities { return a.capabilities }

func (a *adapter) Judge(o attempt.Observation) attempt.Outcome { return attempt.Judge(o, a.read) }

var errEmptyContent = errors.New("the content has nothing that this provider can show")

func (a *adapter) CheckContent(c provider.Content) error {
	if !validText(c) {
		return errors.New("the content is not valid UTF-8")
	}
	size, err := a.measure(c)
	if err == nil && size > a.capabilities.MaxContent {
		return fmt.Errorf("the content has size %d, and this provider's limit is %d", size, a.capabilities.MaxContent)
	}
	return err
}

func validText(c provider.Content) bool {
	for key, value := range c.Data {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return false
		}
	}
	return utf8.ValidString(c.Title) && utf8.ValidString(c.Body) && utf8.ValidString(c.HTML)
}

func (a *adapter) Send(ctx context.Context, r provider.Request) attempt.Observation {
	now := time.Now()
	if cause := a.obstacle(r, now); cause != "" {
		return attempt.Unsent(cause, now)
	}
	if ctx.Err() != nil {
		// Left to the transport, this could be given a connection and so become ambiguous.
		return attempt.Unsent(attempt.CauseCanceled, now)
	}
	ctx, cancel := context.WithTimeout(ctx, a.capabilities.Timeout)
	defer cancel()
	return a.send(ctx, r)
}

func (a *adapter) obstacle(r provider.Request, now time.Time) attempt.Cause {
	switch {
	case !provider.ValidID(r.AttemptID) || !provider.ValidID(r.Key):
		return attempt.CauseInvalidID
	case !r.ExpiresAt.IsZero() && !now.Before(r.ExpiresAt):
		return attempt.CauseExpired
	case a.CheckContact(r.Address) != nil:
		return attempt.CauseInvalidContact
	case r.Message != nil && !a.capabilities.CarriesMessages, r.Message == nil && a.CheckContent(r.Content) != nil:
		return attempt.CauseInvalidContent
	default:
		return ""
	}
}

// secondsLeft is the request's remaining life, from one second to the provider's longest.
func secondsLeft(r provider.Request, longest time.Duration) int {
	left := longest
	if !r.ExpiresAt.IsZero() {
		left = min(max(time.Until(r.ExpiresAt), time.Second), longest)
	}
	return int(left / time.Second)
}

// checkAlert refuses content that would show nothing on a device and carry no data.
func checkAlert(c provider.Content) error {
	if c.Title == "" && c.Body == "" && len(c.Data) == 0 {
		return errEmptyContent
	}
	return nil
}
