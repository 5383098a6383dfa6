// Package evenkeel is an [net/http.RoundTripper] that tunes itself.
//
// The zero value is the recommended setting:
//
//	client := &http.Client{Transport: &evenkeel.Transport{}}
//
// and [From] converts a transport that is already configured. Make one for the
// program and share it, since it learns about each origin.
// Where a library insists on an [*net/http.Transport], use package shim.
//
// # What it does unasked
//
// A cancelled HTTP/1.1 request does not cost its connection: the reply is
// awaited briefly in the background and thrown away. New connections are paced
// by the CPU that their handshakes take, and resume TLS sessions. Timeouts
// therefore do not grow into a storm of handshakes.
//
// HTTP/2 uses one connection while the path is clean, and spreads over more
// when it loses packets. A large one-way upload that the server's window would
// throttle goes on HTTP/1.1.
//
// Connections belong to addresses. Names are resolved again in the background,
// requests that overlap are spread over the answers, and an address that fails
// or falls silent is left until it works again.
//
// # Errors and retries
//
// Errors are those of net/http. A request is sent again only if the server
// provably did not process it, or if net/http would have done so and the
// origin's retry budget allows; [Transport.Retries] asks for more. To learn
// whether a failed request may have been processed, or where its time went,
// attach a [Record]. [Transport.Stats] says what has been decided about each
// origin, and why.
package evenkeel
