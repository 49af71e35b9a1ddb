package faultcheck

import (
	"context"
	"time"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/internal/faultcheck/check"
)

var causes = map[waybillv1.DeadLetterCause]check.Cause{
	waybillv1.DeadLetterCause_DEAD_LETTER_CAUSE_RECEIVER:  check.ByReceiver,
	waybillv1.DeadLetterCause_DEAD_LETTER_CAUSE_EXHAUSTED: check.Exhausted,
	waybillv1.DeadLetterCause_DEAD_LETTER_CAUSE_EXPIRED:   check.Expired,
}

// listDeadLetters returns the first dead letters, up to most.
func listDeadLetters(ctx context.Context, through *client.Client, subscription string, most int) ([]check.DeadLetter, error) {
	var letters []check.DeadLetter
	for letter, err := range through.ListDeadLetters(ctx, subscription) {
		if err != nil || len(letters) == most {
			return letters, err
		}
		held := letter.GetStored()
		message := convert.MessageFromProto(held.GetMessage())
		letters = append(letters, check.DeadLetter{
			Stored: summarizeStored(&message, held.GetSequence(), held.GetStoredAt().AsTime()), Cause: causes[letter.GetCause()],
			Deliveries: letter.GetDeliveryCount(), DiedAt: instant(letter.GetDeadLetteredAt().AsTime()), ListedAt: instant(time.Now()),
		})
	}
	return letters, nil
}

// redriveSome acts as an operator on a subscription of its topic.
func redriveSome(ctx context.Context, w *worker) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	subscription := pick(w.dice, w.topics[w.topic].Subscriptions...)
	letters, _ := listDeadLetters(ctx, w.anyInstance().once, subscription.Name, 90)
	var chosen client.Selection
	var redrives []check.Redrive
	for _, letter := range letters {
		if w.oneIn(8) {
			note(w.recorder, &subscription.DeadLetters, letter)
			chosen.IDs, redrives = append(chosen.IDs, letter.ID), append(redrives, check.Redrive{Sequence: letter.Sequence})
		}
	}
	if len(redrives) == 0 {
		return
	}
	began := time.Now()
	_, err := w.anyInstance().once.RedriveDeadLetters(ctx, subscription.Name, chosen, nil)
	for i := range redrives {
		redrives[i].Span, redrives[i].Effect = spanFrom(began), effectOf(err)
	}
	note(w.recorder, &subscription.Redrives, redrives...)
}
