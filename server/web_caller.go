package server

import (
	"context"
	"net"
	"net/http"
	"net/netip"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
)

// AuthenticateHTTP identifies the sender of a request as it would a gRPC caller, and logs a refusal alike.
// The context is one for Call. The error is a gRPC status.
func (s *Server) AuthenticateHTTP(request *http.Request, method string) (context.Context, error) {
	address, _ := netip.ParseAddrPort(request.RemoteAddr) // The address is only logged.
	from := &peer.Peer{Addr: net.TCPAddrFromAddrPort(address)}
	if request.TLS != nil {
		from.AuthInfo = credentials.TLSInfo{State: *request.TLS}
	}
	ctx := metadata.NewIncomingContext(request.Context(), metadata.MD{"authorization": request.Header.Values("Authorization")})
	return s.authenticate(peer.NewContext(ctx, from), method)
}
