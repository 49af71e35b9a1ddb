package server_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/auth/authtest"
)

type claims = map[string]any

func (s *site) wantName(ctx context.Context, stubs rig.Stubs, want string) {
	s.Helper()
	if name, err := nameOf(ctx, stubs); name != want {
		s.Errorf("taken for %q (%v), want %q", name, err, want)
	}
}

func TestNamesOfDifferentSourcesCannotCollide(t *testing.T) {
	s := newSite(t)
	corp, other := s.addIssuer("corp"), s.addIssuer("other")
	s.config.OIDC[1].NameClaim = "email"
	s.addToken("shop")
	s.grant("group:corp:sales", shop)
	s.start()
	ctx, holder := rig.Context(t), s.dial(s.authority.Issue(t, "root"))
	s.wantName(ctx, holder, "cert:root")
	s.wantName(s.as("shop"), holder, "token:shop")
	s.wantName(s.bearing(corp.Token("token:root", nil)), s.Stubs, "oidc:corp:token:root")
	s.wantName(s.bearing(other.Token("1", claims{"email": "a@example.com", "email_verified": true})), s.Stubs, "oidc:other:a@example.com")
	s.wantName(ctx, s.dial(s.authority.Issue(t, "root", func(c *x509.Certificate) { c.URIs = []*url.URL{{Scheme: "spiffe", Host: "corp", Path: "/shop"}} })), "cert:spiffe://corp/shop")
	s.wantName(ctx, s.dial(s.authority.Issue(t, "spiffe://corp/shop", func(c *x509.Certificate) { c.DNSNames = []string{"shop.example"} })), "cert:shop.example")
	s.wantCode(codes.Unauthenticated, errorOf(nameOf(s.bearing("waybill_unknown"), holder)), "a bad token with a good certificate")
	s.wantCode(codes.Unauthenticated, errorOf(nameOf(s.bearing(other.Token("1", claims{"email": "a@example.com"})), s.Stubs)), "an unverified address")
	s.wantCode(codes.Unauthenticated, errorOf(nameOf(metadata.AppendToOutgoingContext(s.as("shop"), "authorization", "Bearer x"), s.Stubs)), "two tokens")
	s.wantCode(codes.Unavailable, errorOf(nameOf(ctx, s.dial(authtest.NewAuthority(t).Issue(t, "root")))), "a foreign authority")

	for token, want := range map[string]codes.Code{
		corp.Token("a", claims{"groups": []string{"staff", "sales"}}): codes.OK, corp.Token("a", claims{"groups": "sales"}): codes.OK,
		corp.Token("sales", nil): codes.PermissionDenied, other.Token("a", claims{"groups": "sales", "email": "a", "email_verified": true}): codes.PermissionDenied,
	} {
		s.wantCode(want, errorOf(s.GetTopic(s.bearing(token), &v1.GetTopicRequest{Name: "orders"})))
	}
}

func TestBadTokensAreRefusedWithTheirCause(t *testing.T) {
	s := newSite(t)
	corp, other := s.addIssuer("corp"), s.addIssuer("other")
	expired, entry := auth.NewToken("old", time.Now().Add(-time.Second))
	s.config.Tokens = append(s.config.Tokens, entry)
	s.start()
	good, altered := strings.Split(corp.Token("a", nil), "."), strings.Split(corp.Token("b", nil), ".")
	signedWith := func(algorithm, signature string) string {
		return base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"`+algorithm+`"}`)) + "." + good[1] + "." + signature
	}
	for token, cause := range map[string]string{
		expired: "expired at", s.config.Tokens[0].SHA256: "not one that this server knows",
		corp.Token("a", claims{"aud": "another"}):                "audience",
		corp.Token("a", claims{"iss": "another"}):                "issuer is not",
		corp.Token("a", claims{"exp": nil}):                      "no expiry",
		corp.Token("a", claims{"exp": "never"}):                  "malformed",
		corp.Token("a", claims{"exp": time.Now().Unix() - 1}):    "expired",
		corp.Token("a", claims{"nbf": time.Now().Unix() + 600}):  "not valid yet",
		corp.Token("", nil):                                      `claim "sub"`,
		corp.Token(strings.Repeat("a", auth.MaxNameBytes), nil):  "at most 320 bytes",
		corp.Token("a\nb", nil):                                  "control characters",
		corp.Token(strings.Repeat("a", auth.MaxTokenBytes), nil): "longer than",
		other.Token("a", claims{"iss": corp.Config.Issuer}):      "not signed by",
		good[0] + "." + altered[1] + "." + good[2]:               "not signed by",
		signedWith("none", ""):                                   "not a JWT", signedWith("HS256", good[2]): "not a JWT",
	} {
		err := errorOf(s.GetServerInfo(s.bearing(token), &v1.GetServerInfoRequest{}))
		if status.Code(err) != codes.Unauthenticated || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), token) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestIssuerMayBeDownAndMayChangeItsKeys(t *testing.T) {
	s := newSite(t)
	issuer := s.addIssuer("corp")
	issuer.Down.Store(true)
	s.start()
	old := s.bearing(issuer.Token("a", nil))
	s.wantCode(codes.Unavailable, errorOf(nameOf(old, s.Stubs)))
	issuer.Down.Store(false)
	s.wantName(old, s.Stubs, "oidc:corp:a")
	issuer.Down.Store(true)
	s.wantName(s.bearing(issuer.Token("b", nil)), s.Stubs, "oidc:corp:b")
	issuer.Down.Store(false)
	issuer.Rotate()
	s.wantName(s.bearing(issuer.Token("c", nil)), s.Stubs, "oidc:corp:c")

	began, fetches := time.Now(), issuer.Fetches.Load()
	var calls sync.WaitGroup
	for range 50 {
		calls.Go(func() { s.wantCode(codes.Unauthenticated, errorOf(nameOf(old, s.Stubs)), "a withdrawn key") })
	}
	calls.Wait()
	if made := issuer.Fetches.Load() - fetches; made > 1+int64(time.Since(began)/time.Second) {
		t.Errorf("bad tokens caused %d fetches in %v", made, time.Since(began))
	}
}

func TestATokenThatExpiresStopsWorkingOnOpenCalls(t *testing.T) {
	s := newSite(t)
	issuer := s.addIssuer("corp")
	s.grant("oidc:corp:a", everything)
	s.start()
	// On a loaded machine a short life may be over before the calls are open.
	for life := int64(2); ; life *= 2 {
		ctx := s.bearing(issuer.Token("a", claims{"exp": time.Now().Unix() + life}))
		idle, publishing := rig.Must(s.ReceiveStream(ctx))(t), rig.Must(s.PublishStream(ctx))(t)
		_ = idle.Send(&v1.ReceiveStreamRequest{Subscription: "wages", Credit: &v1.Credit{Messages: 1}})
		polled := make(chan error, 1)
		go func() {
			polled <- errorOf(s.Receive(ctx, &v1.ReceiveRequest{Subscription: "wages", Wait: durationpb.New(time.Minute)}))
		}()
		go func() {
			for i := 0; publishing.Send(&v1.PublishStreamRequest{Topic: "orders", Messages: []*v1.Message{{Id: fmt.Sprint(i)}}}) == nil; i++ {
				time.Sleep(200 * time.Microsecond)
			}
		}()
		var answered uint64
		err := errorOf(publishing.Recv())
		for ; err == nil; err = errorOf(publishing.Recv()) {
			answered++
		}
		if s.wantCode(codes.Unauthenticated, err); answered == 0 && !t.Failed() {
			continue
		}
		s.wantStored("orders", answered)
		s.wantCode(codes.Unauthenticated, errorOf(idle.Recv()), "an idle stream")
		s.publish(s.as("root"), "payroll", "1")
		s.wantCode(codes.Unauthenticated, <-polled, "a long poll")
		if delivery := s.receiveOne("wages"); delivery.GetDeliveryCount() != 1 {
			t.Errorf("the message that was held back came as %v", delivery)
		}
		return
	}
}

func TestCertificatesAreReloadedAndABadPairKeepsTheOld(t *testing.T) {
	s := newSite(t)
	s.start()
	serves := func(want string) func(context.Context) error {
		return func(ctx context.Context) (err error) {
			for _, address := range []string{s.app.Addr(), s.app.HTTPAddr()} {
				conn := rig.Must((&tls.Dialer{Config: s.authority.ClientTLS(nil)}).DialContext(rig.Context(t), "tcp", address))(t)
				if got := conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName; got != want {
					err = fmt.Errorf("%s serves %s", address, got)
				}
				_ = conn.Close()
			}
			return errors.Join(err, ctx.Err())
		}
	}
	renewed := s.authority.Issue(t, "renewed")
	authtest.Replace(t, s.config.TLS.CertFile, renewed.PEM)
	s.awaitLog("last good content stays", "does not match")
	rig.Eventually(t, serves("server"))
	authtest.Replace(t, s.config.TLS.KeyFile, renewed.KeyPEM)
	rig.Eventually(t, serves("renewed"))
}

func TestACertificateStopsWorkingOnItsOpenConnection(t *testing.T) {
	s := newSite(t)
	s.start()
	refused := func(stubs rig.Stubs, cause string) {
		rig.Eventually(t, func(ctx context.Context) error {
			if _, err := nameOf(ctx, stubs); status.Code(err) != codes.Unauthenticated || !strings.Contains(err.Error(), cause) {
				return fmt.Errorf("not %s yet: %w", cause, err)
			}
			return nil
		})
	}
	for life := 2 * time.Second; ; life *= 2 {
		brief := s.dial(s.authority.Issue(t, "brief", func(c *x509.Certificate) { c.NotAfter = time.Now().Add(life) }))
		if _, err := nameOf(rig.Context(t), brief); err == nil {
			refused(brief, "expired")
			break
		} else if life > time.Minute {
			t.Fatal(err)
		}
	}
	old, successor := s.dial(s.authority.Issue(t, "old")), authtest.NewAuthority(t)
	s.wantName(rig.Context(t), old, "cert:old")
	authtest.Replace(t, s.config.TLS.ClientCAFile, successor.PEM)
	refused(old, "no longer trusted")
	s.wantName(rig.Context(t), s.dial(successor.Issue(t, "new")), "cert:new")
}

func TestATokensStreamEndsWithTheCertificateThatItNeeded(t *testing.T) {
	s := newSite(t)
	s.config.TLS.RequireClientCert = true
	s.start()
	stream := rig.Must(s.dial(s.authority.Issue(t, "old")).ReceiveStream(s.as("root")))(t)
	s.wantCode(codes.OK, stream.Send(&v1.ReceiveStreamRequest{Subscription: "billing", Settlements: []*v1.Settlement{{}}}))
	rig.Must(stream.Recv())(t)
	authtest.Replace(t, s.config.TLS.ClientCAFile, authtest.NewAuthority(t).PEM)
	s.wantCode(codes.Unauthenticated, errorOf(stream.Recv()))
}
