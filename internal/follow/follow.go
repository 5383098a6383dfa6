// Package follow is the seam through which package shim changes the settings of
// a transport that is in use. The public API offers no way to.
package follow

import "net/http"

// Source is where a transport's settings come from. Its methods may call [Reload].
type Source interface {
	// Begin and End bracket each RoundTrip and each Warm.
	Begin()
	End()
	// BeforeConn precedes the making of a conn, with TLS or without. It reports
	// whether the settings are known to be current. If not, no conn is made.
	BeforeConn(secure bool) (current bool)
}

// Change says how far new settings reach. The zero value concerns requests alone.
type Change struct {
	// Dial says that later conns are made in another way, and Pool that the
	// present ones can no longer be used.
	Dial, Pool bool
	// Roots and Certificate say that these replace what the transport's setters gave.
	Roots, Certificate bool
}

// Package evenkeel sets these. Each RoundTripper is one of its Transports.
var (
	// Attach gives a transport its source, before its first use.
	Attach func(transport http.RoundTripper, source Source)
	// Reload makes a transport act by the fields of settings.
	Reload func(transport, settings http.RoundTripper, change Change)
)
