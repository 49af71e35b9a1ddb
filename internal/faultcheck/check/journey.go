package check

import (
	"fmt"
	"math"
	"slices"

	"github.com/waybill/waybill/settlement"
)

// journey is all that is known of one message on one subscription.
type journey struct {
	subscription *Subscription
	sequence     uint64
	// message and cell are nil if the topic holds no message at this sequence.
	message *Stored
	cell    *cell
	// ahead is the previous message with the same ordering key.
	ahead       *journey
	deliveries  []*Delivery
	settles     []*Settle
	redrives    []*Redrive
	deadLetters []*DeadLetter
}

type journeys struct {
	subscription *Subscription
	inOrder      []*journey
	bySequence   map[uint64]*journey
}

func indexJourneys(topic *topicIndex, s *Subscription) *journeys {
	all := &journeys{subscription: s, bySequence: map[uint64]*journey{}}
	lastWithKey := map[string]*journey{}
	for _, message := range topic.messages {
		j := all.at(message.Sequence)
		j.message, j.cell = message, topic.byID[message.ID]
		if message.Key != "" && j.passesFilter() {
			j.ahead, lastWithKey[message.Key] = lastWithKey[message.Key], j
		}
	}
	for i := range s.Deliveries {
		j := all.at(s.Deliveries[i].Sequence)
		j.deliveries = append(j.deliveries, &s.Deliveries[i])
	}
	for i := range s.Settles {
		j := all.at(s.Settles[i].Sequence)
		j.settles = append(j.settles, &s.Settles[i])
	}
	for i := range s.Redrives {
		j := all.at(s.Redrives[i].Sequence)
		j.redrives = append(j.redrives, &s.Redrives[i])
	}
	for i := range s.DeadLetters {
		j := all.at(s.DeadLetters[i].Sequence)
		j.deadLetters = append(j.deadLetters, &s.DeadLetters[i])
	}
	return all
}

func (all *journeys) at(sequence uint64) *journey {
	j := all.bySequence[sequence]
	if j == nil {
		j = &journey{subscription: all.subscription, sequence: sequence}
		all.bySequence[sequence], all.inOrder = j, append(all.inOrder, j)
	}
	return j
}

func (j *journey) where() string {
	return fmt.Sprintf("subscription %s, sequence %d", j.subscription.Name, j.sequence)
}

func (j *journey) events() string {
	text := j.ownEvents()
	if j.cell != nil {
		text = j.cell.events() + text
	}
	if j.ahead != nil {
		text += "\n  ahead of it with the same key:" + j.ahead.ownEvents()
	}
	return text
}

func (j *journey) ownEvents() string {
	return lines(j.deliveries) + lines(j.settles) + lines(j.redrives) + lines(j.deadLetters)
}

func (j *journey) passesFilter() bool {
	return j.subscription.Label == "" || j.subscription.Label == j.message.Label
}

func (j *journey) finallyDead() bool {
	return slices.ContainsFunc(j.deadLetters, func(d *DeadLetter) bool { return d.Final })
}

// mayHave reports whether some request with this action may have taken effect.
func (j *journey) mayHave(action settlement.Action) bool {
	return slices.ContainsFunc(j.settles, func(s *Settle) bool { return s.Action == action && s.Completion != settlement.Rejected })
}

// redrivenWithin reports whether a redrive may have taken effect between two instants.
func (j *journey) redrivenWithin(from, to Instant) bool {
	return slices.ContainsFunc(j.redrives, func(r *Redrive) bool {
		return r.Start < to && (r.Effect == Unknown || r.Effect == Done && r.End > from)
	})
}

const never = Instant(math.MaxInt64)

// revivedBy reports whether a redrive may have undone the settlement before the instant.
func (j *journey) revivedBy(s *Settle, instant Instant) bool {
	return s.Action == settlement.DeadLetter && j.redrivenWithin(j.firstTry(s), instant)
}

// firstTry is when the receipt was first used. A repeat can be answered long after the effect.
func (j *journey) firstTry(s *Settle) Instant {
	first := s.Start
	for _, other := range j.settles {
		if other.Receipt == s.Receipt {
			first = min(first, other.Start)
		}
	}
	return first
}

// earliestEnd is the first instant at which the message may have stopped holding its key.
func (j *journey) earliestEnd() Instant {
	end := never
	for _, s := range j.settles {
		if s.Action != settlement.Release && s.Completion != settlement.Rejected {
			end = min(end, s.Start)
		}
	}
	for _, d := range j.deadLetters {
		end = min(end, d.DiedAt)
	}
	return end
}

// countsAreKnown reports whether each delivery of the message must have a higher count than the one before.
func (j *journey) countsAreKnown() bool {
	uncounted := slices.ContainsFunc(j.settles, func(s *Settle) bool { return s.Unprocessed })
	return !uncounted && len(j.redrives) == 0 && !j.subscription.HiddenReleases
}
