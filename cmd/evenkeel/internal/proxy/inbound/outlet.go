package inbound

import (
	"errors"
	"io"
	"os"
	"sync"
)

// firstByte begins every reply, and so can be sent before the reply is known.
const firstByte = "H"

// An outlet is the writing side of an HTTP/1 connection. A caller that has closed
// and one that has only ended its sending side look alike until something is sent
// to them, which the first answers with a reset.
type outlet struct {
	conn   io.Writer
	socket *socket // It is conn, or lies beneath it.

	mu     sync.Mutex // It guards the fields below, and is held across a write.
	writes int        // It counts them all.
	begun  bool       // The next write may be in the middle of a reply.
	ahead  int        // So much of the next write has been sent by probe.
}

func (o *outlet) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	ahead := o.ahead
	o.writes, o.begun, o.ahead = o.writes+1, true, 0
	n, err := o.conn.Write(p[ahead:])
	return ahead + n, err
}

// endInterim says that all of a 1xx has been written, so that another head comes next.
func (o *outlet) endInterim() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.begun = false
}

// probe sends the first byte of a reply that has not begun. It returns a function
// that reports whether anything, that byte included, has been sent since.
func (o *outlet) probe() (sent func() bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	before := o.writes
	if !o.begun {
		o.writes++
		o.ahead, _ = io.WriteString(o.conn, firstByte) // A failure shows in isReset.
	}
	return func() bool {
		o.mu.Lock()
		defer o.mu.Unlock()
		return o.writes > before
	}
}

// isReset asks by an empty write, since a read goes on giving EOF after a reset.
func (o *outlet) isReset() bool {
	_, err := o.socket.Conn.Write(nil)
	return err != nil && !errors.Is(err, os.ErrDeadlineExceeded)
}
