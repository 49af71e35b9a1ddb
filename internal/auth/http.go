package auth

import (
	"net/http"
)

// Protect lets only authenticated requests through to a handler, which finds the caller with CallerOf.
// A browser sends its certificate unasked, so a handler that changes anything also needs http.CrossOriginProtection.
func (g *Guard) Protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := g.Authenticate(r.Context(), r.Header.Values("Authorization"), r.TLS)
		switch {
		case err == nil:
			next.ServeHTTP(w, r.WithContext(WithCaller(r.Context(), caller)))
		case IssuerUnavailable.Is(err):
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="waybill"`)
			http.Error(w, err.Error(), http.StatusUnauthorized)
		}
	})
}
