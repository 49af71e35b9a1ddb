// Package pushtest runs loopback servers that speak each provider's protocol:
// over TLS, checking credentials and decoding what they are sent. They share no
// code with the adapters, and can be told to refuse, stall or hang up.
package pushtest

import (
	"context"
	"crypto/rand"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/waybill/waybill/internal/push/adapters"
	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/provider"
)

// Settings lets providers reach the servers of this package.
func Settings() adapters.Settings { return adapters.Settings{AllowNetworks: []string{"127.0.0.1/32"}} }

// Received is a message that a server accepted, decoded from its protocol.
type Received struct {
	Address string
	// Key and AttemptID are empty where the protocol does not carry them.
	Key, AttemptID string
	Content        provider.Content
	// Header is the HTTP request's, or for SMTP and SES the mail's.
	Header http.Header
	// Body is the HTTP request's body or the mail, as it was sent.
	Body []byte
	// Proto is "HTTP/1.1", "HTTP/2.0" or "SMTP".
	Proto string

	callbackURL string
}

// Server stands in for one provider.
type Server struct {
	// Config points a provider at this server. Its secret and CA are in files,
	// so it can be written to a config file as it is.
	Config adapters.Config
	// Address is a contact point that the server can deliver to.
	Address string
	// Secret is the provider's credential.
	Secret string
	// Browser holds the keys of Address, for Web Push.
	Browser Browser

	tb       testing.TB
	stopped  chan struct{}
	refusing atomic.Bool
	// callback builds the provider's signed report, for the types that make one.
	callback func(Received, attempt.Fate) (*http.Request, error)

	mu          sync.Mutex
	script      []Step
	otherwise   func() Step
	accepted    []Received
	requests    int
	connections int
	changed     chan struct{}
}

// Start runs a server of one of adapters.Types until the test ends. It accepts
// every well-formed, authentic message unless told otherwise.
func Start(tb testing.TB, providerType string) *Server {
	tb.Helper()
	s := &Server{tb: tb, stopped: make(chan struct{}), changed: make(chan struct{})}
	s.Config = adapters.Config{Name: providerType, Type: providerType, CAFile: s.file("ca.pem", string(certificate().pem))}
	start, known := map[string]func(*Server){
		"webhook": startWebhook, "smtp": startSMTP, "ses": startSES, "twilio": startTwilio,
		"webpush": startWebPush, "apns": startAPNs, "fcm": startFCM,
	}[providerType]
	if !known {
		tb.Fatalf("pushtest: no server of type %q", providerType)
	}
	start(s)
	s.Config.SecretFile = s.file("secret", s.Secret+"\n")
	tb.Cleanup(func() { close(s.stopped) })
	return s
}

// Provider builds a provider from Config as it is now.
func (s *Server) Provider() *adapters.Provider {
	s.tb.Helper()
	registry, err := adapters.Build([]adapters.Config{s.Config}, Settings(), os.Getenv)
	if err != nil {
		s.tb.Fatal(err)
	}
	s.tb.Cleanup(registry.Close)
	return registry.All()[0]
}

// Request returns a small notification for Address, with new ids.
func (s *Server) Request() provider.Request {
	return provider.Request{
		AttemptID: rand.Text(), Key: provider.Key(rand.Text()), Address: s.Address,
		Content: provider.Content{Title: "Shipped", Body: "Your order is on its way."},
	}
}

// Enqueue scripts the next messages, one step each.
func (s *Server) Enqueue(steps ...Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = append(s.script, steps...)
}

// Otherwise chooses the step when none is queued. Calls of next do not overlap.
func (s *Server) Otherwise(next func() Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.otherwise = next
}

// RefuseConnections makes the server hang up on new connections before it says anything.
func (s *Server) RefuseConnections(refuse bool) { s.refusing.Store(refuse) }

// Accepted returns every message that the server took, whether or not its reply got through.
func (s *Server) Accepted() []Received {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.accepted)
}

// WaitAccepted waits until the server has taken n messages, or ctx ends.
func (s *Server) WaitAccepted(ctx context.Context, n int) ([]Received, error) {
	for {
		s.mu.Lock()
		have, changed := len(s.accepted), s.changed
		s.mu.Unlock()
		if have >= n {
			return s.Accepted(), nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return s.Accepted(), ctx.Err()
		}
	}
}

// Requests counts the messages that the server was offered.
func (s *Server) Requests() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests
}

// Connections counts the connections that were made to the server.
func (s *Server) Connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.connections
}

func (s *Server) nextStep() (step Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests++
	if len(s.script) > 0 {
		step, s.script = s.script[0], s.script[1:]
	} else if s.otherwise != nil {
		step = s.otherwise()
	}
	return step
}

// conclude takes the message if the step says so, and holds the reply if it says that.
func (s *Server) conclude(step Step, message Received) {
	if step.Answer == Accept || step.Answer == FailAfterAccepting {
		s.mu.Lock()
		s.accepted = append(s.accepted, message)
		close(s.changed)
		s.changed = make(chan struct{})
		s.mu.Unlock()
	}
	if step.Hold != nil {
		select {
		case <-step.Hold:
		case <-s.stopped:
		}
	}
}

func (s *Server) file(name, text string) string {
	path := filepath.Join(s.tb.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		s.tb.Fatal(err)
	}
	return path
}
