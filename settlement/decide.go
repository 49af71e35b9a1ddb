package settlement

import "github.com/waybill/waybill/publish"

// Observation is what an attempt to settle saw. The zero value proves nothing.
type Observation struct {
	// Level is above LevelNone if the subscription's log holds the settlement.
	Level publish.Level
	// Failure says why the log does not hold it, or why that is not known.
	Failure publish.Failure
	// MayHaveBeenWritten says that a write went unanswered.
	MayHaveBeenWritten bool
	// MessageSettled says that the log shows the message as settled by some other request.
	MessageSettled bool
}

// Decide chooses the one completion that the observation allows.
func Decide(action Action, seen Observation) Result {
	logged := seen.Level.Valid() && seen.Level != publish.LevelNone
	switch {
	case logged && (action == Ack || action == DeadLetter):
		return Result{ResultFields{Completion: Settled, BrokerConfirmed: true, Level: seen.Level}}
	case logged && action == Release:
		return Result{ResultFields{Completion: Released, BrokerConfirmed: true, RedeliveryPossible: true, Level: seen.Level}}
	case logged || !seen.Failure.Valid():
		seen = Observation{Failure: publish.CodeInternal.Failure("the attempt left no usable observation"), MayHaveBeenWritten: true}
	}
	fields := ResultFields{Completion: Rejected, RedeliveryPossible: !seen.MessageSettled, Level: publish.LevelNone, Failure: seen.Failure}
	if seen.MayHaveBeenWritten {
		fields.Completion, fields.RedeliveryPossible = Ambiguous, true
	}
	return Result{fields}
}
