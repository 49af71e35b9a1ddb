package publish

import "time"

// Code names the cause of a failure. Callers should expect codes that they do not know.
type Code string

// The codes of publishes, settlements and findings. docs/outcomes.md explains each.
const (
	CodeInvalidArgument   Code = "INVALID_ARGUMENT"
	CodeTopicNotFound     Code = "TOPIC_NOT_FOUND"
	CodeTopicFull         Code = "TOPIC_FULL"
	CodeIDConflict        Code = "ID_CONFLICT"
	CodeIDWithdrawn       Code = "ID_WITHDRAWN"
	CodeBeyondHorizon     Code = "BEYOND_HORIZON"
	CodeBatchRefused      Code = "BATCH_REFUSED"
	CodeOverloaded        Code = "OVERLOADED"
	CodeRateLimited       Code = "RATE_LIMITED"
	CodePermissionDenied  Code = "PERMISSION_DENIED"
	CodeDeadlineExceeded  Code = "DEADLINE_EXCEEDED"
	CodeShuttingDown      Code = "SHUTTING_DOWN"
	CodeBrokerUnavailable Code = "BROKER_UNAVAILABLE"
	CodeBrokerRefused     Code = "BROKER_REFUSED"
	CodeBrokerSilent      Code = "BROKER_SILENT"
	CodeBrokerError       Code = "BROKER_ERROR"
	CodeServerUnreachable Code = "SERVER_UNREACHABLE"
	CodeResponseLost      Code = "RESPONSE_LOST"
	CodeKeyHeld           Code = "KEY_HELD"
	CodeReceiptInvalid    Code = "RECEIPT_INVALID"
	CodeReceiptStale      Code = "RECEIPT_STALE"
	CodeAlreadySettled    Code = "ALREADY_SETTLED"
	CodeInternal          Code = "INTERNAL"
)

type codeDefaults struct {
	origin     Origin
	advice     Advice
	retryAfter time.Duration
}

var defaultsByCode = map[Code]codeDefaults{
	CodeInvalidArgument:   {OriginLocal, RetryNever, 0},
	CodeTopicNotFound:     {OriginLocal, RetryNever, 0},
	CodeTopicFull:         {OriginLocal, RetrySameID, time.Second},
	CodeIDConflict:        {OriginBrokerRefusal, RetryNever, 0},
	CodeIDWithdrawn:       {OriginBrokerRefusal, RetryNewID, 0},
	CodeBeyondHorizon:     {OriginLocal, RetryNever, 0},
	CodeBatchRefused:      {OriginLocal, RetryNever, 0},
	CodeOverloaded:        {OriginLocal, RetrySameID, 100 * time.Millisecond},
	CodeRateLimited:       {OriginLocal, RetrySameID, 100 * time.Millisecond},
	CodePermissionDenied:  {OriginLocal, RetryNever, 0},
	CodeDeadlineExceeded:  {OriginLocal, RetrySameID, 0},
	CodeShuttingDown:      {OriginLocal, RetrySameID, 100 * time.Millisecond},
	CodeBrokerUnavailable: {OriginTransport, RetrySameID, 250 * time.Millisecond},
	CodeBrokerRefused:     {OriginBrokerRefusal, RetrySameID, time.Second},
	CodeBrokerSilent:      {OriginTransport, RetrySameID, 0},
	CodeBrokerError:       {OriginBrokerOther, RetrySameID, 0},
	CodeServerUnreachable: {OriginTransport, RetrySameID, 0},
	CodeResponseLost:      {OriginTransport, RetrySameID, 0},
	CodeKeyHeld:           {OriginLocal, RetrySameID, 0},
	CodeReceiptInvalid:    {OriginLocal, RetryNever, 0},
	CodeReceiptStale:      {OriginLocal, RetryNever, 0},
	CodeAlreadySettled:    {OriginLocal, RetryNever, 0},
	CodeInternal:          {OriginLocal, RetrySameID, 0},
}

// Failure returns a failure with this code's usual origin, advice and retry-after.
// A code that is not one of this package's becomes CodeInternal.
func (c Code) Failure(text string) Failure {
	defaults, known := defaultsByCode[c]
	if !known {
		return CodeInternal.Failure(text)
	}
	return Failure{c, text, defaults.origin, defaults.advice, defaults.retryAfter > 0, defaults.retryAfter}
}

// BatchRefusal is the failure that the other members of an atomic batch get when one member fails with f.
// It proves as much about the batch as f does about that member.
func (f Failure) BatchRefusal(text string) Failure {
	switch {
	case !f.Valid():
		return CodeInternal.Failure(text)
	case f.origin == OriginBrokerRefusal && !f.bindsEveryAttempt():
		// The broker refused this one write. As BATCH_REFUSED that would pass for proof about earlier attempts.
		return f
	}
	return Failure{code: CodeBatchRefused, text: text, origin: f.origin, advice: RetryNever}
}

// bindsEveryAttempt reports whether f is proof about the id itself, which holds for earlier attempts too.
func (f Failure) bindsEveryAttempt() bool {
	aboutTheID := f.code == CodeIDConflict || f.code == CodeIDWithdrawn || f.code == CodeBatchRefused
	return aboutTheID && f.origin == OriginBrokerRefusal
}
