package outbound_test

import (
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/waybill/waybill/internal/push/outbound"
)

func newGuard(t *testing.T, allow ...string) *outbound.Guard {
	t.Helper()
	guard, err := outbound.NewGuard(allow)
	if err != nil {
		t.Fatal(err)
	}
	return guard
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// These addresses are judged by the function and never dialled.
func TestPermits(t *testing.T) {
	const (
		public  = "93.184.215.14 ::ffff:93.184.215.14 64:ff9b::5db8:d70e 2606:2800:21f::1"
		listed  = "10.1.2.3 ::ffff:10.1.2.3 64:ff9b::a01:203 fd00:1::5"
		private = "127.0.0.1 0.0.0.0 10.2.0.1 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 255.255.255.255 " +
			":: ::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::7f00:1 2002:7f00:1:: fe80::1%eth0 fd00:2::5 ff02::1"
	)
	strict, lenient := newGuard(t), newGuard(t, "10.1.0.0/16", "fd00:1::/32")
	for addresses, want := range map[string][2]bool{public: {true, true}, listed: {false, true}, private: {false, false}} {
		for text := range strings.FieldsSeq(addresses) {
			addr := netip.MustParseAddr(text)
			if got := [2]bool{strict.Permits(addr), lenient.Permits(addr)}; got != want {
				t.Errorf("%s: got %v, want %v", addr, got, want)
			}
		}
	}
	if strict.Permits(netip.Addr{}) {
		t.Error("permits the zero address")
	}
}

func TestDialJudgesTheResolvedAddress(t *testing.T) {
	_, port, _ := net.SplitHostPort(listen(t).Addr().String())
	for _, host := range []string{"127.0.0.1", "localhost", "::ffff:127.0.0.1"} {
		address := net.JoinHostPort(host, port)
		if _, err := newGuard(t).DialContext(t.Context(), "tcp", address); !errors.Is(err, outbound.ErrBlocked) {
			t.Errorf("%s: got %v", host, err)
		}
		conn, err := newGuard(t, "127.0.0.1/32").DialContext(t.Context(), "tcp", address)
		if err != nil {
			t.Fatalf("%s: %v", host, err)
		}
		_ = conn.Close()
	}
}
