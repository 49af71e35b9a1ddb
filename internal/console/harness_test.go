package console_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/app"
	"github.com/waybill/waybill/internal/service"
)

type serverLog struct {
	mu    sync.Mutex
	lines bytes.Buffer
}

func (l *serverLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines.Write(line)
}

func (l *serverLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines.String()
}

// browser makes the requests that the pages make, to an instance with the topic orders and its subscription billing.
type browser struct {
	*testing.T
	instance *rig.Instance
	log      *serverLog
	client   *http.Client
	origin   string
}

func start(t *testing.T, natsURL string, adjust func(*app.Config)) browser {
	t.Helper()
	config, log := rig.Config(t, natsURL), &serverLog{}
	config.HTTP, config.Logger = "127.0.0.1:0", slog.New(slog.NewTextHandler(log, nil))
	config.Declarations = service.Declarations{
		Topics:        []service.DeclaredTopic{{Name: "orders"}},
		Subscriptions: []service.DeclaredSubscription{{Name: "billing", Topic: "orders"}},
	}
	if adjust != nil {
		adjust(&config)
	}
	instance := rig.Launch(t, config)
	rig.Eventually(t, func(context.Context) error { return unless(instance.App.Info().Ready) })
	return browser{t, instance, log, &http.Client{}, "http://" + instance.App.HTTPAddr()}
}

func unless(done bool) error {
	if done {
		return nil
	}
	return errors.New("not yet")
}

// request takes headers as names and values in turn.
func (b browser) request(method, path, body string, headers ...string) (status int, header http.Header, content string) {
	b.Helper()
	request := rig.Must(http.NewRequestWithContext(rig.Context(b), method, b.origin+path, strings.NewReader(body)))(b)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := b.client.Do(request)
	if err != nil {
		b.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, response.Header, string(rig.Must(io.ReadAll(response.Body))(b))
}

// call checks the status that a call ends with, and returns its responses without spaces.
func (b browser) call(want, method, body string, headers ...string) (responses string) {
	b.Helper()
	_, _, content := b.request(http.MethodPost, "/api/"+method, body, append([]string{"Content-Type", "application/json"}, headers...)...)
	var line struct {
		Response json.RawMessage
		Status   struct{ Code, Message string }
	}
	var all bytes.Buffer
	for text := range strings.Lines(content) {
		if line.Response = nil; json.Unmarshal([]byte(text), &line) != nil {
			b.Fatalf("%s answered %q", method, content)
		}
		_ = json.Compact(&all, line.Response) // The last line has none.
	}
	if line.Status.Code != want {
		b.Fatalf("%s with %q ended with %+v, want %s", method, headers, line.Status, want)
	}
	return all.String()
}

func (b browser) wantIn(text string, parts ...string) {
	b.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			b.Errorf("want %q in %s", part, text)
		}
	}
}
