package probe

import (
	"bytes"
	"crypto/tls"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	// A download or an event stream is abandoned at maxBody or after bodyTime.
	maxBody  = 1 << 20
	bodyTime = 2 * time.Second
	// maxHead bounds a reply's head, with any 1xx before it.
	maxHead = 1 << 20
)

// A session is a connection that carries one request at a time.
type session interface {
	name() string
	// get asks for the target, and reads the reply.
	get() (*reply, error)
	// awaitClose returns when the server ends the connection, or at the
	// deadline with a timeout.
	awaitClose(deadline time.Time) error
}

func (p *prober) newSession(conn net.Conn) session {
	if c, ok := conn.(*tls.Conn); ok && c.ConnectionState().NegotiatedProtocol == "h2" {
		return newHTTP2(conn, p.target, p.Timeout)
	}
	return newHTTP1(conn, p.target, p.Timeout)
}

type reply struct {
	status int
	header http.Header
	// bodyStart is the start of an HTTP/1.1 body, and size counts all that came.
	bodyStart []byte
	size      int64
	// abandoned means that the body was not read to its end, and connLost that
	// the connection had to be given up with it.
	abandoned, connLost bool
	// closeReason says how the server announced the connection's end, if it did.
	closeReason string

	start, sent, firstByte, end time.Time
}

// asksForTLS recognises what Go, nginx and Apache say to cleartext on a TLS port.
func (r *reply) asksForTLS() bool {
	return r.status == http.StatusBadRequest && r.closeReason != "" && bytes.Contains(r.bodyStart, []byte("HTTPS"))
}

func (r *reply) fill(t *Timing) {
	t.Status, t.BodyBytes = r.status, r.size
	t.Sending, t.Waiting, t.Receiving = millis(r.sent.Sub(r.start)), millis(r.firstByte.Sub(r.sent)), millis(r.end.Sub(r.firstByte))
	t.sum()
}

// keepAliveHint reads the timeout of "Keep-Alive: timeout=5, max=100".
func keepAliveHint(h http.Header) *Millis {
	for part := range strings.SplitSeq(strings.Join(h.Values("Keep-Alive"), ","), ",") {
		name, value, _ := strings.Cut(part, "=")
		if seconds, err := strconv.ParseUint(strings.Trim(value, " \t\""), 10, 31); err == nil && strings.EqualFold(strings.TrimSpace(name), "timeout") {
			return new(Millis(seconds) * 1000)
		}
	}
	return nil
}

func watchIdle(s session, limit time.Duration) *Idle {
	start := time.Now()
	if err := s.awaitClose(start.Add(limit)); isTimeout(err) {
		return &Idle{After: millis(limit)}
	}
	return &Idle{After: millis(time.Since(start)), Closed: true}
}
