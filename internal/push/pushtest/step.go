package pushtest

import "net/http"

// Step is how a server treats one message. The zero value accepts it.
type Step struct {
	Answer Answer
	// Status and Code replace the answer's HTTP status or SMTP reply code, and its error code.
	Status int
	Code   string
	// Header is added to an HTTP reply.
	Header http.Header
	Cut    Cut
	// Hold delays the reply until the channel is closed. The message is taken first.
	Hold <-chan struct{}
}

// Answer is a reply, which each server puts in its provider's own terms.
type Answer int

// The values of Answer.
const (
	Accept Answer = iota
	Throttle
	// Unavailable is a 503, or a 4xx in SMTP.
	Unavailable
	// Refuse is a 400, or a 5xx in SMTP.
	Refuse
	// UnknownContact says that the contact point is dead. SES has no such reply, and gives Refuse.
	UnknownContact
	Unauthorized
	// FailAfterAccepting takes the message and answers 500. An SMTP server hangs up.
	FailAfterAccepting
)

// Cut is a point at which a server breaks off. See also Server.RefuseConnections.
type Cut int

// The values of Cut. From CutBeforeReply on, the server has acted on the message.
const (
	NoCut Cut = iota
	// CutAfterHeader hangs up after the request's header, or in SMTP at the recipient.
	CutAfterHeader
	// CutInRequest hangs up after the first byte of the message.
	CutInRequest
	CutBeforeReply
	// CutInStatus hangs up in the middle of the status. In HTTP/2 it resets the stream.
	CutInStatus
	// CutAfterStatus sends a whole header or SMTP reply, and breaks off what follows.
	CutAfterStatus
	// EndlessBody follows an HTTP header with a body that never ends. SMTP ignores it.
	EndlessBody
)
