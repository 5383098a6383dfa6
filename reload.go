package evenkeel

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"weak"

	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/follow"
	"evenkeel.example/evenkeel/internal/pool"
)

func init() {
	follow.Attach = func(t http.RoundTripper, source follow.Source) {
		t.(*Transport).follower = &follower{transport: t.(*Transport), source: source}
	}
	follow.Reload = func(t, settings http.RoundTripper, change follow.Change) {
		t.(*Transport).reload(settings.(*Transport), change)
	}
}

// follower is the part of a Transport whose settings go on changing, as those
// beneath package shim do. Each change gives the Transport a new core.
type follower struct {
	transport *Transport
	source    follow.Source
	first     *core // The pool is abandoned when this is collected.
	// dialer is the latest one for the present core's config. The Transport's
	// lock guards the field.
	dialer *atomic.Pointer[dial.Dialer]
}

// adopt makes the dials of c's config wait for current settings, and end once
// another config has taken its place.
func (f *follower) adopt(c *core) {
	config, dialer := c.config, new(atomic.Pointer[dial.Dialer])
	dialer.Store(c.dialer)
	f.dialer = dialer
	config.Dial = func(ctx context.Context, order dial.Order) (dial.Result, exchange.Cause, error) {
		return dialer.Load().Dial(ctx, order)
	}
	owner := weak.Make(f) // The pool must not keep the Transport alive.
	config.Current = func(secure bool) bool {
		f := owner.Value()
		return f != nil && f.source.BeforeConn(secure) && f.transport.core.Load().config == config
	}
}

// begin returns the core for a request, which must end with source.End.
func (f *follower) begin() *core {
	f.source.Begin()
	if f.transport.core.Load().unusable != nil {
		f.source.BeforeConn(true) // No dial would come to notice the cure.
	}
	return f.transport.core.Load()
}

func (t *Transport) reload(settings *Transport, change follow.Change) {
	t.started()
	t.mu.Lock()
	defer t.mu.Unlock()
	if change.Roots {
		t.rotation.hasRoots = false
	}
	if change.Certificate {
		t.rotation.cert = nil
	}
	f, old := t.follower, t.core.Load()
	c := newCore(settings, old.pool)
	c.follower = f
	c.setTLS(&t.rotation)
	switch {
	case change.Pool:
		f.adopt(c)
		go c.pool.Retire(old.config) // It ends at once, but may run the user's code.
	case change.Dial:
		c.config = old.config
		f.dialer.Store(c.dialer)
	default:
		c.config, c.dialer = old.config, old.dialer
	}
	t.core.Store(c)
}

// reroute follows a wait for a conn that has failed with err. It reports whether
// the request is to wait again, because the settings changed meanwhile.
func (c *call) reroute(t *tries, err error) (again bool, _ error) {
	if c.follower == nil || !errors.Is(err, pool.ErrOutdated) || t.reroutes == maxAttempts {
		return false, err
	}
	t.reroutes++
	c.core = c.follower.transport.core.Load()
	c.want.Failed = nil
	err = c.route()
	return err == nil, err
}
