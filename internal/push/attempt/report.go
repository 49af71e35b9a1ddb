package attempt

// Fate is what a provider later says became of an attempt.
type Fate string

// The values of Fate. Each proves that the provider took the attempt.
const (
	// FateAccepted means that the provider has, or has delivered, the message.
	FateAccepted Fate = "accepted"
	// FateBounced means that the provider gave up on delivering it.
	FateBounced Fate = "bounced"
	// FateInvalidContact is a bounce that shows the contact point to be dead.
	FateInvalidContact Fate = "invalid_contact"
)

// Report is a provider's authenticated statement about an earlier attempt.
// Reports may repeat, come out of order and overtake the attempt's own reply.
type Report struct {
	AttemptID string
	Fate      Fate
	// Code is the provider's status or error code.
	Code string
	// Reference is the provider's id for the message.
	Reference string
}
