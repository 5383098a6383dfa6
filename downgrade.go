package evenkeel

import "evenkeel.example/evenkeel/internal/exchange"

// downgrade moves a request that the server takes only on HTTP/1.1 (RFC 9113,
// section 7) to the origin that speaks nothing else.
func (c *call) downgrade() {
	key := c.origin.Key()
	key.Protocols, key.QUIC = exchange.HTTP1, false
	c.origin = c.pool.Origin(key, c.origin.Route().Proxy)
	c.want.Failed, c.want.Avoid = nil, nil
}
