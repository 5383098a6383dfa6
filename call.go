package evenkeel

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"slices"
	"strings"
	"time"

	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
	"evenkeel.example/evenkeel/internal/pool"
	"evenkeel.example/evenkeel/internal/tune"
)

// call is one RoundTrip. It lives on the caller's stack.
type call struct {
	*core
	carried
	req      *http.Request
	ctx      context.Context
	body     *message.Body // It is nil if the request has none.
	trace    *httptrace.ClientTrace
	recorder *recorder // It is nil without a Record.
	guard    *guard    // It is nil unless something other than ctx can end the request.
	hedging  *hedging  // It is nil unless a second copy may be sent.

	origin *pool.Origin
	want   pool.Want
	conn   *pool.Conn     // It carried the latest attempt, or the copy that won.
	addr   netip.AddrPort // The latest attempt went there, or waited for it. It may be zero.
	cause  exchange.Cause // It belongs to the latest failure.

	attemptDue time.Time // It is zero without an AttemptTimeout.
	sent       int       // A server may have acted on so many attempts.
	replays    int       // So many of those were replayed as net/http would.
	overBudget bool      // The origin's budget has denied a replay.
}

// do leaves the request body for its caller to close if it fails.
func (c *call) do() (*http.Response, error) {
	if err := c.route(); err != nil {
		return nil, err
	}
	if count, limit := c.pendingLimit(); count != nil {
		if !addWithin(count, limit) {
			c.cause = exchange.CauseTooManyPending
			c.origin.CountFailure(c.cause)
			return nil, ErrTooManyPending
		}
		defer count.Add(-1)
	}
	req := c.req
	c.want = pool.Want{Last: c.noKeepAlive || message.WantsClose(req), Timed: c.recorder != nil, Affinity: tune.AffinityOf(c.Affinity)}
	if c.proxied != nil {
		c.trace, c.want.Stranger = c.proxied.Trace, c.proxied.Stranger
		c.want.Tried = slices.Clip(c.proxied.Avoid) // A retry appends to it.
	}
	if c.trace == nil {
		c.trace = httptrace.ContextClientTrace(c.ctx)
	}
	c.guard = newGuard(c.ctx, req, cmp.Or(c.BodyIdleTimeout, c.bodyIdleTimeout))
	if c.guard != nil {
		c.ctx = &c.guard.ctx
	}
	var learn tune.Kind
	if key := c.origin.Key(); key.Protocols != exchange.HTTP1 || key.QUIC {
		c.want.GRPC = message.IsGRPC(req.Header)
		learn = c.classifyBody()
	}

	resp, release, err := c.sendRetried()
	if err != nil {
		c.guard.stop()
		return nil, err
	}
	if learn.Method != "" && resp.StatusCode < http.StatusMultipleChoices {
		sent, whole := c.body.Sent()
		c.origin.BodyEnded(learn, sent, whole)
	}
	c.body.Settle()
	if c.recorder != nil || c.guard != nil || release != nil {
		watchBody(resp, &watchedBody{
			ctx: c.ctx, engine: c.conn.Engine(), request: c.body, recorder: c.recorder, guard: c.guard, release: release,
			req: req, client: &c.clientTimer,
		})
	}
	if !c.noGzip && message.WantsGzip(req, resp.ProtoMajor < 2) {
		message.Gunzip(resp, c.recorder)
	}
	return resp, nil
}

// route validates the request and finds its origin.
func (c *call) route() error {
	req := c.req
	c.cause = exchange.CauseRequest
	if c.unusable != nil {
		return c.unusable
	}
	if err := message.Validate(req); err != nil {
		return err
	}
	if err := dial.CheckHost(req.URL); err != nil {
		return err
	}
	if c.ctx.Err() != nil {
		return c.contextError()
	}
	proxy, err := c.proxy(req)
	if err != nil {
		return err
	}
	key := pool.Key{Config: c.config, TLS: req.URL.Scheme == "https", Protocols: c.insecure}
	if key.TLS {
		key.Protocols = c.secure
	}
	key.QUIC = c.quic && key.TLS && proxy == nil && req.Method != http.MethodConnect
	if (key.Protocols != exchange.HTTP1 || key.QUIC) && needsHTTP1(req, key.Protocols) {
		key.Protocols, key.QUIC = exchange.HTTP1, false
	}
	if proxy != nil {
		if err := dial.CheckProxy(proxy); err != nil {
			c.cause = exchange.CauseConnect
			return err
		}
		key.Proxy = proxy.String()
	}
	if proxy == nil || key.TLS || key.Protocols != exchange.HTTP1 || dial.IsSOCKS(proxy) {
		key.Host, key.Port = dial.HostPort(req.URL)
	}
	key.InLookup = c.lookup == lookup{c.pool, key.Host}
	c.origin = c.pool.Origin(key, proxy)
	return nil
}

// needsHTTP1 reports whether the request has a field that HTTP/2 cannot carry.
// A WebSocket goes on HTTP/1.1 even where that is not allowed, as in net/http.
func needsHTTP1(req *http.Request, allowed exchange.Protocol) bool {
	h := req.Header
	if len(h) == 0 {
		return false
	}
	upgrade := message.First(h, "Upgrade")
	if allowed&exchange.HTTP1 == 0 {
		return strings.EqualFold(upgrade, "websocket") && message.Upgrades(h)
	}
	connection := h["Connection"]
	return upgrade != "" || len(connection) > 1 ||
		len(connection) == 1 && connection[0] != "" && !strings.EqualFold(connection[0], "close") && !strings.EqualFold(connection[0], "keep-alive")
}
