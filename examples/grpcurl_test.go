//go:build external

package examples_test

import "testing"

func TestGrpcurlNeedsOnlyReflection(t *testing.T) {
	s := newScene(t, []string{"grpcurl", "-plaintext"})
	address := s.proxy.Addr()
	s.start(address, "list").ends(done, "waybill.v1.PublisherService", "waybill.v1.SubscriberService", "grpc.health.v1.Health")
	s.start(address, "describe", "waybill.v1.PublishRequest").ends(done, "unresolved_since")
	const request = `{"topic": "orders", "message": {"id": "order-1", "data": "bGFtcA=="}}`
	s.start("-d", request, address, "waybill.v1.PublisherService/Publish").ends(done, "PUBLISH_COMPLETION_CONFIRMED")
	s.start("-d", `{"subscription": "billing", "wait": "30s"}`, address, "waybill.v1.SubscriberService/Receive").ends(done, "bGFtcA==")
	s.holds(1)
}
