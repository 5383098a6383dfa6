package evenkeel_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"evenkeel.example/evenkeel/internal/simtest"
)

func TestNextProtosIsOfferedAsGiven(t *testing.T) {
	both := new(http.Protocols)
	both.SetHTTP1(true)
	both.SetHTTP2(true)
	onlyHTTP1 := new(http.Protocols)
	onlyHTTP1.SetHTTP1(true)
	for _, c := range []struct {
		given, offered string
		protocols      *http.Protocols
	}{
		{"", "h2 http/1.1", nil},
		{"http/1.1", "http/1.1", nil},
		{"http/1.1", "http/1.1", onlyHTTP1},
		{"h2", "h2", nil},
		{"http/1.1 h2", "http/1.1 h2", nil},
		{"mesh http/1.1", "mesh http/1.1", nil},
		{"h2 http/1.1", "http/1.1", onlyHTTP1},
		{"mesh http/1.1", "mesh h2 http/1.1", both},
	} {
		simtest.InWorld(t, func(w *simtest.World) {
			w.TLSClientConfig.NextProtos, w.Protocols = strings.Fields(c.given), c.protocols
			w.Serve("10.0.0.1", true, simtest.SayOK, func(s *http.Server) {
				s.TLSConfig.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
					if got := strings.Join(hello.SupportedProtos, " "); got != c.offered {
						w.Errorf("NextProtos %q, Protocols %v: offered %q, want %q", c.given, c.protocols, got, c.offered)
					}
					return nil, nil
				}
			})
			w.Get(simtest.SecureURL)
		})
	}
}

func TestATunnelMayLiveAsLongAsItsDialsContext(t *testing.T) {
	simtest.InBothProtocols(t, func(w *simtest.World, http2 bool) {
		w.DialTimeout = time.Second
		w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			c, err := w.Dial(ctx, network, addr)
			context.AfterFunc(ctx, func() { c.Close() })
			if deadline, ok := ctx.Deadline(); ok {
				_ = c.SetDeadline(deadline)
			}
			return c, err
		}
		h := w.Serve("10.0.0.1", http2, simtest.After(3*time.Second))
		w.Get(simtest.SecureURL)
		w.Get(simtest.SecureURL)
		simtest.Within(w, "conns", h.Conns.Load(), 1, 1)
	})
}

func TestDialTimeoutReachesDerivedContextsAsATimeout(t *testing.T) {
	simtest.InWorld(t, func(w *simtest.World) {
		w.DialTimeout = time.Second
		w.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, time.Hour)
			defer cancel()
			<-ctx.Done()
			return nil, ctx.Err()
		}
		start := time.Now()
		if err := w.Try(http.MethodGet, simtest.SecureURL, time.Minute); !errors.Is(err, context.DeadlineExceeded) {
			w.Errorf("error %v, want a timeout", err)
		}
		simtest.Within(w, "time to fail", time.Since(start), time.Second, 2*time.Second)
	})
}

// These stand for the conns of other TLS libraries, with and without a context.
type (
	foreignTLS struct{ *tls.Conn }
	plainerTLS struct{ handshaker }
	handshaker interface {
		net.Conn
		Handshake() error
		ConnectionState() tls.ConnectionState
	}
)

func TestUsersTLSConnIsHandshakenWithinTheTimeout(t *testing.T) {
	for _, wrap := range []func(*tls.Conn) net.Conn{
		func(c *tls.Conn) net.Conn { return foreignTLS{c} },
		func(c *tls.Conn) net.Conn { return plainerTLS{c} },
	} {
		simtest.InWorld(t, func(w *simtest.World) {
			w.DialTLSContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
				c, err := w.Dial(ctx, network, "10.0.0.1:443")
				return wrap(tls.Client(c, &tls.Config{RootCAs: simtest.ServerRoots, ServerName: "svc.test", NextProtos: []string{"h2"}})), err
			}
			h := w.Serve("10.0.0.1", true, simtest.SayOK)
			if resp, _, err := simtest.Fetch(w.Transport, simtest.Post(w.Context())); err != nil || resp.ProtoMajor != 2 {
				w.Errorf("reply %v, error %v", resp, err)
			}
			w.CloseIdleConnections()
			h.Silent.Store(true)
			if err := w.Try(http.MethodGet, simtest.SecureURL, time.Minute); err == nil || !strings.Contains(err.Error(), "TLS handshake timeout") {
				w.Errorf("a silent server gave %v", err)
			}
		})
	}
}

func TestClientTimeoutIsAlwaysNamed(t *testing.T) {
	simtest.InBothProtocols(t, func(w *simtest.World, http2 bool) {
		w.Serve("10.0.0.1", http2, func(rw http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/body" {
				rw.(http.Flusher).Flush()
			}
			<-r.Context().Done()
		})
		client := &http.Client{Transport: w.Transport, Timeout: time.Second}
		for i := range 100 {
			resp, err := client.Get(simtest.SecureURL + []string{"head", "body"}[i%2])
			if err == nil {
				_, err = io.ReadAll(resp.Body)
				resp.Body.Close()
			}
			if err == nil || !strings.Contains(err.Error(), "Client.Timeout") {
				w.Fatalf("request %d: %v", i, err)
			}
		}
	})
}

func TestAnEarlierDeadlineIsHardlyHeldUpByClientTimeout(t *testing.T) {
	simtest.InWorld(t, func(w *simtest.World) {
		w.Serve("10.0.0.1", false, simtest.After(time.Minute))
		for _, delay := range []time.Duration{20 * time.Millisecond, time.Millisecond, time.Millisecond} {
			ctx, cancel := context.WithTimeout(w.Context(), time.Second)
			start := time.Now()
			_, err := (&http.Client{Transport: w.Transport, Timeout: time.Hour}).Do(simtest.Post(ctx))
			cancel()
			if !errors.Is(err, context.DeadlineExceeded) || strings.Contains(err.Error(), "Client.Timeout") {
				w.Errorf("error %v", err)
			}
			simtest.Within(w, "time to fail", time.Since(start), time.Second, time.Second+delay)
		}
	})
}

// On a busy machine the client's goroutine runs some time after its deadline.
func TestFirstTimeoutWaitsForALateClient(t *testing.T) {
	simtest.InWorld(t, func(w *simtest.World) {
		w.Serve("10.0.0.1", false, simtest.After(time.Minute))
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		req, timedOut := simtest.Post(ctx), make(chan struct{})
		req.Cancel = timedOut //nolint:staticcheck // An http.Client does the same.
		const closedAfter = time.Second + 10*time.Millisecond
		time.AfterFunc(closedAfter, func() { close(timedOut) })
		start := time.Now()
		if _, _, err := simtest.Fetch(w, req); err == nil {
			w.Error("the request succeeded")
		}
		simtest.Within(w, "time to fail", time.Since(start), closedAfter, closedAfter)
	})
}

func TestZoneIsForTheDialAlone(t *testing.T) {
	simtest.InBothProtocols(t, func(w *simtest.World, http2 bool) {
		w.TLSClientConfig.ServerName = "svc.test"
		w.Serve("fe80::7%eth3", http2, func(rw http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(rw, r.Host) })
		_, host, err := simtest.Fetch(w.Transport, simtest.NewRequest(w.Context(), http.MethodGet, "https://[fe80::7%25eth3]:8443/", nil))
		if err != nil || host != "[fe80::7]:8443" {
			w.Errorf("the server saw %q, error %v", host, err)
		}
	})
}
