//go:build unix

package app_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/auth/authtest"
	"github.com/waybill/waybill/internal/faultkit/procs"
)

// run runs the binary in dir to its end, and requires the exit status and a phrase.
func run(t *testing.T, dir string, wantStatus int, phrase string, args ...string) string {
	t.Helper()
	program := rig.Must(procs.WaybillBinary())(t)
	command := exec.CommandContext(rig.Context(t), program, args...)
	command.Dir, command.Env = dir, []string{}
	output, _ := command.CombinedOutput()
	if got := command.ProcessState.ExitCode(); got != wantStatus || !strings.Contains(string(output), phrase) {
		t.Errorf("%q: want status %d and %q, got %d and %s", args, wantStatus, phrase, got, output)
	}
	return string(output)
}

func TestMistakesEndWithStatus2AndLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	dir, bad := t.TempDir(), writeFile(t, "bad.yaml", []byte("topic: []\n"))
	run(t, dir, 2, `line 1: unknown key "topic"; did you mean "topics"?`, "serve", "--config", bad)
	run(t, dir, 2, `line 1: unknown key "topic"`, "config", "check", bad)
	run(t, dir, 0, "subscriptions  1", "config", "check", "--config", writeFile(t, "good.yaml", []byte(unforgiving)))
	run(t, dir, 2, "needs --nats-fsync", "serve", "--nats", rig.NATS(t).ClientURL())
	run(t, dir, 2, "no such file", "serve", "--config", "missing.yaml")
	run(t, dir, 1, "holds no Waybill store", "backup", "archive")
	if left := rig.Must(os.ReadDir(dir))(t); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestTheBackupCommands(t *testing.T) {
	t.Parallel()
	dir, store := t.TempDir(), usedDataDir(t, "").DataDir
	run(t, dir, 0, "Backed up", "backup", "archive", "--data", store)
	run(t, dir, 0, "is intact", "restore", "archive", "--check")
	run(t, dir, 0, "into waybill-data", "restore", "archive")
	run(t, dir, 1, "overwrites nothing", "restore", "archive")
	run(t, dir, 0, "Topics in it: 1", "mark-restored")
}

// trustAnOperator returns a user's credentials file, and server settings that admit only that user's account.
func trustAnOperator(t *testing.T) (credentials []byte, trust func(*natsserver.Options)) {
	operator, resolver := rig.Must(nkeys.CreateOperator())(t), &natsserver.MemAccResolver{}
	addAccount := func(limits jwt.JetStreamLimits) (nkeys.KeyPair, string) {
		account := rig.Must(nkeys.CreateAccount())(t)
		claims := jwt.NewAccountClaims(rig.Must(account.PublicKey())(t))
		claims.Limits.JetStreamLimits = limits
		check(t, resolver.Store(claims.Subject, rig.Must(claims.Encode(operator))(t)))
		return account, claims.Subject
	}
	_, system := addAccount(jwt.JetStreamLimits{})
	account, _ := addAccount(jwt.JetStreamLimits{DiskStorage: -1, MemoryStorage: -1, Streams: -1, Consumer: -1})
	user := rig.Must(nkeys.CreateUser())(t)
	token := rig.Must(jwt.NewUserClaims(rig.Must(user.PublicKey())(t)).Encode(account))(t)
	return rig.Must(jwt.FormatUserConfig(token, rig.Must(user.Seed())(t)))(t), func(options *natsserver.Options) {
		options.TrustedKeys, options.AccountResolver, options.SystemAccount = []string{rig.Must(operator.PublicKey())(t)}, resolver, system
	}
}

func TestNATSOverMutualTLSWithACredentialsFile(t *testing.T) {
	t.Parallel()
	authority := authtest.NewAuthority(t)
	files := authority.ServerFiles(t)
	settings := &tls.Config{
		Certificates: []tls.Certificate{rig.Must(tls.LoadX509KeyPair(files.CertFile, files.KeyFile))(t)},
		ClientCAs:    authority.ClientTLS(nil).RootCAs, ClientAuth: tls.RequireAndVerifyClientCert,
	}
	credentials, trust := trustAnOperator(t)
	url := rig.NATS(t, trust, func(options *natsserver.Options) {
		options.TLSConfig, options.TLSVerify, options.TLSTimeout, options.AuthTimeout = settings, true, 60, 60
	}).ClientURL()
	secure := []string{"--nats-ca", files.ClientCAFile, "--nats-cert", files.CertFile, "--nats-key", files.KeyFile}
	// As an editor on Windows saves it.
	credsFile := writeFile(t, "user.creds", []byte("\ufeff"+strings.ReplaceAll(string(credentials), "\n", "\r\n")))
	server := rig.Must(procs.ForTest(t).NewWaybill(url, append(secure, "--nats-creds", credsFile)...))(t)
	check(t, server.Restart(rig.Context(t)))
	rig.Must(connect(t, server.Addr).CreateTopic(rig.Context(t), &client.Topic{Name: "orders"}))(t)

	serve := []string{"serve", "--listen", "127.0.0.1:0", "--http", "off", "--nats", url, "--nats-fsync", "always"}
	run(t, t.TempDir(), 1, "certificate", serve...)
	run(t, t.TempDir(), 1, "Authorization Violation", append(serve, secure...)...)
}

func TestLogsAreJSONAndHoldNoPassword(t *testing.T) {
	t.Parallel()
	nats := rig.NATS(t, func(options *natsserver.Options) { options.Username, options.Password = "waybill", "hunter2" })
	link, _ := unreachableNATS(t, nats.Addr().String())
	server := rig.Must(procs.ForTest(t).NewWaybill(""))(t)
	server.Env = []string{"WAYBILL_NATS=nats://waybill:hunter2@" + link.Addr(), "WAYBILL_NATS_FSYNC=lazy", "WAYBILL_LOG_FORMAT=json", "WAYBILL_LOG_LEVEL=debug"}
	ctx := rig.Context(t)
	check(t, errors.Join(server.Start(), server.WaitListening(ctx)))
	link.Accept()
	check(t, errors.Join(server.WaitReady(ctx), server.Terminate(ctx)))
	log := server.Log() + run(t, t.TempDir(), 1, "Authorization Violation", "serve", "--listen", "127.0.0.1:0", "--http", "off", "--log-format", "json",
		"--nats", "nats://waybill:hunter2x@"+nats.Addr().String(), "--nats-fsync", "lazy")
	for line := range strings.Lines(log) {
		if strings.Contains(line, "hunter2") || !json.Valid([]byte(line)) {
			t.Errorf("logged %s", line)
		}
	}
}

func TestWithAuthenticationProbesStayOpenAndMetricsDoNot(t *testing.T) {
	t.Parallel()
	authority := authtest.NewAuthority(t)
	secret, token := auth.NewToken("scraper", time.Time{})
	config := shop(t, "")
	config.Access = auth.Config{TLS: authority.ServerFiles(t), Tokens: []auth.Token{token}}
	address := rig.Launch(t, config).App.HTTPAddr()
	browser := &http.Client{Transport: &http.Transport{TLSClientConfig: authority.ClientTLS(nil)}}
	for _, call := range []struct {
		path, token string
		want        int
	}{{"/healthz", "", http.StatusOK}, {"/metrics", "", http.StatusUnauthorized}, {"/metrics", secret, http.StatusOK}} {
		request := rig.Must(http.NewRequest(http.MethodGet, "https://"+address+call.path, nil))(t)
		if call.token != "" {
			request.Header.Set("Authorization", "Bearer "+call.token)
		}
		response, err := browser.Do(request)
		check(t, err)
		if _ = response.Body.Close(); response.StatusCode != call.want {
			t.Errorf("%s gave %s", call.path, response.Status)
		}
	}
}

type grpcCollector struct {
	collector.UnimplementedTraceServiceServer
	exported chan<- string
}

func (c grpcCollector) Export(_ context.Context, request *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	c.exported <- request.String()
	return &collector.ExportTraceServiceResponse{}, nil
}

func TestSpansAreExportedWhenTheStandardVariablesAsk(t *testing.T) {
	t.Parallel()
	exported := make(chan string, 10)
	web := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		exported <- string(body)
	}))
	defer web.Close()
	listener, api := rig.Must(net.Listen("tcp", "127.0.0.1:0"))(t), grpc.NewServer()
	collector.RegisterTraceServiceServer(api, grpcCollector{exported: exported})
	go func() { _ = api.Serve(listener) }()
	defer api.Stop()

	server := rig.Must(procs.ForTest(t).NewWaybill("", "--config", writeFile(t, "waybill.yaml", []byte(unforgiving))))(t)
	ctx := rig.Context(t)
	for protocol, endpoint := range map[string]string{"http/protobuf": web.URL, "grpc": "http://" + listener.Addr().String()} {
		server.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol, "OTEL_SERVICE_NAME=post-room"}
		check(t, server.Restart(ctx))
		rig.Must(connect(t, server.Addr).Publish(ctx, "orders", client.Message{ID: protocol}))(t)
		check(t, server.Terminate(ctx))
		select {
		case spans := <-exported:
			if !strings.Contains(spans, "send orders") || !strings.Contains(spans, "post-room") {
				t.Errorf("%s exported %q", protocol, spans)
			}
		case <-ctx.Done():
			t.Fatalf("%s exported nothing", protocol)
		}
	}
}
