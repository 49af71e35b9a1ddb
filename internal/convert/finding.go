package convert

import (
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/publish"
)

// FindingToProto converts the answer of a lookup or a resolve.
func FindingToProto(finding publish.Finding) (*waybillv1.Finding, error) {
	if !finding.Valid() {
		return nil, ErrZeroResult
	}
	failure, _ := finding.Failure()
	out := &waybillv1.Finding{
		Topic:             finding.Topic(),
		MessageId:         finding.MessageID(),
		Holding:           waybillv1.Holding(finding.Holding()),
		ConfirmationLevel: LevelToProto(finding.Level()),
		Failure:           failureToProto(failure),
		Horizon:           TimeToProto(finding.Horizon()),
		RememberedUntil:   TimeToProto(finding.RememberedUntil()),
	}
	if position, held := finding.Position(); held {
		out.Position = fillPosition(&waybillv1.Position{}, position, &SharedTime{})
	}
	return out, nil
}

// FindingFromProto returns the constructor's error for a finding that contradicts itself.
func FindingFromProto(in *waybillv1.Finding) (publish.Finding, error) {
	failure, err := failureFromProto(in.GetFailure())
	if err != nil {
		return publish.Finding{}, err
	}
	return publish.NewFinding(publish.FindingFields{
		Topic:           in.GetTopic(),
		MessageID:       in.GetMessageId(),
		Holding:         enumFromProto[publish.Holding](in.GetHolding()),
		Position:        positionFromProto(in.GetPosition()),
		Level:           LevelFromProto(in.GetConfirmationLevel()),
		Failure:         failure,
		Horizon:         TimeFromProto(in.GetHorizon()),
		RememberedUntil: TimeFromProto(in.GetRememberedUntil()),
	})
}

// PastAttemptToProto converts a recorded publish.
func PastAttemptToProto(attempt publish.PastAttempt) (*waybillv1.Attempt, error) {
	result, err := PublishResultToProto(attempt.Result)
	if err != nil {
		return nil, err
	}
	return &waybillv1.Attempt{
		Topic: attempt.Topic, Result: result, AttemptedAt: TimeToProto(attempt.At), Producer: attempt.Producer, Instance: attempt.Instance,
	}, nil
}

// PastAttemptFromProto converts a recorded publish.
func PastAttemptFromProto(in *waybillv1.Attempt) (publish.PastAttempt, error) {
	result, err := PublishResultFromProto(in.GetResult())
	if err != nil {
		return publish.PastAttempt{}, err
	}
	return publish.PastAttempt{
		Topic: in.GetTopic(), Result: result, At: TimeFromProto(in.GetAttemptedAt()), Producer: in.GetProducer(), Instance: in.GetInstance(),
	}, nil
}

// Each converts a list, and stops at the first error.
func Each[In, Out any](items []In, convert func(In) (Out, error)) ([]Out, error) {
	converted := make([]Out, len(items))
	for i, item := range items {
		var err error
		if converted[i], err = convert(item); err != nil {
			return nil, err
		}
	}
	return converted, nil
}
