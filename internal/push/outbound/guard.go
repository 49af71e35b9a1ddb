// Package outbound makes the connections and HTTP requests of push delivery,
// and says truthfully whether a request can have left.
package outbound

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"code.dny.dev/ssrf"
)

// ErrBlocked is returned when every address of a host is closed to providers.
var ErrBlocked = errors.New("the address is not public, and push.allow_networks does not cover it")

var errUnreachable = errors.New("no permitted address of the host could be reached")

const dialTimeout = 10 * time.Second

// Guard keeps providers out of private, loopback, link-local and other special
// ranges. It judges the address being dialled, after name resolution, so a name
// that changes its answer gains nothing.
type Guard struct {
	allowed []netip.Prefix
	public  *ssrf.Guardian
}

// NewGuard returns a guard that admits public addresses and the given CIDR ranges.
func NewGuard(allowNetworks []string) (*Guard, error) {
	g := &Guard{public: ssrf.New()}
	for _, network := range allowNetworks {
		prefix, err := netip.ParsePrefix(network)
		if err != nil {
			return nil, fmt.Errorf("push.allow_networks: %q is not a CIDR range such as 10.1.0.0/16 or 127.0.0.1/32", network)
		}
		g.allowed = append(g.allowed, prefix)
	}
	return g, nil
}

// Permits reports whether providers may connect to addr.
func (g *Guard) Permits(addr netip.Addr) bool {
	addr = addr.WithZone("").Unmap()
	if ssrf.IPv6NAT64Prefix.Contains(addr) {
		// A NAT64 gateway connects to the IPv4 address in the last four bytes.
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	allowed := slices.ContainsFunc(g.allowed, func(p netip.Prefix) bool { return p.Contains(addr) })
	return allowed || addr.IsValid() && g.public.SafeAddr(addr) == nil
}

// DialContext connects like net.Dialer, to permitted addresses only.
func (g *Guard) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	var triedPermitted atomic.Bool
	dialer := net.Dialer{Timeout: dialTimeout, Control: func(_, resolved string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(resolved)
		if err != nil || !g.Permits(target.Addr()) {
			return ErrBlocked
		}
		triedPermitted.Store(true)
		return nil
	}}
	conn, err := dialer.DialContext(ctx, network, address)
	if errors.Is(err, ErrBlocked) && triedPermitted.Load() {
		// The dialer returns its first error only, but this failure may pass.
		return nil, errUnreachable
	}
	return conn, err
}
