package adapters

import (
	"net/http"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/provider"
)

type sesEvent struct {
	EventType string `json:"eventType"`
	Mail      struct {
		MessageID string              `json:"messageId"`
		Tags      map[string][]string `json:"tags"`
	} `json:"mail"`
	Bounce struct {
		Type    string `json:"bounceType"`
		SubType string `json:"bounceSubType"`
	} `json:"bounce"`
}

func (a *ses) Callbacks(record provider.Recorder) http.Handler {
	if a.events == nil {
		return nil
	}
	return callback(record, func(r *http.Request) (*attempt.Report, int) {
		message, status := a.events.receive(r)
		return decode[sesEvent]([]byte(message)).report(), status
	})
}

// report returns nil for mail that Waybill did not send.
func (e sesEvent) report() *attempt.Report {
	ids := e.Mail.Tags[sesAttemptTag]
	if len(ids) != 1 || e.EventType == "" {
		return nil
	}
	return &attempt.Report{
		AttemptID: ids[0],
		Fate:      e.fate(),
		Code:      shaped(codeShape, e.EventType+e.Bounce.Type+e.Bounce.SubType),
		Reference: shaped(referenceShape, e.Mail.MessageID),
	}
}

func (e sesEvent) fate() attempt.Fate {
	subType := e.Bounce.SubType
	switch {
	case e.EventType == "Reject" || e.EventType == "Rendering Failure":
		return attempt.FateBounced
	case e.EventType != "Bounce":
		return attempt.FateAccepted
	case e.Bounce.Type == "Permanent" && subType != "UnsubscribedRecipient":
		return attempt.FateInvalidContact
	case e.Bounce.Type == "Undetermined" || e.Bounce.Type == "Transient" && subType == "General":
		// An out-of-office reply to a delivered message is reported like this too.
		return attempt.FateAccepted
	default:
		return attempt.FateBounced
	}
}
