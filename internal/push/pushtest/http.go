package pushtest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
)

var (
	errUnauthentic = errors.New("bad credentials")
	errMalformed   = errors.New("malformed request")
)

type reply struct {
	status int
	code   string
}

type object = map[string]any

// dialect is one provider's HTTP API.
type dialect struct {
	// pattern is the route of the send call, as http.ServeMux writes it.
	pattern string
	// decode checks a request and returns its message, or errUnauthentic or another error.
	decode func(r *http.Request, body []byte) (Received, error)
	// replies holds the answers that differ from plainReplies.
	replies map[Answer]reply
	// body returns the reply's JSON. Errors quote secrets in their text, as real ones may.
	body func(h http.Header, r reply, text string) object
}

var plainReplies = map[Answer]reply{
	Accept: {status: 200}, Throttle: {status: 429}, Unavailable: {status: 503}, Refuse: {status: 400},
	UnknownContact: {status: 410}, Unauthorized: {status: 401}, FailAfterAccepting: {status: 500},
}

type connKey struct{}

// gatedListener counts connections, and drops them while the server refuses them.
type gatedListener struct {
	net.Listener
	server *Server
}

func (l gatedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		l.server.mu.Lock()
		l.server.connections++
		l.server.mu.Unlock()
		if !l.server.refusing.Load() {
			return conn, nil
		}
		_ = conn.Close()
	}
}

// serve starts the provider's API and returns its URL.
func (s *Server) serve(d dialect) string {
	mux := http.NewServeMux()
	mux.HandleFunc(d.pattern, func(w http.ResponseWriter, r *http.Request) { s.handle(d, w, r) })
	return s.listen(mux, true)
}

// listen serves HTTP/1.1 and HTTP/2 over TLS.
func (s *Server) listen(handler http.Handler, gated bool) string {
	server := httptest.NewUnstartedServer(handler)
	if gated {
		server.Listener = gatedListener{server.Listener, s}
	}
	server.TLS = serverTLS()
	server.TLS.NextProtos = []string{"h2", "http/1.1"}
	server.EnableHTTP2 = true
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Config.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	}
	server.StartTLS()
	s.tb.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

func (s *Server) handle(d dialect, w http.ResponseWriter, r *http.Request) {
	conn := r.Context().Value(connKey{}).(net.Conn)
	step := s.nextStep()
	if step.Cut == CutInRequest {
		_, _ = r.Body.Read(make([]byte, 1))
	}
	if step.Cut == CutAfterHeader || step.Cut == CutInRequest {
		hangUp(conn)
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		hangUp(conn)
	}
	message, err := d.decode(r, body)
	if errors.Is(err, errUnauthentic) {
		step = Step{Answer: Unauthorized}
	} else if err != nil {
		step = Step{Answer: Refuse}
	}
	message.Proto = r.Proto
	if message.Header == nil {
		message.Header, message.Body = r.Header, body
	}
	s.conclude(step, message)
	if step.Cut == CutBeforeReply {
		hangUp(conn)
	}
	if step.Cut == CutInStatus {
		if r.ProtoMajor == 1 {
			_, _ = io.WriteString(conn, "HTTP/1.1 2")
		}
		panic(http.ErrAbortHandler)
	}
	d.write(w, step, fmt.Sprintf("cannot send to %s with %s", message.Address, s.Secret))
}

func hangUp(conn net.Conn) {
	_ = conn.Close()
	panic(http.ErrAbortHandler)
}

func (d dialect) write(w http.ResponseWriter, step Step, text string) {
	r := cmp.Or(d.replies[step.Answer], plainReplies[step.Answer])
	if step.Status != 0 {
		r = reply{status: step.Status}
	}
	r.code = cmp.Or(step.Code, r.code)
	body := must(json.Marshal(d.body(w.Header(), r, text)))
	maps.Copy(w.Header(), step.Header)
	w.Header().Set("Content-Type", "application/json")
	if step.Cut != EndlessBody {
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	}
	w.WriteHeader(r.status)
	if step.Cut == CutAfterStatus {
		_, _ = w.Write(body[:1])
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
	_, err := w.Write(body)
	for step.Cut == EndlessBody && err == nil {
		_, err = w.Write(make([]byte, 32<<10))
	}
}

func textBody(_ http.Header, r reply, text string) object {
	if r.status/100 == 2 {
		return object{}
	}
	return object{"message": text}
}
