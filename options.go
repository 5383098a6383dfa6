package evenkeel

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"evenkeel.example/evenkeel/internal/proxyctx"
)

// Options overrule the transport's choices for single requests. The zero value
// overrules nothing.
type Options struct {
	// Affinity sends requests with equal keys to one address, while that is
	// healthy. Keys spread evenly, every process places them alike, and an address
	// that comes or goes moves only its own share. The empty key is none.
	Affinity string

	// Retries takes the place of [Transport.Retries]. Negative means none.
	Retries int

	// AttemptTimeout, if positive, limits each attempt from its wait for a
	// connection to the head of its reply, the sending of its body included. One
	// that runs out may be retried. The context bounds them all.
	AttemptTimeout time.Duration

	// BodyIdleTimeout takes the place of [Transport.BodyIdleTimeout]. Negative
	// means none.
	BodyIdleTimeout time.Duration

	// DisableSalvage closes an HTTP/1.1 connection as soon as the request is
	// cancelled or its body is closed early, so that the server learns of it
	// at once.
	DisableSalvage bool

	// DisableHedge exempts the request from [Transport.Hedge].
	DisableHedge bool

	// Upload says how the request's body is to travel.
	Upload Upload
}

// Upload is a choice of path for a request body.
type Upload uint8

// The values of [Options.Upload].
const (
	// UploadAuto decides from the body's size and the server's window.
	UploadAuto Upload = iota
	// UploadShared sends the body like any other request, on a connection
	// that it may share.
	UploadShared
	// UploadBulk gives the body a connection of its own: HTTP/1.1 where that
	// is allowed and the server selects it.
	UploadBulk
)

// WithOptions returns a context whose requests follow o, in place of any
// options that ctx already has.
func WithOptions(ctx context.Context, o Options) context.Context {
	c := carriedBy(ctx)
	c.Options = o
	return context.WithValue(ctx, carriedKey{}, &c)
}

// carried is all that we keep in a context, under one key so that a request
// walks its context once.
type carried struct {
	Options
	record  *Record
	proxied *proxyctx.Request // It is nil except in the proxy.
	lookup  lookup            // It is zero unless the context is one that a Resolver was given.
}

type carriedKey = proxyctx.Key

func carriedBy(ctx context.Context) carried {
	switch c := ctx.Value(carriedKey{}).(type) {
	case *carried:
		return *c
	case *proxyctx.Request:
		return carried{proxied: c}
	}
	return carried{}
}

// adoptProxied takes over the proxy's settings, and clears the results of its last request.
func (c *carried) adoptProxied() {
	if p := c.proxied; p != nil {
		c.Affinity, c.Retries = cmp.Or(c.Affinity, p.Affinity), cmp.Or(c.Retries, p.Retries)
		c.AttemptTimeout = cmp.Or(c.AttemptTimeout, p.AttemptTimeout)
		p.Cause, p.Retried = "", 0
	}
}

// tellProxy gives the proxy the result of its request.
func (c *call) tellProxy(resp *http.Response, err error) {
	p := c.proxied
	p.Addr, p.Usable = c.addr, nil
	if err != nil {
		p.Cause = c.cause.String()
	}
	if p.MaxUsable > 0 && c.addr.IsValid() && (err != nil || resp.StatusCode >= http.StatusInternalServerError) {
		p.Usable = c.origin.Usable(p.MaxUsable)
	}
}
