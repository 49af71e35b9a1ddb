package evidence

import (
	"time"

	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/publish"
)

const maxTextBytes = 512

// key names an id within its topic.
type key struct{ topic, id string }

func keyOf(attempt *stored.Attempt) key { return key{attempt.GetTopic(), attempt.GetMessageId()} }

// encodeAttempt keeps the evidence, folded over earlier attempts, and no completion: that follows from it.
func encodeAttempt(attempt *publish.Attempt, instance string) *stored.Attempt {
	seen := attempt.Folded()
	failure := seen.Failure()
	retryAfter, _ := failure.RetryAfter()
	return &stored.Attempt{
		Topic: publish.Clip(attempt.Topic, catalog.MaxNameBytes), MessageId: publish.Clip(attempt.MessageID, publish.MaxIDBytes),
		AttemptedAt: stored.Nanos(attempt.At), Producer: attempt.Producer, Instance: instance,
		Queued: seen.Evidence().QueuedLocally(), Transmission: uint32(seen.Evidence().Transmission()),
		Origin: uint32(failure.Origin()), Advice: uint32(failure.Advice()), Code: string(failure.Code()),
		Text: publish.Clip(failure.Text(), maxTextBytes), RetryAfter: int64(retryAfter),
		UnresolvedSince: stored.Nanos(attempt.UnresolvedSince), RememberedUntil: stored.Nanos(attempt.RememberedUntil),
	}
}

// decodeAttempt chooses the result again from the recorded evidence. A damaged record proves nothing, so it reads as AMBIGUOUS.
func decodeAttempt(in *stored.Attempt) publish.PastAttempt {
	failure, _ := publish.NewFailure(publish.Code(in.GetCode()), in.GetText(), publish.Origin(in.GetOrigin()), publish.Advice(in.GetAdvice()))
	if in.GetRetryAfter() > 0 {
		failure, _ = failure.WithRetryAfter(time.Duration(in.GetRetryAfter()))
	}
	attempt := publish.Attempt{
		MessageID: in.GetMessageId(), At: stored.Time(in.GetAttemptedAt()), UnresolvedSince: stored.Time(in.GetUnresolvedSince()),
		RememberedUntil: stored.Time(in.GetRememberedUntil()), Observation: publish.Failed(publish.Transmission(in.GetTransmission()), failure),
	}
	if !in.GetQueued() {
		attempt.Observation = publish.NotQueued(failure)
	}
	alreadyRecorded := func([]*publish.Attempt) []bool { return []bool{true} }
	return publish.PastAttempt{
		Topic: in.GetTopic(), At: attempt.At, Producer: in.GetProducer(), Instance: in.GetInstance(),
		Result: publish.Decide(publish.Record(alreadyRecorded, []publish.Attempt{attempt})[0]),
	}
}

// sinceOf is when the doubt that an ambiguous attempt records began.
func sinceOf(attempt *stored.Attempt) time.Time {
	return publish.Earliest(stored.Time(attempt.GetAttemptedAt()), stored.Time(attempt.GetUnresolvedSince()))
}
