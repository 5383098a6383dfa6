package h3

import (
	"maps"
	"testing"

	"evenkeel.example/evenkeel/internal/exchange"
)

func TestOrigin(t *testing.T) {
	for origin, want := range map[string]map[string]string{
		"https://API.example":     {"api.example:443": "443"},
		"https://a.example:8443/": {"a.example:8443": "8443"},
		"https://[::1]:1":         {"[::1]:1": "1"},
		"https://bücher.example":  {"xn--bcher-kva.example:443": "443"},

		"": nil, "a.example": nil, "a.example:443": nil, "http://a.example": nil, "https://": nil, "https://:443": nil,
		"https://a.example:0": nil, "https://a.example:65536": nil, "https://a.example/path": nil, "https://a.example?q": nil,
		"https://user@a.example": nil, "https://*.example": nil, "https://a b": nil,
	} {
		option, err := Origin(origin)
		got := exchange.Unseal(exchange.Sealed(New(option))).Known
		if !maps.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%q: got %v, %v", origin, got, err)
		}
	}
}
