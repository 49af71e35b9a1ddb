// Package provider is the contract between push delivery and the adapters that
// speak to outside providers.
package provider

import (
	"context"
	"net/http"
	"time"

	"github.com/waybill/waybill/internal/push/attempt"
)

// Capabilities is what an adapter, as configured, declares about itself. It is
// the only source from which the policy learns these things.
type Capabilities struct {
	// Timeout bounds one call of Send. A lease on an attempt must outlast it.
	Timeout time.Duration
	// Reconcilable says that the provider calls back about attempts, so an
	// ambiguous one may yet be settled. Callbacks is then not nil.
	Reconcilable bool
	// ReceiverDeduplicates says that sending again with the same key is harmless.
	ReceiverDeduplicates bool
	// CarriesMessages says that the adapter can push a topic's messages as they are.
	CarriesMessages bool
	// MaxContent is the limit that CheckContent applies: characters for SMS, else bytes.
	MaxContent int
}

// Adapter speaks to one configured provider. It is safe for concurrent use, and
// none of its errors holds a secret, a contact point or content.
type Adapter interface {
	Capabilities() Capabilities
	// CheckContact says why an address cannot be a contact point of this provider.
	CheckContact(address string) error
	// CheckContent says why this provider cannot carry the content.
	CheckContent(content Content) error
	// Destination names the server behind an address when that differs between
	// contact points, so that each can have its own circuit breaker. Else it is empty.
	Destination(address string) string
	// Send makes exactly one attempt and says what it saw. It never retries,
	// follows no redirect and returns within Capabilities().Timeout.
	Send(ctx context.Context, request Request) attempt.Observation
	// Judge is the pure, total function from an observation to its outcome.
	Judge(observation attempt.Observation) attempt.Outcome
	// Callbacks returns the handler for the provider's signed callbacks, or nil
	// if it makes none. The handler may be mounted at any path.
	Callbacks(record Recorder) http.Handler
	// Close drops idle connections.
	Close()
}

// Recorder makes a verified report durable. An error asks the provider to call
// again, so a report about an unknown attempt should be dropped without one.
type Recorder func(ctx context.Context, report attempt.Report) error
