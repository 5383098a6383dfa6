// Package proxyctx is what the proxy and the transport tell each other beside the
// public API. The transport looks for a Context only when it needs one.
package proxyctx

import (
	"context"

	"evenkeel.example/evenkeel/internal/exchange"
)

// A Context receives the cause when a RoundTrip made with it fails. As a field
// of a struct that exists anyway, it costs no allocation. It serves one
// RoundTrip at a time.
type Context struct {
	context.Context

	// Cause holds the text of an evenkeel.Cause. It is set before RoundTrip
	// returns, on the caller's goroutine.
	Cause string
	// Stranger says that the request is from another caller than the one before
	// it, so that there is no login to keep at one address.
	Stranger bool
	// Verbatim, unless nil, has the request and its reply passed on unchanged.
	Verbatim *exchange.Verbatim
}

type key struct{}

// Value implements context.Context.
func (c *Context) Value(k any) any {
	if k == (key{}) {
		return c
	}
	return c.Context.Value(k)
}

// Report gives cause to the nearest Context from which ctx derives, if any.
func Report(ctx context.Context, cause string) {
	if c, ok := ctx.Value(key{}).(*Context); ok {
		c.Cause = cause
	}
}

// VerbatimOf is Verbatim of the nearest Context from which ctx derives, if any.
func VerbatimOf(ctx context.Context) *exchange.Verbatim {
	if c, ok := ctx.Value(key{}).(*Context); ok {
		return c.Verbatim
	}
	return nil
}

// FromStranger is Stranger of the nearest Context from which ctx derives, if any.
func FromStranger(ctx context.Context) bool {
	c, ok := ctx.Value(key{}).(*Context)
	return ok && c.Stranger
}
