package outbound_test

import (
	"bufio"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/outbound"
)

const hangUp = ""

// rawServer answers each request with the next of the replies, byte for byte, and keeps the connection open.
func rawServer(t *testing.T, replies ...string) (*url.URL, *atomic.Int32) {
	listener := listen(t)
	requests := new(atomic.Int32)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				reader := bufio.NewReader(conn)
				for request, err := http.ReadRequest(reader); err == nil; request, err = http.ReadRequest(reader) {
					_, _ = io.Copy(io.Discard, request.Body)
					reply := replies[min(int(requests.Add(1)), len(replies))-1]
					if _, err := io.WriteString(conn, reply); err != nil || reply == hangUp {
						return
					}
				}
			}()
		}
	}()
	return &url.URL{Scheme: "http", Host: listener.Addr().String()}, requests
}

func newSender(t *testing.T) *outbound.Sender {
	sender := outbound.NewSender(outbound.Options{Guard: newGuard(t, "127.0.0.1/32"), Concurrency: 1})
	t.Cleanup(sender.Close)
	return sender
}

func TestAPostIsNeverReplayed(t *testing.T) {
	t.Parallel()
	for _, body := range []string{"", "x"} {
		target, requests := rawServer(t, "HTTP/1.1 204 No Content\r\n\r\n", hangUp)
		sender := newSender(t)
		for _, want := range []attempt.Transmission{attempt.Answered, attempt.Unanswered} {
			request := outbound.NewPost(target, "text/plain", []byte(body))
			request.Header.Set("Idempotency-Key", "which invites net/http to replay")
			if got := sender.Do(t.Context(), request).Observation; got.Transmission != want {
				t.Errorf("body %q: got %v, want %s", body, got, want)
			}
		}
		if requests.Load() != 2 {
			t.Errorf("body %q: the server read %d requests", body, requests.Load())
		}
	}
}

func TestOddReplies(t *testing.T) {
	t.Parallel()
	huge := strings.Repeat("x", 4*outbound.MaxBody)
	for name, c := range map[string]struct {
		reply        string
		status, body int
	}{
		"stalled body":   {"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc", 200, 3},
		"huge body":      {"HTTP/1.1 200 OK\r\n\r\n" + huge, 200, outbound.MaxBody},
		"broken chunks":  {"HTTP/1.1 429 Slow\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", 429, 0},
		"false gzip":     {"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 2\r\n\r\nno", 200, 2},
		"early hints":    {"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n", 204, 0},
		"upgrade":        {"HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: other\r\n\r\n", 101, 0},
		"not HTTP":       {"220 mail ready\r\n\r\n", 0, 0},
		"control header": {"HTTP/1.1 429 Slow\r\nRetry-After: \x01\r\n\r\n", 0, 0},
		"endless header": {"HTTP/1.1 200 OK\r\nX: " + strings.Repeat(huge, 8), 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			target, _ := rawServer(t, c.reply)
			got := newSender(t).Do(t.Context(), outbound.NewPost(target, "text/plain", []byte("x")))
			o := got.Observation
			if o.Status != c.status || len(got.Body) != c.body || (o.Transmission == attempt.Unanswered) != (c.status == 0) {
				t.Errorf("got %v and %d bytes", o, len(got.Body))
			}
		})
	}
}
