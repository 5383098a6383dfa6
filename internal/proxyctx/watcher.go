package proxyctx

import (
	"net/http"
	"net/netip"
)

// A Watcher follows the attempts of a request that is not hedged, on the caller's
// goroutine. If the last conn was found dead before use, no EndAttempt follows.
type Watcher interface {
	// BeginAttempt comes before the wait for a conn. It may change the request's header.
	BeginAttempt()
	// EndAttempt comes with the reply's head, or the failure.
	EndAttempt(Attempt)
}

// Attempt is how an attempt ended.
type Attempt struct {
	Addr     netip.Addr // It is invalid if it is not known.
	HadConn  bool
	Response *http.Response
	Cause    string // It is the text of an evenkeel.Cause, if Response is nil.
}
