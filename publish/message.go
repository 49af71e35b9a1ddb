package publish

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

// The limits of a message and of a request.
const (
	MaxIDBytes             = 256
	MaxDataBytes           = 1 << 20
	MaxAttributes          = 100
	MaxAttributeKeyBytes   = 256
	MaxAttributeValueBytes = 4096
	MaxAttributesBytes     = 64 << 10
	MaxContentTypeBytes    = 256
	MaxOrderingKeyBytes    = 256
	MaxTraceHeaderBytes    = 512
	MaxScheduleAhead       = 366 * 24 * time.Hour
	MaxBatchMessages       = 1000
	MaxRequestBytes        = 16 << 20
)

// Message is what a producer publishes and a receiver gets. All but ID and the trace headers is its
// content, which a duplicate must repeat exactly.
type Message struct {
	// ID is scoped to the topic and compared byte for byte.
	ID          string
	Data        []byte
	Attributes  map[string]string
	ContentType string
	// OrderingKey makes messages that share it arrive in order, one outstanding at a time.
	OrderingKey string
	// DeliverAt holds the message back until then. Zero means now.
	DeliverAt time.Time
	// ExpireAt makes the message a dead letter if it is not handed out by then. Zero means never.
	ExpireAt time.Time
	// TraceParent and TraceState are the producer's W3C trace context.
	TraceParent string
	TraceState  string
}

// Validate returns an error that names the first field outside the limits. It never quotes data or attribute values.
func (m *Message) Validate(now time.Time) error {
	if err := ValidateID(m.ID); err != nil {
		return err
	}
	if len(m.Data) > MaxDataBytes {
		return fmt.Errorf("data has %d bytes; the limit is %d", len(m.Data), MaxDataBytes)
	}
	if err := validateText("content_type", m.ContentType, MaxContentTypeBytes); err != nil {
		return err
	}
	if err := validateText("ordering_key", m.OrderingKey, MaxOrderingKeyBytes); err != nil {
		return err
	}
	if err := m.validateTimes(now); err != nil {
		return err
	}
	return m.validateAttributes()
}

// ValidateID returns an error if id cannot be a message id.
func ValidateID(id string) error {
	if id == "" {
		return errors.New("id is required")
	}
	return validateText("id", id, MaxIDBytes)
}

// ValidateTime returns an error if a time that is set lies outside the years that Waybill stores.
func ValidateTime(field string, t time.Time) error {
	if !t.IsZero() && (t.Unix() <= 0 || t.Year() > 2200) {
		return fmt.Errorf("%s must be after the start of 1970 and not after 2200; leave it unset for none", field)
	}
	return nil
}

func (m *Message) validateTimes(now time.Time) error {
	if m.DeliverAt.IsZero() && m.ExpireAt.IsZero() {
		return nil
	}
	if err := ValidateTime("deliver_at", m.DeliverAt); err != nil {
		return err
	}
	if m.DeliverAt.After(now.Add(MaxScheduleAhead)) {
		return errors.New("deliver_at is more than 366 days ahead")
	}
	if !m.ExpireAt.IsZero() && !m.ExpireAt.After(m.DeliverAt) {
		return errors.New("expire_at must be after deliver_at")
	}
	return ValidateTime("expire_at", m.ExpireAt)
}

func (m *Message) validateAttributes() error {
	if len(m.Attributes) > MaxAttributes {
		return fmt.Errorf("attributes has %d entries; the limit is %d", len(m.Attributes), MaxAttributes)
	}
	total := 0
	for key, value := range m.Attributes {
		if key == "" {
			return errors.New("attributes has an empty key")
		}
		if err := validateText("a key of attributes", key, MaxAttributeKeyBytes); err != nil {
			return err
		}
		if err := validateText("value", value, MaxAttributeValueBytes); err != nil {
			return fmt.Errorf("attributes[%q]: %w", key, err)
		}
		total += len(key) + len(value)
	}
	if total > MaxAttributesBytes {
		return fmt.Errorf("attributes has %d bytes in all; the limit is %d", total, MaxAttributesBytes)
	}
	return nil
}

func validateText(field, text string, limit int) error {
	if len(text) > limit {
		return fmt.Errorf("%s has %d bytes; the limit is %d", field, len(text), limit)
	}
	if !utf8.ValidString(text) {
		return fmt.Errorf("%s is not valid UTF-8", field)
	}
	return nil
}

// Size is a little more than the message takes when encoded.
func (m *Message) Size() int {
	const messageFraming, attributeFraming = 96, 12
	size := messageFraming + len(m.ID) + len(m.Data) + len(m.ContentType) + len(m.OrderingKey) + len(m.TraceParent) + len(m.TraceState)
	for key, value := range m.Attributes {
		size += attributeFraming + len(key) + len(value)
	}
	return size
}

// Clip cuts text to at most limit bytes of valid UTF-8, so that an oversized value can be echoed or kept.
func Clip(text string, limit int) string {
	if len(text) > limit {
		text = strings.Clone(text[:limit])
	}
	return strings.ToValidUTF8(text, "")
}
