package clients

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"evenkeel.example/evenkeel"
)

// warmPath is answered before any test's handler sees it.
const warmPath = "/until-http3"

// quicCloser lets hangUp end a QUIC connection.
type quicCloser struct{ *quic.Conn }

func (c quicCloser) Close() error {
	return c.CloseWithError(quic.ApplicationErrorCode(http3.ErrCodeInternalError), "")
}

// alsoOverQUIC serves handler on a UDP port, and returns the handler for TCP,
// which advertises that.
func alsoOverQUIC(t *testing.T, handler http.Handler) http.Handler {
	socket := must(net.ListenPacket("udp", "127.0.0.1:0"))
	both := http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path == warmPath {
			rw.Header().Set("Alt-Svc", fmt.Sprintf(`h3=":%d"`, socket.LocalAddr().(*net.UDPAddr).Port))
		} else {
			handler.ServeHTTP(rw, r)
		}
	})
	s := &http3.Server{
		Handler: both, TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}}, Logger: slog.New(slog.DiscardHandler),
		ConnContext: func(ctx context.Context, c *quic.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, quicCloser{c})
		},
	}
	go s.Serve(socket) //nolint:errcheck // It ends with Close.
	t.Cleanup(func() {
		s.Close()
		socket.Close()
	})
	return both
}

// onQUIC holds the first request to each origin until HTTP/3 is proven there, or
// until the origin shows that it cannot be reached.
type onQUIC struct {
	*evenkeel.Transport
	mu    sync.Mutex // It guards ready.
	ready map[string]bool
}

func (q *onQUIC) RoundTrip(req *http.Request) (*http.Response, error) {
	q.mu.Lock()
	for req.URL.Scheme == "https" && !q.ready[req.URL.Host] {
		resp, err := q.Transport.RoundTrip(must(http.NewRequest(http.MethodHead, "https://"+req.URL.Host+warmPath, nil)))
		if err == nil {
			resp.Body.Close()
		}
		q.ready[req.URL.Host] = err != nil || resp.ProtoMajor == 3
		time.Sleep(time.Millisecond)
	}
	q.mu.Unlock()
	return q.Transport.RoundTrip(req)
}
