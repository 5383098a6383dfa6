package evenkeel

import "context"

// Options overrule the transport's choices for single requests. The zero value
// overrules nothing.
type Options struct {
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
	record *Record
	lookup lookup // It is zero unless the context is one that a Resolver was given.
}

type carriedKey struct{}

func carriedBy(ctx context.Context) carried {
	if c, ok := ctx.Value(carriedKey{}).(*carried); ok {
		return *c
	}
	return carried{}
}
