package console

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/waybill/waybill/internal/auth"
)

// securityHeaders allow the console's own files and calls only. With no Trusted Types policy, the browser
// refuses to turn any string into markup or script; with no form action, no field can end up in a URL.
var securityHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "same-origin",
	"X-Content-Type-Options":       "nosniff",
}

var errHost = errors.New("this page does not answer at this address, which guards it against DNS rebinding; " +
	"open it at localhost on the server's machine, or list the host name in console_hosts")

// protect keeps other sites out, whether they call from their own origin or point their name at this server.
func (c *Console) protect(next http.Handler, forbid func(http.ResponseWriter, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(transferTimeout))
		for name, value := range securityHeaders {
			w.Header().Set(name, value)
		}
		if !answersAt(c.options.Hosts, c.options.Guard, r) {
			forbid(w, errHost)
		} else if err := c.origins.Check(r); err != nil {
			forbid(w, err)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

// OnlyAt keeps another page of the HTTP port to the addresses at which the console answers.
func OnlyAt(hosts []string, guard *auth.Guard, page http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !answersAt(hosts, guard, r) {
			http.Error(w, errHost.Error(), http.StatusForbidden)
			return
		}
		page.ServeHTTP(w, r)
	})
}

func answersAt(hosts []string, guard *auth.Guard, r *http.Request) bool {
	host := hostOf(r.Host)
	switch {
	case slices.ContainsFunc(hosts, func(listed string) bool { return strings.EqualFold(hostOf(listed), host) }):
		return true
	case guard.Everyone() == nil:
		// Under TLS the browser has checked the name against the certificate.
		return r.TLS != nil || auth.IsLoopback(host)
	default:
		// A mesh often leaves this port open for probes, and anyone who reaches it can claim to be calling localhost.
		return auth.IsLoopback(host) && auth.IsLoopback(hostOf(r.RemoteAddr))
	}
}

func hostOf(address string) string { return (&url.URL{Host: address}).Hostname() }
