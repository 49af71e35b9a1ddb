package attempt

// Cause says why an attempt has no reply to its message.
type Cause string

// The values of Cause.
const (
	CauseInvalidContact Cause = "invalid_contact"
	CauseInvalidContent Cause = "invalid_content"
	CauseInvalidID      Cause = "invalid_id"
	CauseExpired        Cause = "expired"
	CauseBlockedAddress Cause = "blocked_address"
	CauseUnsupported    Cause = "unsupported"
	CauseCredentials    Cause = "credentials"
	CauseCircuitOpen    Cause = "circuit_open"
	CauseRefused        Cause = "refused"
	CauseDNS            Cause = "dns"
	CauseCertificate    Cause = "certificate"
	CauseNoTLS          Cause = "no_tls"
	CauseConnection     Cause = "connection"
	CauseTimeout        Cause = "timeout"
	CauseCanceled       Cause = "canceled"
	CauseUnobserved     Cause = "unobserved"
)

// causes gives each cause its text, and its meaning when nothing was sent.
var causes = map[Cause]struct {
	text   string
	unsent Reading
}{
	CauseInvalidContact: {"the contact point is malformed", Reading{Refusal: InvalidContact}},
	CauseInvalidContent: {"the provider cannot carry this content", Reading{Refusal: Permanent}},
	CauseInvalidID:      {"the attempt id or key is malformed", Reading{Refusal: Permanent}},
	CauseExpired:        {"the message has expired", Reading{Refusal: Permanent}},
	CauseBlockedAddress: {"the address is in a private range that push.allow_networks does not cover", Reading{Refusal: Permanent}},
	CauseUnsupported:    {"the server lacks an extension that this message needs", Reading{Refusal: Permanent}},
	CauseCredentials:    {"no credentials that the server takes could be made", Reading{Refusal: Auth}},
	CauseCircuitOpen:    {"the provider's circuit breaker is open", Reading{Refusal: Transient, Isolated: true}},
	CauseRefused:        {"the server refused an earlier step", Reading{Refusal: Transient}},
	CauseDNS:            {"the host name did not resolve", Reading{Refusal: Transient}},
	CauseCertificate:    {"the server's certificate is not trusted (see ca_file)", Reading{Refusal: Transient}},
	CauseNoTLS:          {"the server does not offer TLS", Reading{Refusal: Transient}},
	CauseConnection:     {"the connection failed", Reading{Refusal: Transient}},
	CauseTimeout:        {"the time limit passed", Reading{Refusal: Transient}},
	CauseCanceled:       {"the attempt was canceled", Reading{Refusal: Transient, Isolated: true}},
	CauseUnobserved:     {"the sender stopped before it recorded what happened", Reading{Refusal: Transient, Isolated: true}},
}

// Explain puts the cause in words.
func (c Cause) Explain() string {
	if known, ok := causes[c]; ok {
		return known.text
	}
	return string(c)
}
