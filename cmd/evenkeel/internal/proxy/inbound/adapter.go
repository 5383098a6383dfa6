package inbound

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"evenkeel.example/evenkeel/internal/h1wire"
)

// An adapter is a stream of HTTP/2 or HTTP/3, whose servers give an http.ResponseWriter.
type adapter struct {
	w        http.ResponseWriter
	r        *http.Request
	head     Request
	conn     *Conn
	scope    *Scope
	watchdog *writeWatchdog // It is nil if no write needs one.
	status   int
	ended    bool

	bodyEnded atomic.Bool
}

type connKey struct{}

// withConn is the context of a connection that the HTTP/2 server has taken.
func withConn(ctx context.Context, c net.Conn) context.Context {
	if secured, ok := c.(*tls.Conn); ok {
		return context.WithValue(ctx, connKey{}, secured.NetConn().(*socket).conn)
	}
	return context.WithValue(ctx, connKey{}, c.(*takenOver).conn)
}

func serveHTTP2(w http.ResponseWriter, r *http.Request) {
	adapt(w, r, r.Context().Value(connKey{}).(*Conn))
}

// adapt gives a request to the handler of its connection's listener.
func adapt(w http.ResponseWriter, r *http.Request, conn *Conn) {
	a := &adapter{w: w, r: r, conn: conn, scope: newScope(r.Context()), head: Request{
		Method: r.Method, Host: r.Host, Proto: r.Proto, Target: r.RequestURI, Major: r.ProtoMajor,
		Header: r.Header, Length: r.ContentLength, Began: time.Now(),
		// HTTP/2's server takes Expect out of the header, and answers it by itself.
		Expects: r.ContentLength != 0 && r.Header["Expect"] != nil,
	}}
	if !httpguts.ValidHeaderFieldName(r.Method) || !httpguts.ValidHostHeader(r.Host) || strings.Contains(r.RequestURI, " ") {
		a.head.Fault = BadTarget
	}
	defer a.scope.close()
	defer func() { a.watchdog.end() }()
	conn.listener.handler.Serve(a)
	if !a.ended {
		panic(http.ErrAbortHandler) // It is the only way to have the server reset the stream.
	}
	a.announceRefusal()
}

const (
	// refusalLead is how far the refusal of an upload goes ahead of the stream's reset.
	refusalLead = 50 * time.Millisecond
	// firstWindow is as much of a body as a caller sends in one go (RFC 9113, section 6.9.2).
	firstWindow = 64 << 10
)

// announceRefusal lets a caller that is still uploading read why it should stop. The
// HTTP/2 server resets such a stream when its handler returns, and some callers, such
// as curl 7.88, drop a reply that arrives together with that reset.
func (a *adapter) announceRefusal() {
	long := a.head.Length < 0 || a.head.Length >= firstWindow
	if a.head.Major != 2 || a.status < http.StatusMultipleChoices || !long || a.bodyEnded.Load() || a.Flush() != nil {
		return
	}
	select {
	case <-time.After(refusalLead):
	case <-a.r.Context().Done():
	}
}

func (a *adapter) Request() *Request    { return &a.head }
func (a *adapter) Conn() *Conn          { return a.conn }
func (a *adapter) Scope() *Scope        { return a.scope }
func (a *adapter) Trailer() http.Header { return a.r.Trailer }

func (a *adapter) Read(p []byte) (int, error) {
	n, err := a.r.Body.Read(p)
	if err == io.EOF {
		a.bodyEnded.Store(true)
	}
	return n, err
}

// Gather cannot see into the servers' buffers.
func (a *adapter) Gather(time.Duration) bool { return false }

func (a *adapter) InterruptRead() {
	if a.head.Major == 2 {
		a.r.Body.Close()
		return
	}
	// In HTTP/3, closing the body would tell the caller that its request is cancelled.
	_ = http.NewResponseController(a.w).SetReadDeadline(longAgo) // It fails only if it is closed.
}

func (a *adapter) Interim(status int, header http.Header) {
	h := a.w.Header()
	maps.Copy(h, header)
	delete(h, "Content-Length") // No 1xx reply may have one.
	a.w.WriteHeader(status)
	clear(h)
}

// bufferedReply is how much of a body the servers take without waiting for the caller.
const bufferedReply = 4 << 10

func (a *adapter) Reply(r Reply) {
	h := a.w.Header()
	maps.Copy(h, r.Header)
	// A key without a value keeps the server from making one up.
	for _, key := range [...]string{"Content-Type", "Content-Length"} {
		if h[key] == nil {
			h[key] = nil
		}
	}
	declared := r.Trailers
	if a.head.Major == 3 { // quic-go drops a header whose name is declared.
		declared = slices.DeleteFunc(declared, func(name string) bool { return h[name] != nil })
	}
	if len(declared) > 0 {
		h["Trailer"] = []string{strings.Join(declared, ", ")}
	}
	if a.conn.retiring() {
		h["Connection"] = valueClose // On HTTP/2 this becomes a GOAWAY.
	}
	if offer := a.conn.listener.AltSvc(); offer != nil {
		h["Alt-Svc"] = offer
	}
	if (r.Length < 0 || r.Length > bufferedReply) && !r.Patient {
		a.watchdog = &writeWatchdog{w: a.w}
	}
	a.status = r.Status
	a.w.WriteHeader(r.Status)
	for _, name := range declared {
		delete(h, name) // Otherwise a header of that name would be repeated as a trailer.
	}
}

func (a *adapter) Write(p []byte) error {
	a.watchdog.arm()
	_, err := a.w.Write(p)
	if err == http.ErrBodyNotAllowed {
		err = nil
	}
	return a.watchdog.disarm(err)
}

func (a *adapter) Flush() error {
	if a.ended && a.watchdog == nil { // Even a short reply may have to wait for the caller's window.
		a.watchdog = &writeWatchdog{w: a.w}
	}
	a.watchdog.arm()
	return a.watchdog.disarm(http.NewResponseController(a.w).Flush())
}

func (a *adapter) End(trailer http.Header) error {
	// What is left for the server to flush, it would wait for without limit.
	if a.watchdog != nil && a.head.Method != http.MethodHead {
		if err := a.Flush(); err != nil {
			return err
		}
	}
	for name, values := range trailer {
		a.w.Header()[http.TrailerPrefix+name] = values
	}
	a.ended = true
	return nil
}

func (a *adapter) Switch(http.Header, *h1wire.Spelling) (net.Conn, error) {
	return nil, errors.ErrUnsupported
}
