package policy

import "time"

// Action is what the dispatcher must do.
type Action string

// The values of Action.
const (
	// Send means: at Decision.At, decide again, and if that still says Send,
	// record an intent for Decision.Contact and send with the delivery's one key.
	Send Action = "send"
	// Await means that an attempt is under way. Decide again at its outcome or at Decision.At.
	Await Action = "await"
	// Reconcile means: wait for the provider's callback, and decide again then or at Decision.At.
	Reconcile Action = "reconcile"
	// Park means that the message may have arrived. Only an operator or late evidence moves it on.
	Park Action = "park"
	// Succeed means that a provider accepted the message. A bounce can still reopen the delivery.
	Succeed Action = "succeed"
	// Fail means that the message did not arrive, and nothing is left to try.
	Fail Action = "fail"
)

// Reason says why an action was chosen.
type Reason string

// The reasons for Send.
const (
	ReasonFirst          Reason = "first_attempt"
	ReasonRetry          Reason = "retry"
	ReasonFallback       Reason = "fallback"
	ReasonSameKey        Reason = "resend_same_key"
	ReasonOperatorResend Reason = "operator_resend"
)

// The reasons for the other actions.
const (
	ReasonUnderWay           Reason = "under_way"
	ReasonAmbiguous          Reason = "ambiguous"
	ReasonAccepted           Reason = "accepted"
	ReasonMarkedDelivered    Reason = "marked_delivered"
	ReasonMarkedNotDelivered Reason = "marked_not_delivered"
	ReasonRefused            Reason = "refused"
	ReasonBounced            Reason = "bounced"
	ReasonExhausted          Reason = "attempts_exhausted"
	ReasonExpired            Reason = "expired"
	ReasonNoContact          Reason = "no_usable_contact"
)

// Flags are sticky: once set for a history, they are set for every continuation of it.
type Flags struct {
	// AmbiguousAttempt says that some attempt is, or once was, ambiguous.
	AmbiguousAttempt bool
	// DuplicateRisk says that at some time two attempts could both have arrived.
	DuplicateRisk bool
}

// Decision is the next step of a delivery.
type Decision struct {
	Action Action
	Reason Reason
	// Contact is the index of the contact point, for Send, Await and Reconcile.
	Contact int
	// At is when to act, for Send, Await and Reconcile. It is never before now.
	At time.Time
	Flags
	// InvalidContacts are the indexes of the contact points that this history shows to be dead.
	InvalidContacts []int
}
