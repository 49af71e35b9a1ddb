package config

import "testing"

func TestHosts(t *testing.T) {
	for text, want := range map[string]int{
		"a.example": 1, "a.example:8443, 10.0.0.7,[fd00::1]": 3, "https://a.example": 0, "a.example/console": 0, "*.example": 0,
	} {
		var hosts Hosts
		if err := hosts.UnmarshalText([]byte(text)); len(hosts.List()) != want || (err == nil) != (want > 0) {
			t.Errorf("%q gives %q, %v", text, hosts.List(), err)
		}
	}
}
