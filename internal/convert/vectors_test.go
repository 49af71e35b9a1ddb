package convert_test

import (
	"encoding/json"
	"errors"
	"os"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/publish"
	"github.com/waybill/waybill/settlement"
)

// checkVectors decodes each vector of a file, and requires one for every rule. It returns the legal values.
func checkVectors[Wire proto.Message, Domain any](t *testing.T, file string, decode func(Wire) (Domain, error), rules map[string]error) (legal []Domain) {
	t.Helper()
	text, err := os.ReadFile("../../proto/vectors/" + file)
	if err != nil {
		t.Fatal(err)
	}
	var suite struct {
		Vectors []struct {
			Name, Breaks string
			Message      json.RawMessage
		}
	}
	if err := json.Unmarshal(text, &suite); err != nil {
		t.Fatal(err)
	}
	shown := map[string]bool{}
	for _, vector := range suite.Vectors {
		var none Wire
		wire := none.ProtoReflect().New().Interface().(Wire)
		if err := protojson.Unmarshal(vector.Message, wire); err != nil {
			t.Fatalf("%s: %v", vector.Name, err)
		}
		value, err := decode(wire)
		if !errors.Is(err, rules[vector.Breaks]) || (err == nil) != (vector.Breaks == "") {
			t.Errorf("%s: got %v, want %q", vector.Name, err, vector.Breaks)
		}
		if shown[vector.Breaks] = true; err == nil {
			legal = append(legal, value)
		}
	}
	if len(shown) != len(rules)+1 {
		t.Errorf("want a legal vector and one for each of %d rules, got %v", len(rules), shown)
	}
	return legal
}

// checkRoundTrip sends values through bytes and back, and requires that a zero value is refused.
func checkRoundTrip[Wire proto.Message, Domain comparable](t *testing.T, values []Domain, encode func([]Domain) ([]Wire, error), decode func(Wire) (Domain, error)) {
	t.Helper()
	// Each value twice, because equal neighbours share their parts.
	var doubled []Domain
	for _, value := range values {
		doubled = append(doubled, value, value)
	}
	encoded, err := encode(doubled)
	if err != nil {
		t.Fatal(err)
	}
	for i, sent := range encoded {
		if got, err := decode(overTheWire(t, sent)); err != nil || got != doubled[i] {
			t.Errorf("%+v came back as %+v, %v", doubled[i], got, err)
		}
	}
	if _, err := encode(make([]Domain, 1)); !errors.Is(err, convert.ErrZeroResult) {
		t.Errorf("encoding a zero value gave %v", err)
	}
	var none Wire
	if _, err := decode(none); !errors.Is(err, publish.ErrUnknownValue) {
		t.Errorf("decoding an absent message gave %v", err)
	}
}

func overTheWire[Wire proto.Message](t *testing.T, sent Wire) Wire {
	t.Helper()
	received := sent.ProtoReflect().New().Interface().(Wire)
	bytes, err := proto.Marshal(sent)
	if err := errors.Join(err, proto.Unmarshal(bytes, received)); err != nil {
		t.Fatal(err)
	}
	return received
}

func TestPublishResultVectors(t *testing.T) {
	legal := checkVectors(t, "publish_result.json", convert.PublishResultFromProto, map[string]error{
		"UNKNOWN_VALUE":              publish.ErrUnknownValue,
		"FAILURE_WITHOUT_CODE":       publish.ErrNoCode,
		"ACCEPTED_NOT_TRANSMITTED":   publish.ErrAcceptedNotTransmitted,
		"LEVEL_NOT_ACCEPTED":         publish.ErrLevelNotAccepted,
		"TRANSMITTED_NOT_QUEUED":     publish.ErrTransmittedNotQueued,
		"CONFIRMED_NOT_ACCEPTED":     publish.ErrConfirmedNotAccepted,
		"CONFIRMED_AT_LEVEL_NONE":    publish.ErrConfirmedAtLevelNone,
		"CONFIRMED_WITHOUT_POSITION": publish.ErrConfirmedWithoutPosition,
		"CONFIRMED_WITH_FAILURE":     publish.ErrConfirmedWithFailure,
		"REJECTED_BUT_ACCEPTED":      publish.ErrRejectedButAccepted,
		"REJECTED_MAYBE_TRANSMITTED": publish.ErrRejectedMaybeTransmitted,
		"MISSING_FAILURE":            publish.ErrMissingFailure,
		"REJECTED_WITHOUT_REFUSAL":   publish.ErrRejectedWithoutRefusal,
		"AMBIGUOUS_BUT_ABSENT":       publish.ErrAmbiguousButAbsent,
		"AMBIGUOUS_WITH_LEVEL":       publish.ErrAmbiguousWithLevel,
		"UNCONFIRMED_WITH_POSITION":  publish.ErrUnconfirmedWithPosition,
		"AMBIGUOUS_ADVISES_NEW_ID":   publish.ErrAmbiguousAdvisesNewID,
	})
	checkRoundTrip(t, legal, convert.PublishResultsToProto, convert.PublishResultFromProto)
	for _, result := range legal {
		failure, _ := result.Failure()
		if wait, _ := failure.RetryAfter(); wait < 0 {
			t.Errorf("%+v kept a negative retry-after", result)
		}
		sent := publish.PastAttempt{Topic: "orders", Result: result, At: noon, Producer: "shop", Instance: "a"}
		wire, err := convert.PastAttemptToProto(sent)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := convert.PastAttemptFromProto(overTheWire(t, wire)); err != nil || got != sent {
			t.Errorf("%+v came back as %+v, %v", sent, got, err)
		}
	}
}

func TestSettlementResultVectors(t *testing.T) {
	legal := checkVectors(t, "settlement_result.json", convert.SettlementResultFromProto, map[string]error{
		"UNKNOWN_VALUE":         publish.ErrUnknownValue,
		"SETTLED_NOT_CONFIRMED": settlement.ErrSettledNotConfirmed,
		"SETTLED_REDELIVERABLE": settlement.ErrSettledRedeliverable,
		"REDELIVERY_RULED_OUT":  settlement.ErrRedeliveryRuledOut,
		"AMBIGUOUS_CONFIRMED":   settlement.ErrAmbiguousConfirmed,
		"SUCCESS_WITH_FAILURE":  settlement.ErrSuccessWithFailure,
		"MISSING_FAILURE":       settlement.ErrMissingFailure,
	})
	checkRoundTrip(t, legal, convert.SettlementResultsToProto, convert.SettlementResultFromProto)
}

func TestFindingVectors(t *testing.T) {
	legal := checkVectors(t, "finding.json", convert.FindingFromProto, map[string]error{
		"UNKNOWN_VALUE":    publish.ErrUnknownValue,
		"FINDING_POSITION": publish.ErrFindingPosition,
		"FINDING_FAILURE":  publish.ErrFindingFailure,
		"FINDING_LEVEL":    publish.ErrFindingLevel,
	})
	checkRoundTrip(t, legal, func(findings []publish.Finding) ([]*waybillv1.Finding, error) {
		return convert.Each(findings, convert.FindingToProto)
	}, convert.FindingFromProto)
}
