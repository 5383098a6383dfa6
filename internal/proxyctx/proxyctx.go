// Package proxyctx is what the proxy and the transport tell each other beside the
// public API. None of it allocates.
//
// The proxy's context answers Value(Key{}) with a *Request. [Context] does that
// around another context, and a struct that implements context.Context itself may
// do the same. evenkeel.WithRecord and WithOptions work on top of such a context,
// and are hidden beneath it.
//
// A dial or a lookup keeps the context of the request that set it off, and may call
// its Value method after that request has ended. Only RoundTrip reads the Request.
//
// The transport derives a context of its own for an attempt timeout, a body idle
// timeout or a hedge. That costs a goroutine unless the proxy's context passes Value
// on to one from package context, or has the method that context.AfterFunc looks for.
package proxyctx

import (
	"context"
	"net/http/httptrace"
	"net/netip"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
)

// Key is the one key under which the transport looks for all that a context
// carries for it.
type Key struct{}

// A Request has the settings of one RoundTrip at a time, and receives its result.
// The settings must not change while that runs. A zero one leaves the matter to
// the Transport.
type Request struct {
	// These are the fields of evenkeel.Options. A body without GetBody is retried
	// if nothing has been read of it, and is not closed between attempts.
	Retries        int
	AttemptTimeout time.Duration
	Affinity       string

	// HeedRefusals returns a 429, and any reply with Retry-After, with no retry.
	HeedRefusals bool

	// Due is when the proxy will stop waiting for the head of the reply. It ends
	// nothing: the proxy cancels the context itself, unless the head has come. No
	// retry is made whose pause would outlast Due. It should be zero for a timeout
	// that an upload starts anew.
	Due time.Time
	// SendDeadline tells the server of Due, as Transport.SendDeadline would.
	SendDeadline bool
	// CallersDue says that the proxy's caller chose Due. An attempt that is given up
	// or answered with a 5xx from then on is not held against its address.
	CallersDue bool

	// Pending, unless nil, counts the requests that wait for a head, in place of the
	// origin's own count. Transports may share it. A request that finds MaxPending
	// there fails with evenkeel.ErrTooManyPending. Zero is no limit.
	Pending    *atomic.Int64
	MaxPending int

	// Avoid has addresses that the request is to go to only if no other is usable. A
	// port of zero stands for any.
	Avoid []netip.AddrPort
	// MaxUsable bounds Usable, below.
	MaxUsable int

	// Stranger says that the request is from another caller than the one before
	// it, so that there is no login to keep at one address.
	Stranger bool
	// Verbatim, unless nil, has the request and its reply passed on unchanged.
	Verbatim *exchange.Verbatim
	// Watcher, unless nil, is told of each attempt.
	Watcher Watcher

	// Trace, unless nil, is used in place of httptrace's context value. The hooks
	// of lookups and dials are not called.
	Trace *httptrace.ClientTrace

	// Cause is the text of an evenkeel.Cause, or empty if there is a reply, and
	// Retried counts the retries that Retries allowed and that were made. Both are
	// set before RoundTrip returns, on the caller's goroutine.
	Cause   string
	Retried int
	// Addr is where the last attempt went, or failed to connect to. It is zero if that is
	// not known, and its port is zero for HTTP/3. After an error or a 5xx, Usable has
	// addresses that the next request could go to.
	Addr   netip.AddrPort
	Usable []netip.AddrPort
}

// A Context adds a Request to another context. As a field of a struct that exists
// anyway, it costs no allocation.
type Context struct {
	context.Context
	Request

	// Watch, unless nil, is on the embedded context.
	Watch *message.SharedWatch
}

// SharedWatch is what message.Watch looks for.
func (c *Context) SharedWatch() *message.SharedWatch { return c.Watch }

// Value implements context.Context.
func (c *Context) Value(k any) any {
	if k == (Key{}) {
		return &c.Request
	}
	return c.Context.Value(k)
}
