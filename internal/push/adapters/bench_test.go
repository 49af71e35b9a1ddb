package adapters_test

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/provider"
	"github.com/waybill/waybill/internal/push/pushtest"
)

// BenchmarkWebhook compares the gate, the adapter and the verdict with a bare HTTP client.
func BenchmarkWebhook(b *testing.B) {
	const concurrency = 64
	sink := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }))
	defer sink.Close()
	server := pushtest.Start(b, "webhook")
	server.Config.URL = sink.URL
	p, request := server.Provider(), server.Request()
	request.Message = &provider.Message{Topic: "orders", ID: "1", Data: make([]byte, 1024)}
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: concurrency}}

	run := func(name string, post func() bool) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetParallelism(max(1, concurrency/runtime.GOMAXPROCS(0)))
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					if !post() {
						b.Error("not accepted")
					}
				}
			})
		})
	}
	run("bare", func() bool {
		response, err := client.Post(sink.URL, "application/octet-stream", bytes.NewReader(request.Message.Data))
		return err == nil && response.Body.Close() == nil
	})
	run("adapter", func() bool {
		permit, err := p.Gate.Acquire(b.Context(), "")
		if err != nil {
			return false
		}
		outcome := p.Judge(p.Send(b.Context(), request))
		permit.Done(outcome)
		return outcome.Completion() == attempt.Accepted
	})
}
