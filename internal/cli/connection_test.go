package cli

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

func must[Value any](value Value, err error) Value {
	if err != nil {
		panic(err)
	}
	return value
}

// tokenEcho answers with the caller's authorization in place of a version.
type tokenEcho struct {
	waybillv1.UnimplementedAdminServiceServer
}

func (tokenEcho) GetServerInfo(ctx context.Context, _ *waybillv1.GetServerInfoRequest) (*waybillv1.GetServerInfoResponse, error) {
	return &waybillv1.GetServerInfoResponse{Ready: true, Version: strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ",")}, nil
}

// startMutualTLS serves under one self-signed certificate, which it also requires of callers.
func startMutualTLS(t *testing.T) (address, cert, key string) {
	t.Helper()
	private := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{DNSNames: []string{"waybill.test"}, NotAfter: time.Now().Add(time.Hour)}
	der := must(x509.CreateCertificate(rand.Reader, template, template, private.Public(), private))
	pool := x509.NewCertPool()
	pool.AddCert(must(x509.ParseCertificate(der)))
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(&tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert,
	})))
	waybillv1.RegisterAdminServiceServer(server, tokenEcho{})
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String(), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))}))
}

func TestTLSAndTokensFromFlagsAndVariables(t *testing.T) {
	address, cert, key := startMutualTLS(t)
	u := userOf(t, address)
	certFile := u.writeFile("\ufeff" + strings.ReplaceAll(cert, "\n", "\r\n"))
	u.run(1, "status --attempts 1 --tls").says("--ca")
	u.run(1, "status --ca", u.writeFile("nonsense")).says("no PEM certificate")
	u.run(2, "status --client-cert", certFile).says("go together")

	for name, value := range map[string]string{
		"SERVER": address, "CA": certFile, "SERVER_NAME": "waybill.test", "CLIENT_CERT": certFile, "CLIENT_KEY": u.writeFile(key), "TOKEN": "first",
	} {
		t.Setenv("WAYBILL_"+name, value)
	}
	u.runExactly(0, "status").says("Bearer first")
	u.run(0, "status --token second").says("Bearer second")
	u.run(0, "status --token-file", u.writeFile("\ufeffthird\r\n")).says("version Bearer third")
	u.run(1, "status --token-file", u.writeFile("\n")).says("is empty")
	t.Setenv("WAYBILL_TLS", "perhaps")
	u.run(2, "status").says("WAYBILL_TLS")
}

func TestWithoutAServer(t *testing.T) {
	t.Parallel()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	// A connection's own end keeps its port from other tests, and nothing listens there.
	held := must(net.Dial("tcp", listener.Addr().String()))
	defer listener.Close()
	defer held.Close()
	u := userOf(t, held.LocalAddr().String())
	for line, want := range map[string]int{
		"topic list": 1, "receive billing --follow": 1, "bench": 1, "publish orders --id a --data x": 3, "publish orders --lines -": 3, "settle ack r": 3,
		"publish orders --id a --data x --unresolved-since 2027-01-01T00:00:00Z": 4, "lookup orders a": 4, "resolve orders a": 4, "extend r": 4,
	} {
		u.typing(numberedLines(1)).run(want, line+" --attempts 1").says("Start one with 'waybill serve'")
	}
}

func TestWrongUsageIsExitTwoAndNamesTheMistake(t *testing.T) {
	t.Parallel()
	u := userOf(t, "no port")
	for line, want := range map[string]string{
		"pubish":                              "Did you mean this? publish",
		"topic":                               "choose a command: create, list",
		"settle nack r":                       `unknown command "nack"`,
		"topic create":                        "NAME is missing",
		"lookup orders":                       "ID is missing",
		"topic show a b":                      `unexpected argument "b"`,
		"topic list --colour":                 "unknown flag",
		"topic list":                          "not HOST:PORT",
		"topic create a --max-bytes 1,5GiB":   "write a size",
		"subscription create a":               `"topic" not set`,
		"subscription seek a":                 "time sequence",
		"subscription seek a --time 01/02/27": "with its zone",
		"receive a --wait 2":                  "with its unit",
	} {
		u.run(2, line).says(want, "--help")
	}
}

func TestFlagsThatDoNotGoTogether(t *testing.T) {
	u := newUser(t)
	for line, want := range map[string]string{
		"topic update orders":                                "give a setting",
		"publish orders --data x":                            "--id is missing",
		"publish orders --id a":                              "either --data or --file",
		"publish orders --id a --data x --attr k":            "KEY=VALUE",
		"publish orders --id a --data x --attr k= --attr k=": "given twice",
		"publish orders --id a --data x --atomic":            "go with --lines",
		"publish orders --id a --lines -":                    "does not go with --id",
		"publish orders --lines - --delay 1m":                "use --deliver-at",
		"receive billing --max 2 --output x":                 "--output-dir",
		"receive billing --json --output -":                  "both need standard output",
		"bench --shape round":                                "choose from unary1",
	} {
		u.run(2, line).says(want)
	}
	u.runExactly(0, "version").says("waybill ")
}
