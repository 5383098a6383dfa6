package inbound

import "sync"

// closing tells others that a connection has closed.
type closing struct {
	mu     sync.Mutex // It guards the fields below.
	hooks  []func()
	closed bool
}

// OnClose has f called once the connection has closed, at once if it has.
func (c *closing) OnClose(f func()) {
	c.mu.Lock()
	closed := c.closed
	if !closed {
		c.hooks = append(c.hooks, f)
	}
	c.mu.Unlock()
	if closed {
		f()
	}
}

func (c *closing) announceClose() {
	c.mu.Lock()
	hooks := c.hooks
	c.hooks, c.closed = nil, true
	c.mu.Unlock()
	for _, f := range hooks {
		f()
	}
}
