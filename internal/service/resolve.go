package service

import (
	"context"
	"slices"
	"time"

	"github.com/waybill/waybill/internal/evidence"
	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/topic"
	"github.com/waybill/waybill/publish"
)

// evidencePatience keeps a slow evidence log from using up the time that the topic needs.
const evidencePatience = time.Second

// Lookup says whether the broker could be holding a message, with the attempts on record. It changes nothing.
func (s *Service) Lookup(ctx context.Context, topicName, id string, since time.Time) (publish.Finding, []publish.PastAttempt, error) {
	finding, attempts, err := s.examine(ctx, topicName, id, since, (*topic.Topic).Look)
	if position, held := finding.Position(); held {
		attempts = append(attempts, s.storingAttempt(ctx, finding, position))
		slices.SortStableFunc(attempts, func(a, b publish.PastAttempt) int { return a.At.Compare(b.At) })
	}
	return finding, attempts, err
}

// Resolve decides for good whether an id is stored, by withdrawing it if it is not.
func (s *Service) Resolve(ctx context.Context, topicName, id string, since time.Time) (publish.Finding, error) {
	finding, _, err := s.examine(ctx, topicName, id, since, (*topic.Topic).Withdraw)
	return finding, err
}

func (s *Service) examine(ctx context.Context, topicName, id string, since time.Time,
	sight func(*topic.Topic, context.Context, string, time.Time) topic.Sighting,
) (publish.Finding, []publish.PastAttempt, error) {
	if err := validateID(id); err != nil {
		return publish.Finding{}, nil, err
	}
	found, err := s.Topic(ctx, topicName)
	if problem.TopicNotFound.Is(err) || problem.InvalidArgument.Is(err) {
		return publish.Finding{}, nil, err
	}
	s.syncEvidence(ctx)
	attempts := s.evidence.Attempts(topicName, id)
	since = publish.Earliest(clampSince(since, time.Now()), s.evidence.UnresolvedSince(topicName, id))
	for _, attempt := range attempts {
		since = publish.Earliest(since, attempt.Result.UnresolvedSince())
	}
	var sighting topic.Sighting
	if err != nil {
		sighting.Cell.Unread = failureOf(err)
	} else {
		sighting = sight(found, ctx, id, since)
	}
	return publish.Conclude(topicName, id, sighting.Cell, sighting.Since), attempts, nil
}

// syncEvidence does what it can. Without it, this instance's own evidence answers.
func (s *Service) syncEvidence(ctx context.Context) {
	patience := evidencePatience
	if deadline, set := ctx.Deadline(); set {
		patience = min(patience, time.Until(deadline)/3)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = s.evidence.Sync(ctx)
}

// storingAttempt describes the publish that stored a message. The producer is left out if it cannot be read, or only at great cost.
func (s *Service) storingAttempt(ctx context.Context, finding publish.Finding, position publish.Position) publish.PastAttempt {
	past, level := publish.PastAttempt{Topic: finding.Topic(), At: position.StoredAt}, finding.Level()
	if found := s.running.Load().topics[finding.Topic()]; found != nil && found.Affordable(position.Sequence) {
		if entry, storedLevel, err := found.Read(ctx, position.Sequence); err == nil {
			past.Producer, level = entry.Stored().Producer, storedLevel
		}
	}
	attempt := publish.Attempt{MessageID: finding.MessageID(), RememberedUntil: finding.RememberedUntil(), Observation: publish.Stored(level, position)}
	past.Result = publish.Decide(publish.Record(nil, []publish.Attempt{attempt})[0])
	return past
}

// Unresolved lists the ids in doubt, on the topics that include accepts.
func (s *Service) Unresolved(ctx context.Context, include func(topic string) bool, from evidence.Cursor, limit int) ([]publish.PastAttempt, evidence.Cursor) {
	s.syncEvidence(ctx)
	return s.evidence.Unresolved(from, limit, func(topicName, id string) bool { return !include(topicName) || s.resolved(topicName, id) })
}

// CountUnresolved returns how many ids are in doubt, by topic, as far as this instance knows.
func (s *Service) CountUnresolved() map[string]int { return s.evidence.CountUnresolved(s.resolved) }

func (s *Service) resolved(topicName, id string) bool {
	found := s.running.Load().topics[topicName]
	return found != nil && found.Filled(id)
}

func validateID(id string) error {
	if err := publish.ValidateID(id); err != nil {
		return problem.InvalidArgument.Errorf("message_%v", err)
	}
	return nil
}
