package check

import (
	"fmt"
	"maps"
	"slices"
)

// Push is the history of one subscription that pushes to a receiver which does not deduplicate.
type Push struct {
	Topic string
	// Recipients are those of every notification. A topic's messages have one, without a name.
	Recipients []string
	// Confirmed has the ids of notifications that were CONFIRMED.
	Confirmed []string
	Arrivals  []Arrival
	Permits   []Permit
	// Ends is the listing that was made when all else had stopped.
	Ends []PushEnd
}

// Parcel names one message to one recipient.
type Parcel struct{ ID, Recipient string }

// Arrival is the receiver accepting a parcel, whatever it then answered.
type Arrival struct {
	Parcel
	At Instant
}

// Permit is an operator's call that lets a parcel be sent again: a resend, or a mark as not delivered.
type Permit struct {
	Parcel
	Span
	Effect Effect
	// Dismisses says that it was a mark, after which the parcel may fail although it arrived.
	Dismisses bool
}

// PushEnd is how a delivery is listed.
type PushEnd struct {
	Parcel
	// State is "accepted", "failed", "parked" or another.
	State     string
	Ambiguous bool
}

// shipment is all that is known of one parcel.
type shipment struct {
	Parcel
	topic     string
	message   *Stored
	confirmed bool
	// ahead is the previous message with the same ordering key.
	ahead    *shipment
	arrivals []*Arrival
	permits  []*Permit
	end      *PushEnd
}

var shipmentRules = []rule[*shipment]{
	{"push-is-of-what-is-stored", pushIsOfWhatIsStored},
	{"push-not-twice", pushNotTwice},
	{"push-comes-to-rest", pushComesToRest},
	{"push-end-is-true", pushEndIsTrue},
	{"push-key-order", pushKeyOrder},
}

func (s *shipment) where() string {
	return fmt.Sprintf("push of %s on %s to %q", s.ID, s.topic, s.Recipient)
}

func (s *shipment) events() string {
	if s.end == nil {
		return lines(s.arrivals) + lines(s.permits)
	}
	return lines(s.arrivals) + lines(s.permits) + lines([]*PushEnd{s.end})
}

func indexShipments(push *Push, log TopicLog) []*shipment {
	all, lastWithKey := map[Parcel]*shipment{}, map[string]*shipment{}
	of := func(parcel Parcel) *shipment {
		if all[parcel] == nil {
			all[parcel] = &shipment{Parcel: parcel, topic: push.Topic}
		}
		return all[parcel]
	}
	for _, recipient := range push.Recipients {
		for i := range log.Messages {
			s := of(Parcel{log.Messages[i].ID, recipient})
			if s.message = &log.Messages[i]; s.message.Key != "" {
				s.ahead, lastWithKey[s.message.Key] = lastWithKey[s.message.Key], s
			}
		}
		for _, id := range push.Confirmed {
			of(Parcel{id, recipient}).confirmed = true
		}
	}
	for i := range push.Arrivals {
		s := of(push.Arrivals[i].Parcel)
		s.arrivals = append(s.arrivals, &push.Arrivals[i])
	}
	for i, permit := range push.Permits {
		if s := of(permit.Parcel); permit.Effect != Refused {
			s.permits = append(s.permits, &push.Permits[i])
		}
	}
	for i := range push.Ends {
		of(push.Ends[i].Parcel).end = &push.Ends[i]
	}
	return slices.Collect(maps.Values(all))
}

func pushIsOfWhatIsStored(s *shipment) string {
	if s.message == nil {
		return "it was confirmed, sent or listed, but the topic does not hold it"
	}
	return ""
}

func pushNotTwice(s *shipment) string {
	for repeat, arrival := range s.arrivals {
		allowed := 0
		for _, permit := range s.permits {
			if permit.Start <= arrival.At {
				allowed++
			}
		}
		if repeat > allowed {
			return fmt.Sprintf("the receiver accepted it %d times, and an operator had allowed %d repeats", repeat+1, allowed)
		}
	}
	return ""
}

func pushComesToRest(s *shipment) string {
	switch {
	case s.message == nil:
	case s.end == nil && len(s.arrivals) == 0 && s.message.ExpireAt == 0:
		// Old deliveries that were accepted are forgotten, and a message that expires in the backlog has none.
		return "it never arrived, and is not listed"
	case s.end != nil && !slices.Contains([]string{"accepted", "failed", "parked"}, s.end.State):
		return "it is still " + s.end.State
	}
	return ""
}

func pushEndIsTrue(s *shipment) string {
	switch {
	case s.end == nil:
	case s.end.State == "accepted" && len(s.arrivals) == 0:
		return "it is accepted, but never arrived"
	case s.end.State == "failed" && len(s.arrivals) > 0 && find(s.permits, func(p *Permit) bool { return p.Dismisses }) == nil:
		return "it has failed, but it arrived"
	case (s.end.State == "parked" || len(s.arrivals) > 1) && !s.end.Ambiguous:
		return "it is parked or arrived twice, but shows no ambiguous attempt"
	}
	return ""
}

// pushKeyOrder excuses a message that was set aside, which frees its key.
func pushKeyOrder(s *shipment) string {
	ahead := s.ahead
	if ahead == nil || ahead.end == nil || ahead.end.Ambiguous || len(ahead.permits) > 0 || len(ahead.arrivals) == 0 || len(s.arrivals) == 0 {
		return ""
	}
	if s.arrivals[0].At < ahead.arrivals[0].At {
		return "it arrived before " + ahead.ID + ", which has the same key"
	}
	return ""
}
