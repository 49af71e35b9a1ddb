package provider

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"strings"
	"time"
)

// Request is one attempt to reach one contact point.
type Request struct {
	// AttemptID is unique to this attempt and comes back in reports. See ValidID.
	AttemptID string
	// Key is the same for every attempt at one delivery. See Key and ValidID.
	Key string
	// Address is the contact point. A webhook needs none.
	Address string
	// ExpiresAt is when the message stops being worth delivering. Zero means never.
	ExpiresAt time.Time
	// Content is the notification, unless Message is set.
	Content Content
	// Message is a topic's message, for adapters that declare CarriesMessages.
	Message *Message
	// TraceParent and TraceState are the producer's W3C trace context, which a webhook passes on.
	TraceParent, TraceState string
}

// Content is a notification. Each provider uses the parts that it can show.
type Content struct {
	Title string            `json:"title,omitempty"`
	Body  string            `json:"body,omitempty"`
	HTML  string            `json:"html,omitempty"`
	Data  map[string]string `json:"data,omitempty"`
}

// Message is a topic's message, pushed as it is.
type Message struct {
	Topic       string
	ID          string
	ContentType string
	Attributes  map[string]string
	Data        []byte
}

// MaxIDLength is the longest attempt id or key.
const MaxIDLength = 64

// ValidID reports whether id can be an attempt id or a key: 1 to MaxIDLength
// ASCII letters, digits, hyphens and underscores, which every provider carries unchanged.
func ValidID(id string) bool {
	return id != "" && len(id) <= MaxIDLength && !strings.ContainsFunc(id, func(r rune) bool {
		return r != '-' && r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
}

// Key derives a valid key from whatever identifies a delivery, such as a
// subscription, a topic and a message id.
func Key(parts ...string) string {
	var joined []byte
	for _, part := range parts {
		joined = append(binary.AppendUvarint(joined, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(joined)
	return "msg_" + hex.EncodeToString(sum[:16])
}
