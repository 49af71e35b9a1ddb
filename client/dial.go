package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"

	"github.com/waybill/waybill/publish"
)

const flowWindow, socketBuffer = 16 << 20, 128 << 10

func dial(address string, chosen *settings) (*grpc.ClientConn, error) {
	addresses := append(strings.Split(address, ","), chosen.addresses...)
	var instances resolver.State
	for _, address := range addresses {
		instance, err := chosen.instanceAt(strings.TrimSpace(address))
		if err != nil {
			return nil, err
		}
		instances.Addresses = append(instances.Addresses, instance)
	}
	fixed := manual.NewBuilderWithScheme("waybill")
	fixed.InitialState(instances)
	options := []grpc.DialOption{
		grpc.WithResolvers(fixed),
		grpc.WithTransportCredentials(chosen.transportCredentials()),
		grpc.WithStatsHandler(departureWatch{}),
		// The SDK's own retries carry doubt from one attempt to the next; gRPC's would not.
		grpc.WithDisableRetry(),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 2 * time.Second},
			MinConnectTimeout: 10 * time.Second,
		}),
		// Without pings, a stream to a machine that vanished would wait for ever.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
		// Fixed windows spare the pings that would grow them to this size, and large buffers spare system calls.
		grpc.WithStaticStreamWindowSize(flowWindow), grpc.WithStaticConnWindowSize(flowWindow),
		grpc.WithReadBufferSize(socketBuffer), grpc.WithWriteBufferSize(socketBuffer),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(publish.MaxRequestBytes)),
	}
	if chosen.tokenSource != nil {
		options = append(options, grpc.WithPerRPCCredentials(bearer(chosen.tokenSource)))
	} else if chosen.token != "" {
		if err := checkToken(chosen.token); err != nil {
			return nil, err
		}
		options = append(options, grpc.WithPerRPCCredentials(bearer(func(context.Context) (string, error) { return chosen.token, nil })))
	}
	return grpc.NewClient("waybill:///"+instances.Addresses[0].Addr, append(options, chosen.dialOptions...)...)
}

func (s *settings) instanceAt(address string) (resolver.Address, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil || port == "" || strings.Contains(address, "/") {
		return resolver.Address{}, fmt.Errorf("the address %q is not HOST:PORT", address)
	}
	loopback := host == "localhost" || net.ParseIP(host).IsLoopback()
	if (s.token != "" || s.tokenSource != nil) && !s.useTLS && !s.tokenInClear && !loopback {
		return resolver.Address{}, fmt.Errorf("%w to %s", ErrTokenInClear, address)
	}
	if s.tls != nil && s.tls.ServerName != "" {
		return resolver.Address{Addr: address}, nil
	}
	return resolver.Address{Addr: address, ServerName: address}, nil
}

func (s *settings) transportCredentials() credentials.TransportCredentials {
	if !s.useTLS {
		return insecure.NewCredentials()
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if s.tls != nil {
		config = s.tls.Clone()
	}
	config.Certificates = slices.Concat(config.Certificates, s.certificates)
	return credentials.NewTLS(config)
}

func checkToken(token string) error {
	if strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return errors.New("the token holds a character that is not printable ASCII")
	}
	return nil
}

type bearer func(context.Context) (string, error)

func (source bearer) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	token, err := source(ctx)
	token = strings.TrimSpace(token)
	if err = cmp.Or(err, checkToken(token)); err != nil {
		// gRPC would make it UNAUTHENTICATED, which is not retried.
		return nil, status.Errorf(codes.Unavailable, "get a token: %v", err)
	}
	return map[string]string{"authorization": "Bearer " + token}, nil
}

// RequireTransportSecurity is false because instanceAt has already judged every address.
func (bearer) RequireTransportSecurity() bool { return false }
