package evenkeel

import (
	"context"
	"sync"
	"time"
)

// A Record collects what happened to a request: whether the server may have
// processed it, and where its time went. Errors carry none of this, because
// they keep net/http's types. The zero value is ready for [WithRecord].
//
// A Record describes the latest request made with its context, but it says
// [NotProcessed] only if that is true of all of them. So it can be trusted after
// redirects and under a client that retries. Its methods may be called at any
// time, from any goroutine.
type Record struct {
	mu      sync.Mutex // It guards the rest.
	summary Summary
	since   time.Time // The current phase began then. It is zero once the request has ended.
	request int       // It counts the requests that have reported to the record.
	// sent counts the attempts, of all requests, that a server may have acted on.
	sent int
}

// Summary is the content of a [Record] at one moment. Its durations are summed
// over the request's attempts and do not overlap.
type Summary struct {
	// Delivery says whether it is safe to send a failed request again.
	Delivery Delivery
	// Phase is what the request is doing, or was doing when it failed.
	Phase Phase
	// Cause is why the request or its response body failed. It is empty until then.
	Cause Cause
	// Attempts counts the times that the request was given a connection.
	Attempts int
	// Hedged is true if a second copy was sent while the first was under way.
	Hedged bool

	// Queued is time spent waiting for a connection, less the next three.
	Queued time.Duration
	// DNS, Connect and TLS are the parts of that wait in which a connection
	// was being set up. Connect includes a proxy's tunnel.
	DNS, Connect, TLS time.Duration
	// Sending lasts until the request is wholly written, Waiting until the
	// first byte of the reply, and Receiving until its body ends or is closed.
	Sending, Waiting, Receiving time.Duration

	// Reused is true if the last attempt's connection was not new.
	Reused bool
	// Addr is that connection's remote address.
	Addr string
	// Protocol is its protocol, as in http.Response.Proto.
	Protocol string
	// ProtocolReason says in plain words why. The wording may change.
	ProtocolReason string
}

// Delivery is what is known about a request's effect on the server.
type Delivery string

// The values of [Summary.Delivery].
const (
	// NotProcessed means that each request under the record was never sent, or
	// that the server said it did not act on it. Sending it again is safe.
	NotProcessed Delivery = "not processed"
	// MaybeProcessed means that it was sent, wholly or partly, with no reply,
	// or that an earlier request under the record was.
	MaybeProcessed Delivery = "maybe processed"
	// Answered means that the head of a reply came.
	Answered Delivery = "answered"
)

// Phase is a step in the life of a request.
type Phase string

// The values of [Summary.Phase].
const (
	PhaseQueued    Phase = "queued"
	PhaseDNS       Phase = "dns"
	PhaseConnect   Phase = "connect"
	PhaseTLS       Phase = "tls"
	PhaseSending   Phase = "sending"
	PhaseWaiting   Phase = "waiting"
	PhaseReceiving Phase = "receiving"
	PhaseDone      Phase = "done"
)

// WithRecord returns a context whose requests report to r.
func WithRecord(ctx context.Context, r *Record) context.Context {
	c := carriedBy(ctx)
	c.record = r
	return context.WithValue(ctx, carriedKey{}, &c)
}

// Summary returns what is known so far.
func (r *Record) Summary() Summary {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.summary
	if s.Delivery == NotProcessed && r.sent > 0 {
		s.Delivery = MaybeProcessed
	}
	if !r.since.IsZero() {
		s.add(time.Since(r.since))
	}
	return s
}

// add counts d towards the current phase.
func (s *Summary) add(d time.Duration) {
	switch s.Phase {
	case PhaseSending:
		s.Sending += d
	case PhaseWaiting:
		s.Waiting += d
	case PhaseReceiving:
		s.Receiving += d
	default:
		s.Queued += d
	}
}
