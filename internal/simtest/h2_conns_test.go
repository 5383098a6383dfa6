package simtest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/h2/h2test"
)

func TestH2BurstOutlastsALimitOnRequestsPerConn(t *testing.T) {
	h2Scripted(t, h2Rationed(2, time.Second, new(atomic.Int64)), func(s *h2Site) {
		Together(40, func() { s.want("1", time.Minute, "POST", "/", strings.NewReader("x")) })
	})
}

func TestH2ConnIsReplacedAheadOfALearnedLimit(t *testing.T) {
	const setUp = 50 * ms
	var goAways atomic.Int64
	h2Scripted(t, h2Rationed(100, 0, &goAways), func(s *h2Site) {
		dial := s.transport.DialContext
		s.transport.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			sleep(ctx, setUp)
			return dial(ctx, network, addr)
		}
		var callers sync.WaitGroup
		var waited atomic.Int64
		for range 2000 {
			callers.Go(func() {
				began := time.Now()
				s.want("0", time.Second, "GET", "/", nil)
				if time.Since(began) > 0 {
					waited.Add(1)
				}
			})
			time.Sleep(5 * ms)
		}
		callers.Wait()
		Within(s, "requests of 2,000 that waited for a dial", waited.Load(), 1, 40)
		Within(s, "conns that met the limit", goAways.Load(), 2, 2)
		Within(s, "conns", s.conns.Load(), 21, 28)
	})
}

// countedConn counts its writes, each of which would be a system call.
type countedConn struct {
	net.Conn
	writes *atomic.Int64
}

func (c countedConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestH2RequestsOfABusyConnShareWrites(t *testing.T) {
	InWorld(t, func(w *World) {
		var writes, callers atomic.Int64
		w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := w.Dial(ctx, network, addr)
			return countedConn{conn, &writes}, err
		}
		w.Serve("10.0.0.1", true, After(ms))
		w.Get(SecureURL)
		Together(40, func() {
			pause := time.Duration(callers.Add(1)) * time.Microsecond // It keeps the callers out of step.
			for range 100 {
				time.Sleep(pause)
				w.Get(SecureURL)
			}
		})
		Within(w, "writes for 4,000 requests", writes.Load(), 1, 1500)
	})
}

func TestH2Cleartext(t *testing.T) {
	InWorld(t, func(w *World) {
		w.Protocols = new(http.Protocols)
		w.Protocols.SetUnencryptedHTTP2(true)
		h := w.NewHost("10.0.0.1")
		server := &http.Server{Protocols: w.Protocols, Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			n, _ := io.Copy(io.Discard, r.Body)
			_, _ = fmt.Fprint(rw, r.Proto, " ", n)
		})}
		defer server.Close()
		go server.Serve(h) //nolint:errcheck // it ends with the test
		for _, size := range []int{10, 2 << 20} {
			resp, got, err := Fetch(w, NewRequest(w.Context(), "PUT", PlainURL, bytes.NewReader(make([]byte, size))))
			if err != nil || got != fmt.Sprint("HTTP/2.0 ", size) || resp.TLS != nil {
				w.Errorf("%d bytes: got %q and %v", size, got, err)
			}
		}
		Within(w, "conns, with one for the upload", h.Conns.Load(), 2, 2)
	})
}

// Only the transport's own dialer is called with no request at hand, so this
// needs real sockets.
func TestH2DrainingConnIsReplacedBeforeItIsNeeded(t *testing.T) {
	accepted, done := make(chan struct{}, 8), make(chan struct{})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
		rw.Header().Set("Connection", "close") // Go's server sends GOAWAY for this
		rw.(http.Flusher).Flush()
		<-done
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			accepted <- struct{}{}
		}
	}
	server.StartTLS()
	defer server.Close()
	transport := &evenkeel.Transport{Proxy: http.ProxyURL(nil), TLSClientConfig: server.Client().Transport.(*http.Transport).TLSClientConfig}
	defer transport.Close()
	defer close(done)

	resp, err := transport.RoundTrip(NewRequest(t.Context(), "GET", server.URL, nil))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	<-accepted
	select {
	case <-accepted:
	case <-time.After(30 * time.Second):
		t.Errorf("no second conn: %+v", transport.Stats())
	}
}

func TestH2NewConnAssumesTheKnownStreamLimit(t *testing.T) {
	const limit = 2
	script := func(p *h2test.Peer, _ int) {
		time.Sleep(10 * time.Millisecond)
		p.Serve(func(f h2test.Frame) bool {
			if f.StreamID > 2*limit+1 { // beyond the first request and a full conn
				t.Errorf("stream %d is over the limit", f.StreamID)
			}
			if h2Asks(f, "/") {
				p.Reply(f.StreamID, "ok")
			}
			return true
		}, http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: limit})
	}
	h2Scripted(t, script, func(s *h2Site) {
		s.want("ok", time.Second, "GET", "/", nil)
		Together(5*limit, func() { _, _ = s.fetch(200*time.Millisecond, "GET", "/hang", nil) })
		Within(s, "conns", s.conns.Load(), 5, 6)
	})
}

func TestH2UploadOutlastsAServerThatNeverSettles(t *testing.T) {
	script := func(p *h2test.Peer, _ int) {
		_ = p.WriteSettings()
		answer := h2Counter(p)
		for f, err := p.Next(); err == nil; f, err = p.Next() { // acknowledges nothing
			answer(f)
		}
	}
	h2Scripted(t, script, func(s *h2Site) {
		s.want("100000", 2*time.Second, "PUT", "/", bytes.NewReader(make([]byte, 100_000)))
	})
}
