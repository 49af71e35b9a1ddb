package convert

import (
	"errors"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

// Names under which other packages can pass generated results along to this one, unread.
type (
	// PublishResults is the results of one response.
	PublishResults = []*waybillv1.PublishResult
	// SettlementResults is the results of one response.
	SettlementResults = []*waybillv1.SettlementResult
	// WireFinding is the finding of one response.
	WireFinding = *waybillv1.Finding
)

// CheckAtomic returns an error unless a response gives each message a legal result, all with the batch's completion.
func CheckAtomic(response *waybillv1.PublishAtomicResponse, messages []*waybillv1.Message) error {
	if len(response.GetResults()) != len(messages) {
		return errors.New("an atomic batch without one result for each message")
	}
	for i, result := range response.GetResults() {
		if result.GetCompletion() != response.GetCompletion() || result.GetMessageId() != messages[i].GetId() {
			return errors.New("an atomic batch whose results disagree with it")
		}
		if _, err := PublishResultFromProto(result); err != nil {
			return err
		}
	}
	return nil
}
