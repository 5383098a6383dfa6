package evenkeel

import (
	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h2"
)

// downgrade moves a request that the server takes only on HTTP/1.1 (RFC 9113,
// section 7) to the origin that speaks nothing else. It reports false if the
// user's settings forbid that, in which case no other attempt could succeed.
func (c *call) downgrade(failure error) (mayRetry bool) {
	if !h2.WantsHTTP1(failure) {
		return true
	}
	key := c.origin.Key()
	if key.Protocols&exchange.HTTP1 == 0 {
		return false
	}
	key.Protocols, key.QUIC = exchange.HTTP1, false
	c.origin = c.pool.Origin(key, c.origin.Route().Proxy)
	c.want.Failed, c.want.Avoid = nil, nil
	return true
}
