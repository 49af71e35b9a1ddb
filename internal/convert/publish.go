package convert

import (
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/publish"
)

// ErrZeroResult is returned for the zero value of a result type.
var ErrZeroResult = errors.New("the result was not made by its constructor")

// LevelToProto converts a confirmation level.
func LevelToProto(level publish.Level) waybillv1.ConfirmationLevel {
	return waybillv1.ConfirmationLevel(level)
}

// LevelFromProto gives an invalid level for an unknown number.
func LevelFromProto(level waybillv1.ConfirmationLevel) publish.Level {
	return enumFromProto[publish.Level](level)
}

// PublishResultToProto converts one result.
func PublishResultToProto(result publish.Result) (*waybillv1.PublishResult, error) {
	converted, err := PublishResultsToProto([]publish.Result{result})
	if err != nil {
		return nil, err
	}
	return converted[0], nil
}

// PublishResultsToProto converts a batch. Neighbours share equal parts, so treat the messages as read-only.
func PublishResultsToProto(results []publish.Result) ([]*waybillv1.PublishResult, error) {
	messages := make([]waybillv1.PublishResult, len(results))
	positions := make([]waybillv1.Position, len(results))
	converted := make([]*waybillv1.PublishResult, len(results))
	var storedAt, rememberedUntil SharedTime
	for i := range results {
		result, out := &results[i], &messages[i]
		if !result.Valid() {
			return nil, ErrZeroResult
		}
		out.Completion = waybillv1.PublishCompletion(result.Completion())
		out.MessageId = result.MessageID()
		out.RememberedUntil = rememberedUntil.ToProto(result.RememberedUntil())
		out.EvidenceRecorded = result.EvidenceRecorded()
		out.UnresolvedSince = TimeToProto(result.UnresolvedSince())
		if i > 0 && results[i-1].Evidence() == result.Evidence() {
			out.Evidence = messages[i-1].Evidence
		} else {
			out.Evidence = evidenceToProto(result.Evidence())
		}
		if position, confirmed := result.Position(); confirmed {
			out.Position = fillPosition(&positions[i], position, &storedAt)
		} else {
			failure, _ := result.Failure()
			out.Failure = failureToProto(failure)
		}
		converted[i] = out
	}
	return converted, nil
}

// PublishAtomicToProto converts the results of an atomic batch, which share one completion.
func PublishAtomicToProto(results []publish.Result) (*waybillv1.PublishAtomicResponse, error) {
	converted, err := PublishResultsToProto(results)
	if err != nil {
		return nil, err
	}
	if len(converted) == 0 {
		return nil, ErrZeroResult
	}
	return &waybillv1.PublishAtomicResponse{Completion: converted[0].GetCompletion(), Results: converted}, nil
}

// PublishResultFromProto returns the constructor's error for a result that breaks a rule.
func PublishResultFromProto(in *waybillv1.PublishResult) (publish.Result, error) {
	seen := in.GetEvidence()
	evidence, err := publish.NewEvidence(seen.GetQueuedLocally(), enumFromProto[publish.Transmission](seen.GetTransmission()),
		seen.GetBrokerAccepted(), LevelFromProto(seen.GetConfirmationLevel()))
	if err != nil {
		return publish.Result{}, err
	}
	failure, err := failureFromProto(in.GetFailure())
	if err != nil {
		return publish.Result{}, err
	}
	return publish.NewResult(publish.ResultFields{
		Completion:       enumFromProto[publish.Completion](in.GetCompletion()),
		Evidence:         evidence,
		MessageID:        in.GetMessageId(),
		Position:         positionFromProto(in.GetPosition()),
		Failure:          failure,
		RememberedUntil:  TimeFromProto(in.GetRememberedUntil()),
		EvidenceRecorded: in.GetEvidenceRecorded(),
		UnresolvedSince:  TimeFromProto(in.GetUnresolvedSince()),
	})
}

// SharedTime converts a run of equal times to one message, which saves most allocations of a batch.
type SharedTime struct {
	last      time.Time
	converted *timestamppb.Timestamp
}

// ToProto is TimeToProto, with a read-only result.
func (s *SharedTime) ToProto(t time.Time) *timestamppb.Timestamp {
	if !t.Equal(s.last) {
		s.last, s.converted = t, TimeToProto(t)
	}
	return s.converted
}

func evidenceToProto(evidence publish.Evidence) *waybillv1.PublishEvidence {
	return &waybillv1.PublishEvidence{
		QueuedLocally:     evidence.QueuedLocally(),
		Transmission:      waybillv1.Transmission(evidence.Transmission()),
		BrokerAccepted:    evidence.BrokerAccepted(),
		ConfirmationLevel: LevelToProto(evidence.Level()),
	}
}

func fillPosition(out *waybillv1.Position, position publish.Position, storedAt *SharedTime) *waybillv1.Position {
	out.Sequence, out.StoredAt, out.Duplicate = position.Sequence, storedAt.ToProto(position.StoredAt), position.Duplicate
	return out
}

func positionFromProto(in *waybillv1.Position) publish.Position {
	return publish.Position{Sequence: in.GetSequence(), StoredAt: TimeFromProto(in.GetStoredAt()), Duplicate: in.GetDuplicate()}
}

func failureToProto(failure publish.Failure) *waybillv1.Failure {
	if !failure.Valid() {
		return nil
	}
	out := &waybillv1.Failure{
		Code:    string(failure.Code()),
		Message: failure.Text(),
		Origin:  waybillv1.FailureOrigin(failure.Origin()),
		Advice:  waybillv1.RetryAdvice(failure.Advice()),
	}
	if wait, known := failure.RetryAfter(); known {
		out.RetryAfter = durationpb.New(wait)
	}
	return out
}

func failureFromProto(in *waybillv1.Failure) (publish.Failure, error) {
	if in == nil {
		return publish.Failure{}, nil
	}
	failure, err := publish.NewFailure(publish.Code(in.GetCode()), in.GetMessage(),
		enumFromProto[publish.Origin](in.GetOrigin()), enumFromProto[publish.Advice](in.GetAdvice()))
	if err == nil && in.GetRetryAfter() != nil {
		// A bad hint is dropped: it must not change the verdict.
		failure, _ = failure.WithRetryAfter(in.GetRetryAfter().AsDuration())
	}
	return failure, err
}
