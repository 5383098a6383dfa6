// Package admit keeps an HTTP server useful when it is offered more work than
// it has CPU for.
//
// An overloaded server queues requests until every reply is too late to be
// wanted. [Handler] refuses the excess at once, so that the rest is served in
// time, and [PaceHandshakes] keeps a flood of new TLS connections from starving
// the established ones. Neither has anything to tune.
//
// In a Go server that is short of CPU the queue stands ahead of the handler, in
// the network poller and the scheduler, where counting requests in flight
// cannot see it. This package sends a marker through that same queue and times
// it. Handlers that wait, for a backend or on a stream, do not delay the
// marker, so they never cause a refusal. Nor does the time that background jobs
// take, since refusing requests would not shorten it.
package admit

import (
	"net/http"
	"time"
)

// An Option changes what [Handler] does. The zero value changes nothing.
type Option struct {
	exempt    func(*http.Request) bool
	observe   func(*http.Request)
	deadlines bool
}

// Exempt passes the requests for which match returns true, such as health
// checks, however busy the server is. A request is exempt if any Exempt option
// matches it. Match is called concurrently, and only while the server is busy or
// for a request that [Deadlines] would limit.
func Exempt(match func(*http.Request) bool) Option {
	return Option{exempt: match}
}

// OnRefuse calls observe for each refused request, before the refusal is
// written. It is called concurrently and when CPU is scarce, so it should do
// little more than count. Several observers are called in the order given.
func OnRefuse(observe func(*http.Request)) Option {
	return Option{observe: observe}
}

// Handler returns a handler that passes requests to next, untouched, unless the
// process is overloaded. Then it answers the excess with status 503, a
// Retry-After header and [RefusedHeader], and leaves the connection open. Next
// never sees a refused request.
//
// Wrap a server's whole handler once, outside any costly middleware. There is
// nothing to close: no goroutine or timer remains while no requests arrive.
func Handler(next http.Handler, options ...Option) http.Handler {
	h := &handler{next: next, gate: newGate(thisProcess())}
	for _, option := range options {
		if option.exempt != nil {
			h.exempt = append(h.exempt, option.exempt)
		}
		if option.observe != nil {
			h.observers = append(h.observers, option.observe)
		}
		h.deadlines = h.deadlines || option.deadlines
	}
	return h
}

type handler struct {
	next      http.Handler
	gate      *gate
	exempt    []func(*http.Request) bool
	observers []func(*http.Request)
	deadlines bool
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var due time.Time
	if h.deadlines {
		due = deadlineOf(r)
	}
	v := h.gate.arrive()
	if (v != pass || !due.IsZero()) && h.isExempt(r) {
		v, due = pass, time.Time{}
	}
	if v != pass && !h.gate.wait(v) {
		h.refuse(w, r, &forOverload)
		return
	}
	if !due.IsZero() && time.Until(due) <= 0 {
		h.refuse(w, r, &forDeadline)
		return
	}
	start := h.gate.enter()
	defer h.gate.leave(start)
	if due.IsZero() {
		h.next.ServeHTTP(w, r)
	} else {
		serveUntil(due, h.next, w, r)
	}
}

func (h *handler) isExempt(r *http.Request) bool {
	for _, match := range h.exempt {
		if match(r) {
			return true
		}
	}
	return false
}

func (h *handler) refuse(w http.ResponseWriter, r *http.Request, why *refusal) {
	why.count.Add(1)
	for _, observe := range h.observers {
		observe(r)
	}
	why.write(w)
}
