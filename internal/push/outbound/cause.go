package outbound

import (
	"context"
	"crypto/tls"
	"errors"
	"net"

	"github.com/waybill/waybill/internal/push/attempt"
)

// CauseOf reduces a network error to a cause. The error's text is dropped,
// because it may quote a URL, an address or the peer's bytes.
func CauseOf(ctx context.Context, err error) attempt.Cause {
	var (
		dns         *net.DNSError
		certificate *tls.CertificateVerificationError
		notTLS      tls.RecordHeaderError
		network     net.Error
	)
	switch {
	case errors.Is(err, ErrBlocked):
		return attempt.CauseBlockedAddress
	case errors.Is(ctx.Err(), context.Canceled):
		return attempt.CauseCanceled
	case errors.As(err, &dns):
		return attempt.CauseDNS
	case errors.As(err, &certificate):
		return attempt.CauseCertificate
	case errors.As(err, &notTLS):
		return attempt.CauseNoTLS
	case ctx.Err() != nil, errors.As(err, &network) && network.Timeout():
		return attempt.CauseTimeout
	default:
		return attempt.CauseConnection
	}
}
