package convert

import (
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/publish"
)

// LookupToProto converts the whole answer of a lookup.
func LookupToProto(finding publish.Finding, attempts []publish.PastAttempt) (*waybillv1.LookupResponse, error) {
	converted, err := FindingToProto(finding)
	if err != nil {
		return nil, err
	}
	history, err := Each(attempts, PastAttemptToProto)
	return &waybillv1.LookupResponse{Finding: converted, Attempts: history}, err
}

// ResolveToProto converts the whole answer of a resolve.
func ResolveToProto(finding publish.Finding) (*waybillv1.ResolveResponse, error) {
	converted, err := FindingToProto(finding)
	return &waybillv1.ResolveResponse{Finding: converted}, err
}
