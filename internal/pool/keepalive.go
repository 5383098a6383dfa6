package pool

import (
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/tune"
)

// keepAlive is how long a path's conns may sit idle.
type keepAlive struct {
	timeout time.Duration                // This is the user's limit, or zero.
	hint    tune.Expiring[time.Duration] // This follows from the server's Keep-Alive timeout.
	hangUp  tune.HangUp
}

// hintLife ends a hint that no reply has repeated, once it has done its work.
const hintLife = time.Minute

// hinted takes the Keep-Alive timeout of a reply.
func (k *keepAlive) hinted(fx *effects, timeout, rtt time.Duration) {
	limit, life := tune.HintLimit(timeout, rtt), timeout+hintLife
	k.hint.Set(fx.now, life, limit)
	*fx.notes.on(aboutKeepAlive) = note{"reuse within", "the server's Keep-Alive timeout is a little longer", limit, fx.now.Add(life)}
}

// limit is the idle time at which a conn is closed, or zero.
func (k *keepAlive) limit(c *Conn, now time.Time) time.Duration {
	if hint := k.hint.Get(now); hint > 0 && c.protocol == exchange.HTTP1 && (k.timeout == 0 || hint < k.timeout) {
		return hint
	}
	return k.timeout
}

// passOver reports whether the server is likely to be hanging up on an idle conn.
// Such a conn is left open: either the server closes it, or it shows that the
// learned limit is wrong.
func (k *keepAlive) passOver(fx *effects, c *Conn, rtt time.Duration) bool {
	limit := k.hangUp.Limit(fx.now, rtt)
	if limit == 0 || c.protocol != exchange.HTTP1 || k.hint.Get(fx.now) > 0 {
		return false
	}
	*fx.notes.on(aboutKeepAlive) = note{"reuse within", "the server has hung up on connections that were idle for a little longer", limit, fx.now.Add(hintLife)}
	return fx.now.Sub(c.since) >= limit
}
