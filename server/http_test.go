package server_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/waybill/waybill/broker"
	v1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/auth/authtest"
	"github.com/waybill/waybill/internal/service"
	"github.com/waybill/waybill/server"
)

// fetch returns the status code and the body.
func (s *site) fetch(address, path, token string, own *authtest.Certificate, body string) string {
	s.Helper()
	request := rig.Must(http.NewRequestWithContext(rig.Context(s), http.MethodGet, "https://"+address+path, strings.NewReader(body)))(s)
	if token != "" {
		request.Header.Set("Authorization", "bearer "+s.secrets[token])
	}
	response, err := (&http.Transport{TLSClientConfig: s.authority.ClientTLS(own), DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		s.Fatal(err)
	}
	defer response.Body.Close()
	return fmt.Sprintf("%d %s", response.StatusCode, rig.Must(io.ReadAll(response.Body))(s))
}

func (s *site) wantPrefix(want, got string) {
	s.Helper()
	if !strings.HasPrefix(got, want) {
		s.Errorf("got %.200q, want %q", got, want)
	}
}

func TestARequiredCertificateIsRequiredOfAllButHTTPProbes(t *testing.T) {
	s := newSite(t)
	s.config.TLS.RequireClientCert = true
	s.start()
	s.wantCode(codes.Unavailable, errorOf(s.GetServerInfo(s.as("root"), &v1.GetServerInfoRequest{})))
	s.wantCode(codes.Unavailable, errorOf(rig.Dial(t, s.app.Addr()).GetServerInfo(rig.Context(t), &v1.GetServerInfoRequest{})), "without TLS")
	s.wantPrefix("200", s.fetch(s.app.HTTPAddr(), "/healthz", "", nil, ""))
	s.wantPrefix("401 a client certificate is required", s.fetch(s.app.HTTPAddr(), "/metrics", "root", nil, ""))
	s.wantPrefix("200", s.fetch(s.app.HTTPAddr(), "/metrics", "", s.authority.Issue(t, "scraper"), ""))
}

func newServer(t testing.TB, options server.Options) *server.Server {
	quiet := slog.New(slog.DiscardHandler)
	conn := rig.Must(broker.Embed(t.TempDir(), quiet))(t)
	t.Cleanup(conn.Close)
	options.Service = rig.Must(service.Start(service.Options{Conn: conn, DataDir: t.TempDir(), Logger: quiet}))(t)
	t.Cleanup(func() { _ = options.Service.Close(context.Background()) })
	return server.New(options)
}

func serve(t testing.TB, api *server.Server) (address string) {
	listener := rig.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	go func() { _ = api.Serve(listener) }()
	t.Cleanup(func() { api.Shutdown(context.Background()) })
	return listener.Addr().String()
}

func TestAnHTTPHandlerCallsWithTheRightsOfItsCaller(t *testing.T) {
	s := newSite(t)
	s.addToken("shop", shop)
	s.grant("cert:operator", everything)
	guard := rig.Must(auth.New(s.config, nil))(t)
	t.Cleanup(guard.Close)
	api := newServer(t, server.Options{Guard: guard, Logger: slog.New(slog.NewTextHandler(&s.log, nil))})
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		responses := 0
		err := api.Call(r.Context(), r.URL.Path, func(request proto.Message) error { return protojson.Unmarshal(body, request) },
			func(proto.Message) error { responses++; return nil })
		fmt.Fprint(w, status.Code(err), " ", responses)
	})
	routes := http.NewServeMux()
	routes.Handle("/", guard.Protect(handler))
	routes.Handle("/unprotected/", http.StripPrefix("/unprotected", handler))
	web := httptest.NewUnstartedServer(routes)
	web.Listener = tls.NewListener(web.Listener, guard.HTTPTLS())
	web.Start()
	t.Cleanup(web.Close)
	serve(t, api)

	operator := s.authority.Issue(t, "operator")
	const topic, redrive = `{"topic": {"name": "orders"}}`, `{"subscription": "billing", "selection": {"all": true}}`
	for _, test := range []struct {
		method, token string
		own           *authtest.Certificate
		body, want    string
	}{
		{v1.AdminService_CreateTopic_FullMethodName, "", nil, topic, "401"},
		{"/unprotected" + v1.AdminService_ListTopics_FullMethodName, "root", nil, "{}", "200 Unauthenticated 0"},
		{v1.AdminService_CreateTopic_FullMethodName, "shop", nil, topic, "200 PermissionDenied 0"},
		{v1.AdminService_CreateTopic_FullMethodName, "", operator, topic, "200 OK 1"},
		{v1.AdminService_CreateTopic_FullMethodName, "", operator, "[", "200 InvalidArgument 0"},
		{v1.AdminService_CreateSubscription_FullMethodName, "root", nil, `{"subscription": {"name": "billing", "topic": "orders"}}`, "200 OK 1"},
		{v1.DeadLetterService_RedriveDeadLetters_FullMethodName, "shop", nil, redrive, "200 PermissionDenied 0"},
		{v1.DeadLetterService_RedriveDeadLetters_FullMethodName, "root", nil, redrive, "200 OK 1"},
		{v1.PublisherService_PublishStream_FullMethodName, "root", nil, "{}", "200 Unimplemented 0"},
	} {
		s.wantPrefix(test.want, s.fetch(web.Listener.Addr().String(), test.method, test.token, test.own, test.body))
	}
	s.awaitLog("audit", "method=CreateTopic", "caller=cert:operator")
}

func TestAMethodWithoutARuleIsRefusedEvenWithoutAuthentication(t *testing.T) {
	t.Parallel()
	api := newServer(t, server.Options{})
	grpc_testing.RegisterTestServiceServer(api, grpc_testing.UnimplementedTestServiceServer{})
	conn := rig.Dial(t, serve(t, api)).Conn
	for _, method := range []string{grpc_testing.TestService_EmptyCall_FullMethodName, grpc_testing.TestService_FullDuplexCall_FullMethodName} {
		if _, err := firstAnswer(rig.Context(t), conn, method, &grpc_testing.Empty{}); status.Code(err) != codes.PermissionDenied {
			t.Errorf("%s gave %v", method, err)
		}
	}
}
