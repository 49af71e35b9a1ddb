package server_test

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	v1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/auth/authtest"
	"github.com/waybill/waybill/server"
)

// benchAccess has grants and a rate limit that is never reached. The JWT is about 1 KB, as real ones are.
func benchAccess(b *testing.B) (config auth.Config, headers map[string]metadata.MD) {
	secret, entry := auth.NewToken("shop", time.Time{})
	issuer, grant := authtest.NewIssuer(b, "corp"), everything
	grant.Callers = []string{"*"}
	return auth.Config{
			Tokens: []auth.Token{entry}, OIDC: []auth.OIDC{issuer.Config}, Grants: []auth.Grant{grant},
			RateLimits: []auth.RateLimit{{Callers: []string{"*"}, MessagesPerSecond: 1e9}},
		}, map[string]metadata.MD{
			"token": metadata.Pairs("authorization", "Bearer "+secret),
			"jwt":   metadata.Pairs("authorization", "Bearer "+issuer.Token("shop", claims{"padding": strings.Repeat(rand.Text(), 20)})),
		}
}

func benchGuard(b *testing.B, config auth.Config, source string) *auth.Guard {
	if source == "open" {
		return nil
	}
	guard := rig.Must(auth.New(config, nil))(b)
	b.Cleanup(guard.Close)
	return guard
}

// BenchmarkGuard is the work that access control adds to one request, whatever the number of its messages.
func BenchmarkGuard(b *testing.B) {
	config, headers := benchAccess(b)
	authority := authtest.NewAuthority(b)
	config.TLS = authority.ServerFiles(b)
	from := &peer.Peer{AuthInfo: credentials.TLSInfo{State: tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{authority.Issue(b, "shop").Leaf, authority.Leaf}}}}}
	info, request := &grpc.UnaryServerInfo{FullMethod: v1.PublisherService_Publish_FullMethodName}, &v1.PublishRequest{Topic: "orders"}
	for _, source := range []string{"open", "token", "jwt", "certificate"} {
		b.Run(source, func(b *testing.B) {
			api := server.New(server.Options{Guard: benchGuard(b, config, source)})
			ctx := metadata.NewIncomingContext(peer.NewContext(b.Context(), from), headers[source])
			b.ReportAllocs()
			for b.Loop() {
				if _, err := api.Guarded(ctx, info, request, func(ctx context.Context, _ any) (any, error) { auth.CallerOf(ctx).Admit(1); return nil, nil }); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkPublish has the client in the same process, and no TLS.
func BenchmarkPublish(b *testing.B) {
	config, headers := benchAccess(b)
	for _, shape := range []struct{ size, callersPerCPU int }{{1, 128}, {500, 4}} {
		for _, source := range []string{"open", "token", "jwt"} {
			b.Run(strconv.Itoa(shape.size)+"/"+source, func(b *testing.B) {
				stubs := rig.Dial(b, serve(b, newServer(b, server.Options{Guard: benchGuard(b, config, source)})))
				ctx := metadata.NewOutgoingContext(b.Context(), headers[source])
				rig.Must(stubs.CreateTopic(ctx, &v1.CreateTopicRequest{Topic: &v1.Topic{Name: "orders"}}))(b)
				var ids atomic.Int64
				b.SetParallelism(shape.callersPerCPU)
				b.ResetTimer()
				b.RunParallel(func(pb *testing.PB) {
					for data := make([]byte, 100); pb.Next(); {
						request := &v1.PublishBatchRequest{Topic: "orders"}
						for range shape.size {
							request.Messages = append(request.Messages, &v1.Message{Id: strconv.FormatInt(ids.Add(1), 10), Data: data})
						}
						if response, err := stubs.PublishBatch(ctx, request); err != nil || response.GetResults()[0].GetCompletion() != confirmed {
							b.Error(response.GetResults(), err)
							return
						}
					}
				})
				b.StopTimer()
				b.ReportMetric(float64(ids.Load())/b.Elapsed().Seconds(), "msg/s")
			})
		}
	}
}
