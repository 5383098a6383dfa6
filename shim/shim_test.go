package shim_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/simtest"
	"evenkeel.example/evenkeel/shim"
)

func TestSettingsAreReadAtTheFirstRequest(t *testing.T) {
	origin, old := serve(t, true, nil), new(http.Transport)
	var configured atomic.Int64
	std, handle := from(t, old, nil, func(e *evenkeel.Transport) {
		configured.Add(1)
		if e.TLSClientConfig.RootCAs == nil || len(e.Stats().Origins) != 0 {
			t.Error("configure ran before the library's changes, or after a request")
		}
	})
	std.CloseIdleConnections()
	wantRequests(t, handle, 0)
	old.DialContext = refuse
	std.TLSClientConfig.RootCAs = simtest.ServerRoots
	simtest.Together(8, func() { want(t, std, origin.URL, "HTTP/2") })
	wantRequests(t, handle, 8)
	simtest.Within(t, "calls of configure", configured.Load(), 1, 1)

	std.CloseIdleConnections()
	if o := handle.Stats().Origins[0]; o.Conns.Idle != 0 {
		t.Errorf("after CloseIdleConnections: %+v", o)
	}
}

func TestTheProtocolIsTheOneThatNetHTTPWouldChoose(t *testing.T) {
	origin := serve(t, true, nil)
	trust := func(s *http.Transport) { s.TLSClientConfig = &tls.Config{RootCAs: simtest.ServerRoots} }
	for name, change := range map[string]func(*http.Transport){
		"a TLS config": trust,
		"forced":       func(s *http.Transport) { trust(s); s.ForceAttemptHTTP2 = true },
		"an empty map": func(s *http.Transport) {
			trust(s)
			s.ForceAttemptHTTP2, s.TLSNextProto = true, map[string]func(string, *tls.Conn) http.RoundTripper{}
		},
		"Protocols": func(s *http.Transport) { trust(s); s.ForceAttemptHTTP2, s.Protocols = true, onlyHTTP1() },
	} {
		control, before := new(http.Transport), new(http.Transport)
		change(control)
		change(before)
		changedBefore, _ := from(t, before)
		changedAfter, _ := from(t, new(http.Transport), func(*evenkeel.Transport) {})
		change(changedAfter)
		again, _ := from(t, changedBefore)
		converted := evenkeel.From(changedBefore)
		wanted := outcome(t, control, origin.URL)
		for i, rt := range []http.RoundTripper{changedBefore, changedAfter, again, converted, changedAfter.Clone()} {
			if got := outcome(t, rt, origin.URL); got != wanted {
				t.Errorf("%s, %d: got %q, want %q", name, i, got, wanted)
			}
		}
	}
}

func TestTLSClientConfigIsFilledInAsByNetHTTP(t *testing.T) {
	for _, old := range []*http.Transport{nil, {}, {DialContext: refuse}, {DialContext: refuse, ForceAttemptHTTP2: true}} {
		std, _ := from(t, old)
		wanted := old == nil || old.Clone().TLSClientConfig != nil
		if filled := std.Clone().TLSClientConfig != nil; filled != wanted {
			t.Errorf("from %+v, filled: %t", old, filled)
		}
	}
}

func TestACloneIsPlainNetHTTP(t *testing.T) {
	origin := serve(t, true, nil)
	for _, old := range []*http.Transport{nil, {}} {
		std, handle := from(t, old)
		clone := std.Clone()
		clone.TLSClientConfig.RootCAs = simtest.ServerRoots
		want(t, clone, origin.URL, "HTTP/")
		wantRequests(t, handle, 0)
	}
}

func TestNilStandsForTheDefaultTransportLessItsDialer(t *testing.T) {
	defer func(old http.RoundTripper) { http.DefaultTransport = old }(http.DefaultTransport)
	origin, stock := serve(t, false, nil), http.DefaultTransport.(*http.Transport)
	for _, current := range []http.RoundTripper{stock, new(evenkeel.Transport)} {
		http.DefaultTransport = current
		std, handle := from(t, nil, func(e *evenkeel.Transport) { e.Proxy, e.Resolver = http.ProxyURL(nil), loopback })
		if std.DialContext != nil || std.Proxy == nil || !std.ForceAttemptHTTP2 || std.IdleConnTimeout != stock.IdleConnTimeout ||
			std.TLSHandshakeTimeout != stock.TLSHandshakeTimeout || std.ExpectContinueTimeout != stock.ExpectContinueTimeout {
			t.Errorf("with a %T there: %+v", current, std)
		}
		http.DefaultTransport = std
		resp, err := http.Get(origin.named())
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		if d := decision(handle, "balancing"); d.Choice == "off" {
			t.Errorf("the decision is %+v", d)
		}
	}
}

func TestAResolverMayUseTheTransport(t *testing.T) {
	directory, origin := serve(t, false, nil), serve(t, false, nil)
	var std *http.Transport
	std, _ = from(t, new(http.Transport), func(e *evenkeel.Transport) {
		e.Resolver = resolverFunc(func(ctx context.Context, _ string) error {
			url := strings.Replace(directory.URL, "127.0.0.1", "localhost", 1)
			_, _, err := simtest.Fetch(std, simtest.NewRequest(ctx, "GET", url, nil))
			return err
		})
	})
	want(t, std, origin.named(), "HTTP/1.1")
}

func TestWebSocketsSlipPastNothing(t *testing.T) {
	secure, plain := serve(t, true, nil), serve(t, false, nil)
	upgrade := []string{"Connection", "Upgrade", "Upgrade", "websocket"}
	guard := func(string, string, syscall.RawConn) error { return errChanged }
	for name, c := range map[string]struct {
		library   func(*http.Transport)
		configure func(*evenkeel.Transport)
		shows     string
	}{
		"settings of the pool": {configure: func(e *evenkeel.Transport) { e.Hedge, e.Dialer = true, new(net.Dialer) }, shows: "HTTP/1.1"},
		"the library's roots":  {library: func(s *http.Transport) { s.TLSClientConfig.RootCAs = nobody() }, shows: distrusted},
		"the library's dialer": {library: func(s *http.Transport) { s.DialContext = refuse }, shows: errChanged.Error()},
		"a guard":              {configure: func(e *evenkeel.Transport) { e.Dialer = &net.Dialer{Control: guard} }, shows: errChanged.Error()},
		"a guard, with the library's proxy": {
			library:   func(s *http.Transport) { s.Proxy = nil },
			configure: func(e *evenkeel.Transport) { e.Dialer = &net.Dialer{Control: guard} }, shows: errChanged.Error(),
		},
		"a guard in place of the library's dialer": {
			library:   func(s *http.Transport) { s.DialContext = secure.dial },
			configure: func(e *evenkeel.Transport) { e.DialContext, e.Dialer = nil, &net.Dialer{Control: guard} }, shows: "without the Dialer",
		},
		"a dial function": {configure: func(e *evenkeel.Transport) { e.DialContext = refuse }, shows: "without the DialContext"},
		"roots":           {configure: func(e *evenkeel.Transport) { e.SetRootCAs(nobody()) }, shows: "without the TLSClientConfig"},
		"a proxy":         {configure: func(e *evenkeel.Transport) { e.Proxy = http.ProxyFromEnvironment }, shows: "without the Proxy"},
	} {
		t.Run(name, func(t *testing.T) {
			std, handle := from(t, trusting(), c.configure)
			if c.library != nil {
				c.library(std)
			}
			want(t, std, secure.URL, c.shows, upgrade...)
			wantRequests(t, handle, 0)
		})
	}
	std, handle := from(t, trusting(), func(e *evenkeel.Transport) { e.SetRootCAs(nobody()) })
	want(t, std, plain.URL, "HTTP/1.1", upgrade...)
	wantRequests(t, handle, 1)
}

func TestNoRequestIsSentAfterConfigureHasPanicked(t *testing.T) {
	origin := serve(t, false, nil)
	std, _ := from(t, new(http.Transport), func(*evenkeel.Transport) { panic(errChanged) })
	func() {
		defer func() { _ = recover() }()
		t.Error(outcome(t, std, origin.URL))
	}()
	want(t, std, origin.URL, "configure has panicked")
}

func TestRetriesAndDeadlinesOutlastAChangeOfFields(t *testing.T) {
	var calls atomic.Int64
	origin := serve(t, false, func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1)%2 == 1 || r.Header.Get("X-Envoy-Expected-Rq-Timeout-Ms") == "" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	std, _ := from(t, new(http.Transport), func(e *evenkeel.Transport) { e.Retries, e.SendDeadline = 1, true })
	ctx := evenkeel.WithOptions(t.Context(), evenkeel.Options{AttemptTimeout: time.Minute})
	for range 2 {
		if resp, _, err := simtest.Fetch(std, simtest.NewRequest(ctx, "GET", origin.URL, nil)); err != nil || resp.StatusCode != http.StatusOK {
			t.Errorf("got %v and %v", resp, err)
		}
		std.MaxConnsPerHost++
	}
}

func TestConfigureMayWarm(t *testing.T) {
	origin := serve(t, true, nil)
	std, _ := from(t, trusting(), func(e *evenkeel.Transport) {
		if err := e.Warm(t.Context(), origin.URL, 1); err != nil {
			t.Error(err)
		}
	})
	want(t, std, origin.URL, "HTTP/2")
	simtest.Within(t, "conns", origin.conns.Load(), 1, 1)
}

func TestABodyIsSeenForWhatItIs(t *testing.T) {
	origin := serve(t, false, func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	var writes atomic.Int64
	std, _ := from(t, &http.Transport{DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
		c, err := origin.dial(ctx, network, addr)
		return countingConn{c, &writes}, err
	}})
	_, echo, err := simtest.Fetch(std, simtest.NewRequest(t.Context(), "POST", origin.URL, strings.NewReader("in memory")))
	if err != nil || echo != "in memory" || writes.Load() != 1 {
		t.Errorf("got %q and %v, in %d writes", echo, err, writes.Load())
	}
}

type countingConn struct {
	net.Conn
	writes *atomic.Int64
}

func (c countingConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestAnUnreferencedTransportIsCollected(t *testing.T) {
	origin, collected := serve(t, false, nil), make(chan struct{})
	std, _ := shim.From(new(http.Transport), func(*evenkeel.Transport) {})
	want(t, std, origin.URL, "HTTP/1.1")
	runtime.AddCleanup(std, func(c chan struct{}) { close(c) }, collected)
	for limit := time.After(time.Minute); ; {
		runtime.GC()
		select {
		case <-collected:
			return
		case <-limit:
			t.Fatal("something still refers to it")
		case <-time.After(10 * time.Millisecond):
		}
	}
}
