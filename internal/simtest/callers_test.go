package simtest

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/testcert"
)

type callerKey struct{}

func asCaller(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, callerKey{}, name)
}

func callerOf(ctx context.Context) string {
	name, _ := ctx.Value(callerKey{}).(string)
	return name
}

// namedConn replaces the mark in a request with the name of the caller that it was dialled for.
type namedConn struct {
	net.Conn
	name string
}

func (c namedConn) Write(p []byte) (int, error) {
	named := append([]byte(nil), p...)
	copy(named[len("GET /"):], c.name)
	return c.Conn.Write(named)
}

func TestWithoutKeepAlivesAConnServesOnlyTheRequestThatDialledIt(t *testing.T) {
	InWorld(t, func(w *World) {
		const ms = time.Millisecond
		delays := map[string]time.Duration{"a": 3000 * ms, "b": ms, "c": 700 * ms, "d": 40 * ms, "e": 300 * ms, "x": 20 * ms, "y": 600 * ms}
		w.DisableKeepAlives = true
		w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			time.Sleep(delays[callerOf(ctx)])
			c, err := w.Dial(ctx, network, addr)
			return namedConn{c, callerOf(ctx)}, err
		}
		w.Script(func(p *Peer) {
			if req := p.Next(); req != nil {
				p.Say("HTTP/1.1 200 OK\r\n\r\n" + req.URL.Path[1:])
			}
		})
		var all sync.WaitGroup
		for name := range delays {
			all.Go(func() {
				leaves := name >= "x"
				timeout := time.Minute
				if leaves {
					timeout = 10 * ms
				}
				ctx, cancel := context.WithTimeout(asCaller(w.Context(), name), timeout)
				defer cancel()
				if _, got, err := Fetch(w, NewRequest(ctx, "GET", PlainURL+"_", nil)); !leaves && got != name {
					w.Errorf("%s travelled on the conn of %q, with error %v", name, got, err)
				}
			})
		}
		all.Wait()
	})
}

func TestAGuardsRefusalReachesOnlyTheCallerThatItRefused(t *testing.T) {
	for name, refusal := range map[string]error{
		"bare":          errors.New("denied"),
		"as net.Dialer": &net.OpError{Op: "dial", Net: "tcp", Err: errors.New("denied")},
		"as a firewall": &net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", syscall.EPERM)},
	} {
		for _, keepAlive := range []bool{true, false} {
			InWorld(t, func(w *World) {
				w.DisableKeepAlives = !keepAlive
				w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
					if time.Sleep(time.Millisecond); callerOf(ctx) != "staff" {
						return nil, refusal
					}
					return w.Dial(ctx, network, addr)
				}
				w.Serve("10.0.0.1", false, SayOK)
				for range 20 {
					if _, _, err := Fetch(w, Post(w.Context())); !errors.Is(err, refusal) {
						w.Errorf("%s: a stranger got %v", name, err)
					}
				}
				var turn atomic.Int64
				Together(20, func() {
					if turn.Add(1)%4 != 0 {
						_, _, _ = Fetch(w, Post(w.Context()))
					} else if _, _, err := Fetch(w, Post(asCaller(w.Context(), "staff"))); err != nil {
						w.Errorf("%s, keep-alive %v: staff got %v", name, keepAlive, err)
					}
				})
			})
		}
	}
}

func TestOnlyARequestFreezesTheSettings(t *testing.T) {
	denied := errors.New("denied")
	for name, early := range map[string]func(*evenkeel.Transport){
		"Stats":                func(t *evenkeel.Transport) { t.Stats() },
		"CloseIdleConnections": (*evenkeel.Transport).CloseIdleConnections,
		"SetClientCertificate": func(t *evenkeel.Transport) { t.SetClientCertificate(ServerCert) },
	} {
		InWorld(t, func(w *World) {
			w.Serve("10.0.0.1", false, SayOK)
			early(w.Transport)
			w.TLSClientConfig = &tls.Config{RootCAs: ServerRoots, VerifyConnection: func(tls.ConnectionState) error { return denied }}
			if err := w.Try("GET", SecureURL, time.Second); !errors.Is(err, denied) {
				w.Errorf("a check that was set after %s gave %v", name, err)
			}
		})
	}
}

func TestCallsBeforeTheFirstRequestStillCount(t *testing.T) {
	InWorld(t, func(w *World) {
		w.Serve("10.0.0.1", false, SayOK, func(s *http.Server) { s.TLSConfig.ClientAuth = tls.RequireAnyClientCert })
		w.SetClientCertificate(ServerCert)
		w.Get(SecureURL)
	})
	InWorld(t, func(w *World) {
		w.Serve("10.0.0.1", false, SayOK)
		w.Close()
		if err := w.Try("GET", SecureURL, time.Second); err == nil || w.DialCount() > 0 {
			w.Errorf("a closed transport made %d dials, and gave %v", w.DialCount(), err)
		}
	})
}

func TestACheckOfTheServerSeesItsPresentCertificate(t *testing.T) {
	replacement, _ := testcert.New("svc.test")
	for name, c := range map[string]struct {
		set     func(*World)
		resumes bool
	}{
		"VerifyConnection":  {set: func(w *World) { w.TLSClientConfig.VerifyConnection = func(tls.ConnectionState) error { return nil } }},
		"DisableKeepAlives": {set: func(w *World) { w.DisableKeepAlives = true }},
		"a new client certificate": {set: func(w *World) {
			w.DisableKeepAlives = true
			w.SetClientCertificate(ServerCert)
		}},
		"the user's own cache": {resumes: true, set: func(w *World) {
			w.DisableKeepAlives, w.TLSClientConfig.ClientSessionCache = true, tls.NewLRUClientSessionCache(1)
		}},
	} {
		InBothProtocols(t, func(w *World, http2 bool) {
			var present atomic.Pointer[tls.Certificate]
			present.Store(&ServerCert)
			w.Serve("10.0.0.1", http2, SayOK, func(s *http.Server) {
				s.TLSConfig = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return present.Load(), nil }}
			})
			c.set(w)
			w.Get(SecureURL)
			synctest.Wait()
			w.CloseIdleConnections()
			present.Store(&replacement)
			if err := w.Try("GET", SecureURL, time.Second); (err == nil) != c.resumes {
				w.Errorf("%s: an untrusted replacement gave %v", name, err)
			}
		})
	}
}
