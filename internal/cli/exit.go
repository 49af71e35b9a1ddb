package cli

import (
	"fmt"

	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

// exitStatus, as an error, ends a command that has already said what happened.
// Over several outcomes the highest status stands, so that doubt is never hidden.
type exitStatus int

const (
	exitOK exitStatus = iota
	exitError
	exitUsage
	exitRefused
	exitInDoubt
)

func (e exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

func exitOfPublish(completion publish.Completion) exitStatus {
	switch completion {
	case publish.Confirmed:
		return exitOK
	case publish.Rejected:
		return exitRefused
	case publish.Ambiguous:
	}
	return exitInDoubt
}

func exitOfSettlement(completion settlement.Completion) exitStatus {
	switch completion {
	case settlement.Settled, settlement.Released:
		return exitOK
	case settlement.Rejected:
		return exitRefused
	case settlement.Ambiguous:
	}
	return exitInDoubt
}

func exitOfFinding(holding publish.Holding) exitStatus {
	switch holding {
	case publish.Held:
		return exitOK
	case publish.Withdrawn:
		return exitRefused
	case publish.NotStoredYet, publish.Unknown:
	}
	return exitInDoubt
}

// usageError is a mistake in the command line. Nothing was sent.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }
