package proxy

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
)

// halfOpenTime is how long a tunnel's caller may be silent after the upstream
// has ended its own side. It frees the tunnels of callers that never close.
const halfOpenTime = time.Minute

// tunnelBuffer is what each direction of a tunnel keeps once it has filled a small buffer.
const tunnelBuffer = 64 << 10

// tunnel passes a 101 on, and then bytes both ways until both have ended.
func (x *exchange) tunnel(res *http.Response) {
	back, ok := res.Body.(io.ReadWriteCloser)
	chosen := res.Header["Upgrade"]
	if !ok || len(chosen) != 1 || !httpguts.HeaderValuesContainsToken(x.upgrade, chosen[0]) || x.up.body != nil && !x.up.body.finished() {
		x.reply.refuse(badReply, 0)
		return
	}
	x.reply.endInterim()
	h := res.Header
	dropHopByHop(h)
	x.editReply(h)
	h["Connection"], h["Upgrade"] = valueUpgrade, chosen
	x.reply.status = res.StatusCode
	x.join(back, h)
}

// join gives the caller the head that begins a tunnel, and then passes bytes.
func (x *exchange) join(back io.ReadWriteCloser, h http.Header) {
	front, err := x.stream.Switch(h, &x.up.verbatim.Reply)
	if err != nil {
		x.reply.failure = callerGone
		return
	}
	closeBoth := func() {
		front.Close()
		back.Close()
	}
	defer context.AfterFunc(x.stream.Scope().Context(), closeBoth)()
	caller := &halfOpenReader{conn: front}
	var up sync.WaitGroup
	up.Go(func() { x.up.received += pipe(back, caller, closeBoth) })
	x.reply.sent = pipe(front, back, closeBoth)
	caller.limitReads()
	up.Wait()
}

// pipe copies one direction of a tunnel and passes its end on as a half-close.
// Any failure closes both.
func pipe(to io.Writer, from io.Reader, closeBoth func()) (total int64) {
	buffer := make([]byte, smallBuffer)
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				closeBoth()
				return total
			}
			total += int64(n)
		}
		if err != nil {
			if half, ok := to.(interface{ CloseWrite() error }); err != io.EOF || !ok || half.CloseWrite() != nil {
				closeBoth()
			}
			return total
		}
		if n == smallBuffer && len(buffer) == smallBuffer {
			buffer = make([]byte, tunnelBuffer)
		}
	}
}

// halfOpenReader waits for ever until limitReads is called, and then halfOpenTime a read.
type halfOpenReader struct {
	conn    net.Conn
	limited atomic.Bool
}

func (r *halfOpenReader) limitReads() {
	r.limited.Store(true)
	_ = r.conn.SetReadDeadline(time.Now().Add(halfOpenTime)) // It fails only if it is closed.
}

func (r *halfOpenReader) Read(p []byte) (int, error) {
	if r.limited.Load() {
		r.limitReads()
	}
	return r.conn.Read(p)
}
