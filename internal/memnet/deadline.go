package memnet

import (
	"net"
	"time"
)

// deadline is guarded by its Conn's lock.
type deadline struct {
	at    time.Time // The zero time means no deadline.
	timer *time.Timer
}

func (d *deadline) passed() bool { return !d.at.IsZero() && !time.Now().Before(d.at) }

func (d *deadline) set(at time.Time, c *Conn) {
	if d.timer != nil {
		d.timer.Stop()
	}
	*d = deadline{at: at}
	if !at.IsZero() && !d.passed() {
		d.timer = time.AfterFunc(time.Until(at), func() {
			c.lock()
			defer c.unlock()
		})
	}
}

// SetDeadline implements net.Conn.
func (c *Conn) SetDeadline(at time.Time) error { return c.limit(at, &c.readBy, &c.writeBy) }

// SetReadDeadline implements net.Conn.
func (c *Conn) SetReadDeadline(at time.Time) error { return c.limit(at, &c.readBy) }

// SetWriteDeadline implements net.Conn.
func (c *Conn) SetWriteDeadline(at time.Time) error { return c.limit(at, &c.writeBy) }

func (c *Conn) limit(at time.Time, deadlines ...*deadline) error {
	c.lock()
	defer c.unlock()
	if c.closed {
		return c.failure("set", net.ErrClosed)
	}
	for _, d := range deadlines {
		d.set(at, c)
	}
	return nil
}
