package server_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	v1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/app"
	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/auth/authtest"
)

type on = map[string][]string

var everything = auth.Grant{Topics: on{"*": {"publish", "subscribe", "inspect", "admin"}}, Subscriptions: on{"*": {"subscribe", "inspect", "admin"}}}

// site is a server with TLS, the topics orders and payroll, and their subscriptions billing and wages.
// Its stubs have no client certificate.
type site struct {
	*testing.T
	rig.Stubs
	config    auth.Config
	authority *authtest.Certificate
	secrets   map[string]string
	app       *app.App
	log       logBuffer
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{T: t, authority: authtest.NewAuthority(t), secrets: map[string]string{}}
	s.config.TLS = s.authority.ServerFiles(t)
	s.addToken("root", everything)
	return s
}

func (s *site) addToken(name string, grants ...auth.Grant) {
	secret, entry := auth.NewToken(name, time.Time{})
	s.secrets[name], s.config.Tokens = secret, append(s.config.Tokens, entry)
	for _, grant := range grants {
		s.grant("token:"+name, grant)
	}
}

func (s *site) grant(caller string, grant auth.Grant) {
	grant.Callers = []string{caller}
	s.config.Grants = append(s.config.Grants, grant)
}

func (s *site) addIssuer(name string) *authtest.Issuer {
	issuer := authtest.NewIssuer(s, name)
	s.config.OIDC = append(s.config.OIDC, issuer.Config)
	return issuer
}

func (s *site) start() {
	config := rig.Config(s, "")
	config.HTTP, config.Access, config.Logger = "127.0.0.1:0", s.config, slog.New(slog.NewTextHandler(&s.log, nil))
	s.app = rig.Launch(s, config).App
	s.Stubs = s.dial(nil)
	root, ctx := s.dial(s.authority.Issue(s, "root")), s.as("root")
	rig.Eventually(s, func(context.Context) error {
		if !s.app.Info().Ready {
			return fmt.Errorf("not ready")
		}
		return nil
	})
	for topic, name := range map[string]string{"orders": "billing", "payroll": "wages"} {
		rig.Must(root.CreateTopic(ctx, &v1.CreateTopicRequest{Topic: &v1.Topic{Name: topic}}))(s)
		rig.Must(root.CreateSubscription(ctx, &v1.CreateSubscriptionRequest{Subscription: &v1.Subscription{Name: name, Topic: topic}}))(s)
	}
	s.Cleanup(func() {
		for name, secret := range s.secrets {
			if strings.Contains(s.log.String(), secret) {
				s.Errorf("the log shows the secret of %s", name)
			}
		}
	})
}

func (s *site) dial(own *authtest.Certificate) rig.Stubs {
	return s.dialWith(s.authority.ClientTLS(own))
}

func (s *site) dialWith(config *tls.Config) rig.Stubs {
	conn := rig.Must(grpc.NewClient(s.app.Addr(), grpc.WithTransportCredentials(credentials.NewTLS(config))))(s)
	s.Cleanup(func() { _ = conn.Close() })
	return rig.Stubs{
		PublisherServiceClient: v1.NewPublisherServiceClient(conn), SubscriberServiceClient: v1.NewSubscriberServiceClient(conn),
		EvidenceServiceClient: v1.NewEvidenceServiceClient(conn), AdminServiceClient: v1.NewAdminServiceClient(conn),
		DeadLetterServiceClient: v1.NewDeadLetterServiceClient(conn), Conn: conn,
	}
}

func (s *site) as(name string) context.Context { return s.bearing(s.secrets[name]) }

func (s *site) bearing(token string) context.Context {
	s.secrets[fmt.Sprint("token ", len(s.secrets))] = token
	return metadata.AppendToOutgoingContext(rig.Context(s), "authorization", "Bearer "+token)
}

func (s *site) publish(ctx context.Context, topic, id string) *v1.PublishResult {
	s.Helper()
	return rig.Must(s.Publish(ctx, &v1.PublishRequest{Topic: topic, Message: &v1.Message{Id: id, Data: []byte("the payload")}}))(s).GetResult()
}

// nameOf finds out whom the server takes a caller for, from its refusal of something that is not granted.
func nameOf(ctx context.Context, stubs rig.Stubs) (string, error) {
	_, err := stubs.GetTopic(ctx, &v1.GetTopicRequest{Name: "not-granted"})
	if status.Code(err) != codes.PermissionDenied {
		return "", fmt.Errorf("not refused by name: %w", err)
	}
	var name string
	_, err = fmt.Sscanf(status.Convert(err).Message(), "%q", &name)
	return name, err
}

func (s *site) wantCode(want codes.Code, err error, about ...any) {
	s.Helper()
	if status.Code(err) != want {
		s.Errorf("%v: got %v, want %v", about, err, want)
	}
}

// awaitLog waits for a line that has all the phrases.
func (s *site) awaitLog(phrases ...string) {
	s.Helper()
	rig.Eventually(s, func(context.Context) error {
	lines:
		for line := range strings.Lines(s.log.String()) {
			for _, phrase := range phrases {
				if !strings.Contains(line, phrase) {
					continue lines
				}
			}
			return nil
		}
		return fmt.Errorf("no line with %q in:\n%s", phrases, &s.log)
	})
}

func errorOf[Value any](_ Value, err error) error { return err }
