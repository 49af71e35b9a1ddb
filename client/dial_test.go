package client_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/internal/faultkit/proxy"
)

// New connects to nothing, so these addresses are only parsed.
func TestNewJudgesItsSettings(t *testing.T) {
	t.Parallel()
	token := client.WithToken("s3cret")
	for _, scenario := range []struct {
		address string
		options []client.Option
		want    string
	}{
		{"localhost:1, 127.0.0.2:1,[::1]:1", []client.Option{token}, ""},
		{"waybill.invalid:1", []client.Option{token}, "without TLS to waybill.invalid:1"},
		{"localhost:1", []client.Option{token, client.WithAddresses("localhost.invalid:1")}, "without TLS to localhost.invalid:1"},
		{"waybill.invalid:1", []client.Option{token, client.WithTLS(nil)}, ""},
		{"waybill.invalid:1", []client.Option{token, client.WithTokenInClear()}, ""},
		{"localhost:1", []client.Option{client.WithToken("s3cret\nmore")}, "printable ASCII"},
		{"localhost:1", []client.Option{client.WithTimeout(0)}, "timeout"},
		{"", nil, "HOST:PORT"},
		{"localhost", nil, "HOST:PORT"},
		{"http://localhost", nil, "HOST:PORT"},
	} {
		c, err := client.New(scenario.address, scenario.options...)
		if err == nil {
			expect(t, scenario.address+" is refused for", "", scenario.want)
			_ = c.Close()
		} else if scenario.want == "" || !strings.Contains(err.Error(), scenario.want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: %v, want %q", scenario.address, err, scenario.want)
		}
	}
}

func selfSigned() (tls.Certificate, *x509.CertPool) {
	key := ed25519.NewKeyFromSeed([]byte(rand.Text() + "padded"))
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}, DNSNames: []string{"waybill.test"}}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	pool := x509.NewCertPool()
	pool.AddCert(must(x509.ParseCertificate(der)))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, pool
}

func TestMutualTLSWithAToken(t *testing.T) {
	t.Parallel()
	certificate, pool := selfSigned()
	server := &scripted{judge: func(ctx context.Context, request scriptedRequest) (convert.PublishResults, error) {
		expect(t, "authorization", strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), "|"), "Bearer s3cret")
		return request.all(stored), nil
	}}
	address := server.listen(t, grpc.Creds(credentials.NewTLS(&tls.Config{
		Certificates: []tls.Certificate{certificate}, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert,
	})))
	for config, want := range map[*tls.Config]string{
		{RootCAs: pool}: "CONFIRMED",
		{RootCAs: pool, ServerName: "waybill.test"}: "CONFIRMED",
		{RootCAs: pool, ServerName: "other.test"}:   "REJECTED SERVER_UNREACHABLE",
		{RootCAs: x509.NewCertPool()}:               "REJECTED SERVER_UNREACHABLE",
	} {
		c := connect(t, address, client.WithClientCertificate(certificate), client.WithTLS(config), client.WithToken("s3cret\r\n"), attempts(1))
		result, err := c.Publish(t.Context(), "orders", client.Message{})
		expectPublish(t, want, result, err)
	}
}

func proxyTo(t *testing.T, address string) *proxy.Proxy {
	t.Helper()
	between := must(proxy.Start(address, proxy.GRPC))
	t.Cleanup(between.Close)
	return between
}

func TestACallThatNeverLeftIsRejected(t *testing.T) {
	t.Parallel()
	down := proxyTo(t, (&scripted{judge: confirmAll}).listen(t))
	down.Refuse()
	c := connect(t, down.Addr(), attempts(3))
	for _, send := range ways {
		result, err := send(t.Context(), c, "orders", client.Message{})
		expectPublish(t, "REJECTED SERVER_UNREACHABLE", result, err)
	}
	result, err := c.Publish(t.Context(), "orders", client.Message{}, client.UnresolvedSince(time.Now()))
	expectPublish(t, "AMBIGUOUS SERVER_UNREACHABLE", result, err)

	acked, err := c.Ack(t.Context(), "receipt")
	expect(t, "ack", verdict(acked), "REJECTED SERVER_UNREACHABLE")
	expect(t, "error is ErrRejected", errors.Is(err, client.ErrRejected), true)

	finding, err := c.Resolve(t.Context(), "orders", "id", time.Time{})
	expect(t, "finding", finding.Holding().String(), "UNKNOWN")
	expect(t, "error is ErrAmbiguous", errors.Is(err, client.ErrAmbiguous), true)

	failed, _ := errors.AsType[*client.CallError](c.DeleteTopic(t.Context(), "orders", false))
	expect(t, "sent", failed.Sent(), false)
}

func TestTheClientMovesOnToAnotherAddress(t *testing.T) {
	t.Parallel()
	address := (&scripted{judge: confirmAll}).listen(t)
	first, second := proxyTo(t, address), proxyTo(t, address)
	c := connect(t, first.Addr()+","+second.Addr())
	for _, step := range [][2]*proxy.Proxy{{first, second}, {second, first}} {
		step[0].Accept()
		step[1].Refuse()
		result, err := c.Publish(t.Context(), "orders", client.Message{})
		expectPublish(t, "CONFIRMED", result, err)
	}
}
