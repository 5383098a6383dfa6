package h3

import "github.com/quic-go/quic-go"

// reserveSize is the largest burst that a conn takes at one instant. It is below
// the limit of 100 that RFC 9114, section 6.1, recommends as the least.
const reserveSize = 64

// The reserve holds streams that are open but unused, of which the server knows
// nothing. quic-go does not tell how many more it allows, and this way a slot that
// the pool grants always has its stream.
type reserve struct {
	streams []*quic.Stream // They are in the order of their ids.
	waiting bool           // A goroutine waits for the server to allow another.
	blocked int            // It counts the requests whose heads wait for the server's window.
}

// refill tops the reserve up, and publishes the conn's capacity. It needs conn.mu.
func (c *conn) refill() {
	r := &c.reserve
	for len(r.streams) < reserveSize && c.refusal == nil && !r.waiting {
		next, err := c.session.OpenStream()
		if err != nil {
			break
		}
		r.streams = append(r.streams, next)
	}
	if len(r.streams) == 0 && c.refusal == nil && !r.waiting {
		r.waiting = true
		go c.awaitCredit()
	}
	free := len(r.streams)
	if r.blocked > 0 {
		free = 0
	}
	c.capacity.Store(int32(len(c.streams) + free))
}

// awaitCredit ends when the server allows a stream, or with the conn.
func (c *conn) awaitCredit() {
	next, err := c.session.OpenStreamSync(c.session.Context())
	if err != nil {
		return
	}
	c.mu.Lock()
	c.reserve.waiting = false
	c.reserve.streams = append(c.reserve.streams, next)
	c.refill()
	c.mu.Unlock()
	c.keeper.Changed()
}

// open gives an exchange its stream.
func (c *conn) open(s *stream) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := &c.reserve
	switch {
	case c.refusal != nil:
		return c.refusal
	case len(r.streams) == 0:
		return errUnusable
	}
	s.quic, r.streams[0] = r.streams[0], nil
	r.streams = r.streams[1:]
	s.in.init(s.quic, s.inputEnded)
	s.sending, s.receiving = true, true
	c.streams[s] = struct{}{}
	c.refill()
	c.expectAnswer()
	return nil
}

// addBlocked keeps new requests off a conn whose window is shut.
func (c *conn) addBlocked(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reserve.blocked += n
	c.refill()
}
