package probe

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"time"
)

type http1Session struct {
	conn    net.Conn
	target  *target
	timeout time.Duration
	// in reads through budget, which stops an endless head or trailer.
	in     *bufio.Reader
	budget *io.LimitedReader
}

func newHTTP1(conn net.Conn, t *target, timeout time.Duration) *http1Session {
	budget := &io.LimitedReader{R: conn}
	return &http1Session{conn, t, timeout, bufio.NewReader(budget), budget}
}

func (s *http1Session) name() string { return http1Name }

func (s *http1Session) get() (*reply, error) {
	req := &http.Request{Method: http.MethodGet, URL: &s.target.url, Host: s.target.authority(), Header: s.target.header}
	r := &reply{start: time.Now()}
	s.budget.N = maxHead
	if err := s.conn.SetDeadline(r.start.Add(s.timeout)); err != nil {
		return nil, err
	}
	if err := req.Write(s.conn); err != nil {
		return nil, err
	}
	r.sent = time.Now()
	if err := s.sniff(); err != nil {
		return nil, err
	}
	r.firstByte = time.Now()
	resp, err := s.finalHead(req)
	if err != nil {
		return nil, err
	}
	r.status, r.header = resp.StatusCode, resp.Header
	switch {
	case resp.Close && resp.ProtoMinor == 0:
		r.closeReason = "the reply was HTTP/1.0 without keep-alive"
	case resp.Close:
		r.closeReason = "the reply said Connection: close, or had no length"
	}
	err = s.readBody(r, resp.Body)
	r.end = time.Now()
	return r, err
}

// sniff waits for the reply, and refuses another protocol's at its first bytes:
// a line's end may never come.
func (s *http1Session) sniff() error {
	if _, err := s.in.Peek(1); err != nil {
		return err
	}
	const version, tlsAlert = "HTTP/", "\x15\x03"
	start, _ := s.in.Peek(min(s.in.Buffered(), len(version)))
	switch {
	case bytes.HasPrefix(start, []byte(tlsAlert)):
		return errWantsTLS
	case !bytes.HasPrefix([]byte(version), start):
		return errNotHTTP
	}
	return nil
}

func (s *http1Session) finalHead(req *http.Request) (*http.Response, error) {
	for {
		resp, err := http.ReadResponse(s.in, req)
		switch {
		case err != nil && s.budget.N == 0:
			return nil, errHugeHead
		case err != nil:
			return nil, hideServerBytes(err)
		case resp.StatusCode >= http.StatusOK:
			return resp, nil
		}
	}
}

func (s *http1Session) readBody(r *reply, body io.Reader) error {
	s.budget.N = 8 * maxBody // This leaves room for the framing of one-byte chunks.
	if err := s.conn.SetDeadline(time.Now().Add(bodyTime)); err != nil {
		return err
	}
	data, err := io.ReadAll(io.LimitReader(body, maxBody+1))
	r.bodyStart, r.size = data[:min(len(data), 1024)], int64(len(data))
	if r.size > maxBody || isTimeout(err) {
		// A stream often has no length, which says nothing of other replies.
		r.abandoned, r.connLost, r.closeReason = true, true, ""
		s.conn.Close()
		return nil
	}
	return hideServerBytes(err)
}

// hideServerBytes replaces the parser's errors, which quote the server's bytes.
func hideServerBytes(err error) error {
	var network net.Error
	if err == nil || isHangUp(err) || errors.As(err, &network) {
		return err
	}
	return errMalformed
}

// awaitClose counts any byte, such as the start of a 408, as a close.
func (s *http1Session) awaitClose(deadline time.Time) error {
	s.budget.N = maxHead
	if err := s.conn.SetDeadline(deadline); err != nil {
		return err
	}
	_, err := s.in.Peek(1)
	return err
}
