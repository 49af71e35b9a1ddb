package config

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// Hosts is host names or IP addresses, separated by commas.
type Hosts string

var hostPattern = regexp.MustCompile(`^([\w.-]+|\[[[:xdigit:]:.]+\])(:\d+)?$`)

// UnmarshalText refuses what could never match a request's host.
func (h *Hosts) UnmarshalText(text []byte) error {
	if slices.ContainsFunc(Hosts(text).List(), func(host string) bool { return !hostPattern.MatchString(host) }) {
		return errors.New("write host names without a scheme, path or wildcard, such as waybill.example.com,10.0.0.7")
	}
	*h = Hosts(text)
	return nil
}

// List returns each host.
func (h Hosts) List() []string { return strings.Fields(strings.ReplaceAll(string(h), ",", " ")) }
