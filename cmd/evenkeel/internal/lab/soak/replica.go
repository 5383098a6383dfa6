package soak

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
)

// A replica is one address of an origin. It keeps its port while it is down,
// since another program could otherwise take that and get the load.
type replica struct {
	origin origin
	seed   uint64
	ledger *ledger
	cert   tls.Certificate
	port   net.Listener
	// datagrams has the same number as port, and is nil without HTTP/3.
	datagrams net.PacketConn
	listed    atomic.Bool // It is true while the directory names the replica.
	silent    atomic.Bool

	mu       sync.Mutex // It guards the fields below.
	instance *instance  // It is nil while the replica is down.
	conns    map[*conn]struct{}
}

// An instance is a server from its start to its end, and that server's listener.
type instance struct {
	server   *http.Server
	quic     *quicInstance // It is nil without HTTP/3.
	addr     net.Addr
	accepted chan net.Conn
	over     context.Context
	end      context.CancelFunc
}

func (l *instance) Addr() net.Addr { return l.addr }

func (l *instance) Close() error {
	l.end()
	return nil
}

func (l *instance) Accept() (net.Conn, error) {
	select {
	case c := <-l.accepted:
		return c, nil
	case <-l.over.Done():
		return nil, net.ErrClosed
	}
}

// listen takes the replica's port.
func (r *replica) listen() (err error) {
	for range 10 { // The port's number may be taken in UDP.
		r.port, err = net.Listen("tcp", "127.0.0.1:0")
		if err != nil || r.origin.speaks != alsoHTTP3 {
			return err
		}
		r.datagrams, err = net.ListenPacket("udp", r.port.Addr().String())
		if err == nil {
			return nil
		}
		r.port.Close()
	}
	return err
}

// accept runs for as long as the process.
func (r *replica) accept() {
	for {
		accepted, err := r.port.Accept()
		if err != nil {
			time.Sleep(10 * time.Millisecond) // Descriptors have run out.
			continue
		}
		c := &conn{Conn: accepted, replica: r}
		r.mu.Lock()
		l := r.instance
		r.conns[c] = struct{}{}
		r.mu.Unlock()
		if l == nil {
			c.reset()
			continue
		}
		select {
		case l.accepted <- c:
		case <-l.over.Done():
			c.reset()
		}
	}
}

type connKey struct{}

// streamLimit is too few for all of an origin's callers.
const streamLimit = callersEach * 2 / 3

// start begins a new instance, which knows no TLS session of an earlier one.
func (r *replica) start() {
	l := &instance{addr: r.port.Addr(), accepted: make(chan net.Conn), server: &http.Server{
		Handler: r, ErrorLog: log.New(io.Discard, "", 0), Protocols: new(http.Protocols),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{r.cert}},
		// A small window sends uploads to conns of their own.
		HTTP2:       &http.HTTP2Config{MaxConcurrentStreams: streamLimit, MaxReceiveBufferPerStream: 64 << 10},
		ConnContext: func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) },
	}}
	l.over, l.end = context.WithCancel(context.Background())
	l.server.Protocols.SetHTTP1(true)
	l.server.Protocols.SetHTTP2(r.origin.speaks >= secureHTTP2)
	l.server.Protocols.SetUnencryptedHTTP2(r.origin.speaks == cleartextHTTP2)
	if !r.origin.faultFree {
		l.server.IdleTimeout = 300 * time.Millisecond // A timeout this short races with reuse.
	}
	if r.datagrams != nil {
		l.quic = r.startQUIC()
	}
	r.mu.Lock()
	r.instance = l
	r.mu.Unlock()
	if r.origin.secure() {
		go l.server.ServeTLS(l, "", "") //nolint:errcheck // It ends when the instance stops.
	} else {
		go l.server.Serve(l) //nolint:errcheck // It ends when the instance stops.
	}
}

// stop gives requests under way the grace to finish, and resets what is left.
func (r *replica) stop(grace time.Duration) {
	r.mu.Lock()
	l := r.instance
	r.instance = nil
	r.mu.Unlock()
	var stopping sync.WaitGroup
	defer stopping.Wait()
	if l.quic != nil {
		stopping.Go(func() { l.quic.stop(grace) })
	}
	l.end()
	if grace > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), grace)
		defer cancel()
		_ = l.server.Shutdown(ctx) // Running out of time is part of the fault.
	}
	r.resetConns()
}

func (r *replica) resetConns() {
	r.mu.Lock()
	conns := slices.Collect(maps.Keys(r.conns))
	r.mu.Unlock()
	for _, c := range conns {
		c.reset()
	}
}

// A conn that is used while its replica is silent carries nothing ever after,
// and does not even tell of its end.
type conn struct {
	net.Conn
	replica *replica
	lost    atomic.Bool
}

func (c *conn) isLost() bool {
	if c.replica.silent.Load() {
		c.lost.Store(true)
	}
	return c.lost.Load()
}

func (c *conn) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); err != nil || !c.isLost() {
			return n, err
		}
	}
}

func (c *conn) Write(p []byte) (int, error) {
	if c.isLost() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *conn) Close() error {
	if !c.isLost() {
		return c.close()
	}
	go func() { // It ends when the caller gives up on the conn, or it is reset.
		_ = c.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, c.Conn)
		_ = c.close()
	}()
	return nil
}

func (c *conn) close() error {
	c.replica.mu.Lock()
	delete(c.replica.conns, c)
	c.replica.mu.Unlock()
	return c.Conn.Close()
}

func (c *conn) reset() {
	_ = c.Conn.(*net.TCPConn).SetLinger(0) // It may be closed already.
	_ = c.close()
}

func dropConnOf(req *http.Request) {
	accepted := req.Context().Value(connKey{})
	if secure, ok := accepted.(*tls.Conn); ok {
		accepted = secure.NetConn()
	}
	switch c := accepted.(type) {
	case *conn:
		c.reset()
	case *quic.Conn:
		_ = c.CloseWithError(quic.ApplicationErrorCode(http3.ErrCodeInternalError), "") // It may be closed already.
	}
}
