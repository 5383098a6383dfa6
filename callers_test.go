package evenkeel_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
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
	inWorld(t, func(w *world) {
		const ms = time.Millisecond
		delays := map[string]time.Duration{"a": 3000 * ms, "b": ms, "c": 700 * ms, "d": 40 * ms, "e": 300 * ms, "x": 20 * ms, "y": 600 * ms}
		w.DisableKeepAlives = true
		w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			time.Sleep(delays[callerOf(ctx)])
			c, err := w.dial(ctx, network, addr)
			return namedConn{c, callerOf(ctx)}, err
		}
		w.script(func(p *peer) {
			if req := p.next(); req != nil {
				p.say("HTTP/1.1 200 OK\r\n\r\n" + req.URL.Path[1:])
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
				if _, got, err := fetch(w, newRequest(ctx, "GET", plainURL+"_", nil)); !leaves && got != name {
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
			inWorld(t, func(w *world) {
				w.DisableKeepAlives = !keepAlive
				w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
					if time.Sleep(time.Millisecond); callerOf(ctx) != "staff" {
						return nil, refusal
					}
					return w.dial(ctx, network, addr)
				}
				w.serve("10.0.0.1", false, sayOK)
				for range 20 {
					if _, _, err := fetch(w, post(w.Context())); !errors.Is(err, refusal) {
						w.Errorf("%s: a stranger got %v", name, err)
					}
				}
				var turn atomic.Int64
				together(20, func() {
					if turn.Add(1)%4 != 0 {
						_, _, _ = fetch(w, post(w.Context()))
					} else if _, _, err := fetch(w, post(asCaller(w.Context(), "staff"))); err != nil {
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
		"SetClientCertificate": func(t *evenkeel.Transport) { t.SetClientCertificate(serverCert) },
	} {
		inWorld(t, func(w *world) {
			w.serve("10.0.0.1", false, sayOK)
			early(w.Transport)
			w.TLSClientConfig = &tls.Config{RootCAs: serverRoots, VerifyConnection: func(tls.ConnectionState) error { return denied }}
			if err := w.try("GET", secureURL, time.Second); !errors.Is(err, denied) {
				w.Errorf("a check that was set after %s gave %v", name, err)
			}
		})
	}
}

func TestCallsBeforeTheFirstRequestStillCount(t *testing.T) {
	inWorld(t, func(w *world) {
		w.serve("10.0.0.1", false, sayOK, func(s *http.Server) { s.TLSConfig.ClientAuth = tls.RequireAnyClientCert })
		w.SetClientCertificate(serverCert)
		w.get(secureURL)
	})
	inWorld(t, func(w *world) {
		w.serve("10.0.0.1", false, sayOK)
		w.Close()
		if err := w.try("GET", secureURL, time.Second); err == nil || w.dialCount() > 0 {
			w.Errorf("a closed transport made %d dials, and gave %v", w.dialCount(), err)
		}
	})
}

func TestACheckOfTheServerSeesItsPresentCertificate(t *testing.T) {
	replacement, _ := testcert.New("svc.test")
	for name, c := range map[string]struct {
		set     func(*world)
		resumes bool
	}{
		"VerifyConnection":  {set: func(w *world) { w.TLSClientConfig.VerifyConnection = func(tls.ConnectionState) error { return nil } }},
		"DisableKeepAlives": {set: func(w *world) { w.DisableKeepAlives = true }},
		"a new client certificate": {set: func(w *world) {
			w.DisableKeepAlives = true
			w.SetClientCertificate(serverCert)
		}},
		"the user's own cache": {resumes: true, set: func(w *world) {
			w.DisableKeepAlives, w.TLSClientConfig.ClientSessionCache = true, tls.NewLRUClientSessionCache(1)
		}},
	} {
		inBothProtocols(t, func(w *world, http2 bool) {
			var present atomic.Pointer[tls.Certificate]
			present.Store(&serverCert)
			w.serve("10.0.0.1", http2, sayOK, func(s *http.Server) {
				s.TLSConfig = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return present.Load(), nil }}
			})
			c.set(w)
			w.get(secureURL)
			synctest.Wait()
			w.CloseIdleConnections()
			present.Store(&replacement)
			if err := w.try("GET", secureURL, time.Second); (err == nil) != c.resumes {
				w.Errorf("%s: an untrusted replacement gave %v", name, err)
			}
		})
	}
}

func TestRecordNeverTakesBackThatARequestMayHaveBeenProcessed(t *testing.T) {
	const unreachable = "https://10.9.9.9/"
	for name, first := range map[string]http.HandlerFunc{
		"answered":        sayOK,
		"cut off":         func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"still under way": after(time.Minute),
	} {
		inBothProtocols(t, func(w *world, http2 bool) {
			w.serve("10.0.0.1", http2, first)
			var record evenkeel.Record
			ctx := evenkeel.WithRecord(w.Context(), &record)
			send := func(url string) { _, _, _ = fetch(w, newRequest(ctx, "POST", url, io.LimitReader(endless{}, 4))) }
			send(unreachable)
			send(unreachable)
			if got := record.Summary().Delivery; got != evenkeel.NotProcessed {
				w.Errorf("two refused dials: %q", got)
			}
			go send(secureURL)
			time.Sleep(time.Second)
			send(unreachable)
			if got := record.Summary().Delivery; got != evenkeel.MaybeProcessed {
				w.Errorf("after a request that was %s: %q", name, got)
			}
		})
	}
}

// An earlier request that is sent only after a later one has failed counts too.
func TestRecordCountsARequestThatItNoLongerDescribes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.slowSteps(false)
		var record evenkeel.Record
		ctx := evenkeel.WithRecord(w.Context(), &record)
		go fetch(w, post(ctx)) //nolint:errcheck // The record shows it.
		time.Sleep(time.Millisecond)
		_, _, _ = fetch(w, newRequest(ctx, "POST", "https://10.9.9.9/", nil))
		time.Sleep(time.Second)
		if got := record.Summary().Delivery; got != evenkeel.MaybeProcessed {
			w.Errorf("delivery is %q", got)
		}
	})
}
