package peer

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
)

// Webhook is the peer that takes pushed messages. A GET says how many it has accepted.
const Webhook = "webhook"

// ComeBackLater is the content type of messages that the webhook refuses for an hour.
const ComeBackLater = "application/x-come-back-later"

func serveWebhook(listener net.Listener) error {
	var accepted atomic.Int64
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, err := io.Copy(io.Discard, r.Body)
		switch {
		case r.Method == http.MethodGet:
			fmt.Fprint(w, accepted.Load())
		case err != nil || r.Header.Get("Content-Type") == ComeBackLater:
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusConflict)
		default:
			accepted.Add(1)
			w.WriteHeader(http.StatusNoContent)
		}
	})}
	go func() { _ = server.Serve(listener) }()
	_, _ = io.Copy(io.Discard, os.Stdin)
	return server.Close()
}
