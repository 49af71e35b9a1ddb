package broker

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/waybill/waybill/publish"
)

// Ending is what was seen of one append.
type Ending struct {
	// Stored says that the broker acknowledged the record at the sequence that was asked for.
	Stored bool
	// Outrun says that the log did not end where the append expected. On a cluster the append is in doubt
	// all the same, until the log shows whose record took the sequence.
	Outrun bool
	// Head is the log's last sequence, if Stored or HeadKnown.
	Head      uint64
	HeadKnown bool
	// Transmission and Failure describe an append that was not stored.
	Transmission publish.Transmission
	Failure      publish.Failure
}

// InDoubt reports whether the record may be stored, now or later, without having been acknowledged.
func (e Ending) InDoubt() bool {
	return !e.Stored && !publish.Failed(e.Transmission, e.Failure).ProvesAbsence()
}

type replyKind uint8

const (
	// inconclusive comes first, so that it is what an unlisted reply means.
	inconclusive replyKind = iota
	refused
	outrun
)

const storeFailed = 10077

// endings is the one table of how an append can end without being acknowledged.
var endings = struct {
	// beforeBuffering are the client's errors that come before any byte is queued. Any other is a failed socket write.
	beforeBuffering []error
	// byErrorCode lists the replies that the server gives before it stores or proposes a message.
	// 10063 (sequence mismatch) and 10070 (last message id) are absent because they follow a commit.
	byErrorCode map[int]replyKind
	// storeLimits are the texts of storeFailed that precede the store. Its other texts can follow a commit.
	storeLimits []string
}{
	beforeBuffering: []error{
		nats.ErrBadSubject, nats.ErrBadHeaderMsg, nats.ErrMaxPayload, nats.ErrHeadersNotSupported,
		nats.ErrConnectionClosed, nats.ErrConnectionDraining, nats.ErrReconnectBufExceeded,
	},
	byErrorCode: map[int]replyKind{
		// Wrong last sequence; another write in process.
		10071: outrun, 10158: outrun, 10164: outrun,
		// Account and server limits; full ingest queue.
		10002: refused, 10023: refused, 10167: refused,
		// Message or header too large; wrong stream; sealed.
		10054: refused, 10097: refused, 10060: refused, 10109: refused,
		// Headers for rollups, TTLs, counters, schedules and sources.
		10111: refused, 10165: refused, 10166: refused, 10168: refused, 10169: refused, 10170: refused, 10171: refused,
		10172: refused, 10188: refused, 10189: refused, 10190: refused, 10191: refused, 10192: refused, 10193: refused,
		10203: refused, 10212: refused, 10223: refused, 10227: refused,
		// An atomic batch that was abandoned before its commit.
		10174: refused, 10175: refused, 10176: refused, 10177: refused, 10179: refused, 10199: refused, 10200: refused,
		10201: refused, 10210: refused,
	},
	storeLimits: []string{
		"maximum messages exceeded", "maximum bytes exceeded", "maximum messages per subject exceeded", "message too large",
	},
}

func notSent(cause error) Ending {
	return Ending{Transmission: publish.NotTransmitted, Failure: publish.CodeBrokerUnavailable.Failure(cause.Error())}
}

func unanswered(cause error) Ending {
	return Ending{Transmission: publish.MayHaveBeenTransmitted, Failure: publish.CodeBrokerSilent.Failure(cause.Error())}
}

func answered(code publish.Code, text string) Ending {
	return Ending{Transmission: publish.Transmitted, Failure: code.Failure(text)}
}

func endingOfSendError(err error) Ending {
	if slices.ContainsFunc(endings.beforeBuffering, func(known error) bool { return errors.Is(err, known) }) {
		return notSent(err)
	}
	return unanswered(err)
}

type apiError struct {
	Code        int    `json:"err_code"`
	Description string `json:"description"`
}

func (e *apiError) Error() string { return fmt.Sprintf("%s (%d)", e.Description, e.Code) }

// endingOfReply believes an acknowledgement only if it names this stream and the sequence that the guard implies.
func endingOfReply(reply *nats.Msg, stream string, wantHead uint64) Ending {
	if reply.Header.Get(statusHeader) == statusNoResponders {
		// The server handed the message to nobody.
		return notSent(errors.New("the stream has no leader, or does not exist"))
	}
	// The usual reply is known to the byte, and decoding it would be a noticeable part of a lone publish.
	if string(reply.Data) == `{"stream":"`+stream+`","seq":`+strconv.FormatUint(wantHead, 10)+`}` {
		return Ending{Stored: true, Head: wantHead}
	}
	var ack struct {
		Error     *apiError `json:"error"`
		Stream    string    `json:"stream"`
		Sequence  uint64    `json:"seq"`
		Duplicate bool      `json:"duplicate"`
	}
	switch err := json.Unmarshal(reply.Data, &ack); {
	case err == nil && ack.Error != nil:
		return endingOfAPIError(ack.Error)
	case err != nil || ack.Stream != stream || ack.Sequence != wantHead || ack.Duplicate:
		return answered(publish.CodeBrokerError, "the broker's reply is not an acknowledgement of this write")
	}
	return Ending{Stored: true, Head: wantHead}
}

func endingOfAPIError(reply *apiError) Ending {
	kind := endings.byErrorCode[reply.Code]
	if reply.Code == storeFailed && slices.Contains(endings.storeLimits, reply.Description) {
		kind = refused
	}
	if kind == inconclusive {
		return answered(publish.CodeBrokerError, "the broker replied: "+reply.Error())
	}
	ending := answered(publish.CodeBrokerRefused, "the broker refused: "+reply.Error())
	if kind == outrun {
		head, err := strconv.ParseUint(strings.TrimPrefix(reply.Description, "wrong last sequence: "), 10, 64)
		ending.Outrun, ending.Head, ending.HeadKnown = true, head, err == nil
	}
	return ending
}
