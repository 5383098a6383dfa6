package load

import (
	"net/http"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/shim"
)

// These are the ways in which the lab sets up Evenkeel.
var (
	// Evenkeel is the zero value, plus trust for the server's certificate and
	// the scenario's resolver if it has one.
	Evenkeel = NewTransportClient("evenkeel", func(s Setup) http.RoundTripper { return zeroValue(s) })

	// Shim is Evenkeel beneath a real *http.Transport with the default settings.
	Shim = NewTransportClient("shim", func(s Setup) http.RoundTripper {
		t, _ := shim.From(nil)
		t.TLSClientConfig = s.TLS()
		return t
	})

	// Hedged turns hedging on as well.
	Hedged = NewTransportClient("hedged", func(s Setup) http.RoundTripper {
		t := zeroValue(s)
		t.Hedge = true
		return t
	})
)

func zeroValue(s Setup) *evenkeel.Transport {
	t := &evenkeel.Transport{TLSClientConfig: s.TLS()}
	if len(s.Answers) > 0 {
		t.Resolver = s.resolver()
	}
	return t
}
