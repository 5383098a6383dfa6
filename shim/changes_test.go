package shim_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/simtest"
	"evenkeel.example/evenkeel/internal/testcert"
	"evenkeel.example/evenkeel/shim"
)

var errChanged = errors.New("the change counts")

func refuse(context.Context, string, string) (net.Conn, error) { return nil, errChanged }

func refusePlainly(string, string) (net.Conn, error) { return nil, errChanged }

func onlyHTTP1() *http.Protocols {
	p := new(http.Protocols)
	p.SetHTTP1(true)
	return p
}

// A change is made to a transport that has been used.
type change struct {
	prepare, make func(*http.Transport)
	shows         string // The next outcome has this phrase.
	atOnce        bool   // It needs no new conn.
	path          string
}

func changes(proxy *server) map[string]change {
	first, _ := testcert.New("first")
	second, _ := testcert.New("second")
	withFirst := func(s *http.Transport) { s.TLSClientConfig.Certificates = []tls.Certificate{first} }
	proxyURL := &url.URL{Scheme: "http", Host: proxy.addr()}
	viaProxy := func(change func(*http.Transport)) func(*http.Transport) {
		return func(s *http.Transport) {
			s.Proxy = http.ProxyURL(proxyURL)
			change(s)
		}
	}
	return map[string]change{
		"Proxy":                  {make: viaProxy(func(*http.Transport) {}), shows: "Forbidden", atOnce: true},
		"Proxy of the same code": {prepare: func(s *http.Transport) { s.Proxy = http.ProxyURL(nil) }, make: viaProxy(func(*http.Transport) {}), shows: "Forbidden", atOnce: true},
		"ProxyConnectHeader":     {make: viaProxy(func(s *http.Transport) { s.ProxyConnectHeader = http.Header{"Status": {"Gone"}} }), shows: "Gone"},
		"GetProxyConnectHeader": {make: viaProxy(func(s *http.Transport) {
			s.GetProxyConnectHeader = func(context.Context, *url.URL, string) (http.Header, error) { return nil, errChanged }
		}), shows: errChanged.Error()},
		"OnProxyConnectResponse": {make: viaProxy(func(s *http.Transport) {
			s.OnProxyConnectResponse = func(context.Context, *url.URL, *http.Request, *http.Response) error { return errChanged }
		}), shows: errChanged.Error()},

		"DialContext": {make: func(s *http.Transport) { s.DialContext = refuse }, shows: errChanged.Error()},
		"DialContext of the same code": {
			prepare: func(s *http.Transport) { s.DialContext = new(net.Dialer).DialContext },
			make:    func(s *http.Transport) { s.DialContext = (&net.Dialer{Deadline: time.Unix(1, 0)}).DialContext }, shows: "timeout",
		},
		"DialTLSContext": {make: func(s *http.Transport) { s.DialTLSContext = refuse }, shows: errChanged.Error()},
		"Dial":           {make: func(s *http.Transport) { s.Dial = refusePlainly }, shows: errChanged.Error()},    //nolint:staticcheck // Libraries still set it.
		"DialTLS":        {make: func(s *http.Transport) { s.DialTLS = refusePlainly }, shows: errChanged.Error()}, //nolint:staticcheck // They set this too.

		"TLSClientConfig":            {make: func(s *http.Transport) { s.TLSClientConfig = &tls.Config{RootCAs: nobody()} }, shows: distrusted},
		"TLSClientConfig to nil":     {make: func(s *http.Transport) { s.TLSClientConfig = nil }, shows: "failed to verify"},
		"TLSClientConfig roots":      {make: func(s *http.Transport) { s.TLSClientConfig.RootCAs = nobody() }, shows: distrusted},
		"TLSClientConfig the pool":   {make: func(s *http.Transport) { *s.TLSClientConfig.RootCAs = *nobody() }, shows: distrusted},
		"TLSClientConfig ServerName": {make: func(s *http.Transport) { s.TLSClientConfig.ServerName = "other.test" }, shows: "other.test"},
		"TLSClientConfig VerifyConnection": {make: func(s *http.Transport) {
			s.TLSClientConfig.VerifyConnection = func(tls.ConnectionState) error { return errChanged }
		}, shows: errChanged.Error()},
		"TLSClientConfig VerifyPeerCertificate": {make: func(s *http.Transport) {
			s.TLSClientConfig.VerifyPeerCertificate = func([][]byte, [][]*x509.Certificate) error { return errChanged }
		}, shows: errChanged.Error()},
		"TLSClientConfig certificate": {make: withFirst, shows: "caller=first"},
		"TLSClientConfig in the list": {prepare: withFirst, make: func(s *http.Transport) { s.TLSClientConfig.Certificates[0] = second }, shows: "caller=second"},
		"TLSClientConfig NextProtos":  {make: func(s *http.Transport) { s.TLSClientConfig.NextProtos = []string{"http/1.1"} }, shows: "HTTP/1.1"},
		"TLSHandshakeTimeout": {make: func(s *http.Transport) {
			s.TLSHandshakeTimeout, s.DialContext = time.Millisecond, func(context.Context, string, string) (net.Conn, error) {
				c, _ := net.Pipe()
				return c, nil
			}
		}, shows: "TLS handshake timeout"},

		"DisableKeepAlives":     {prepare: func(s *http.Transport) { s.Protocols = onlyHTTP1() }, make: func(s *http.Transport) { s.DisableKeepAlives = true }, shows: "close=true", atOnce: true},
		"DisableCompression":    {make: func(s *http.Transport) { s.DisableCompression = true }, shows: "encoding=;", atOnce: true},
		"ResponseHeaderTimeout": {make: func(s *http.Transport) { s.ResponseHeaderTimeout = time.Millisecond }, shows: "timeout awaiting", atOnce: true, path: "/hang"},
	}
}

func TestLaterChangesCountAsInNetHTTP(t *testing.T) {
	proxy := serve(t, false, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Status") != "" {
			w.WriteHeader(http.StatusGone)
		} else {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	origin := serve(t, true, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hang" {
			<-r.Context().Done()
		}
		describe(w, r)
	})
	for name, c := range changes(proxy) {
		t.Run(name, func(t *testing.T) {
			ours, handle := from(t, trusting())
			control := trusting()
			defer control.CloseIdleConnections()
			if strings.HasPrefix(name, "Proxy") {
				control.Protocols = onlyHTTP1() // Its HTTP/2 conns would outlive a change of proxy.
			}
			for _, std := range []*http.Transport{control, ours} {
				if c.prepare != nil {
					c.prepare(std)
				}
				if got := outcome(t, std, origin.URL); !strings.HasPrefix(got, "HTTP/") || strings.Contains(got, c.shows) {
					t.Fatalf("before the change: %s", got)
				}
				c.make(std)
				if !c.atOnce {
					std.CloseIdleConnections()
				}
				want(t, std, origin.URL+c.path, c.shows)
			}
			wantRequests(t, handle, 2)
		})
	}
}

// A new release of Go may add a field, which would then be read and do nothing.
func TestEveryFieldReachesTheTransport(t *testing.T) {
	otherwise := map[string]bool{
		"Dial": true, "DialTLS": true, "TLSNextProto": true, "ForceAttemptHTTP2": true, "MaxIdleConns": true, "MaxIdleConnsPerHost": true,
	}
	for field := range reflect.TypeFor[http.Transport]().Fields() {
		ours, ok := reflect.TypeFor[evenkeel.Transport]().FieldByName(field.Name)
		if field.IsExported() && !otherwise[field.Name] && (!ok || ours.Type != field.Type) {
			t.Errorf("evenkeel.Transport has no %s", field.Name)
		}
	}
}

func TestLaterChangesOfProtocolAndLimits(t *testing.T) {
	origin := serve(t, true, nil)
	custom := map[string]func(string, *tls.Conn) http.RoundTripper{"spdy/3": nil}
	std, _ := from(t, trusting())
	want(t, std, origin.URL, "HTTP/2")
	for _, step := range []struct {
		change func()
		shows  string
	}{
		{func() { std.Protocols = onlyHTTP1() }, "HTTP/1.1"},
		{func() { std.Protocols.SetHTTP2(true) }, "HTTP/2"},
		{func() { std.Protocols, std.TLSNextProto = nil, custom }, `TLSNextProto["spdy/3"]`},
		{func() { clear(custom) }, "HTTP/1.1 / close=false"},
		{func() { std.MaxIdleConnsPerHost = -1 }, "close=true"},
		{func() { std.MaxResponseHeaderBytes = 10 }, "exceeded 10 bytes"},
	} {
		step.change()
		std.CloseIdleConnections()
		want(t, std, origin.URL, step.shows)
	}
}

func TestARaisedLimitNeedsNoDial(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	origin := serve(t, false, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hold" {
			close(entered)
			<-release
		}
		describe(w, r)
	})
	std, _ := from(t, &http.Transport{MaxConnsPerHost: 1})
	held := make(chan string)
	go func() { held <- outcome(t, std, origin.URL+"/hold") }()
	<-entered
	std.MaxConnsPerHost = 2
	want(t, std, origin.URL, "HTTP/1.1")
	close(release)
	if got := <-held; !strings.Contains(got, "/hold") {
		t.Errorf("the request under way gave %s", got)
	}
}

func TestAChangeOfDialerOrTLSKeepsTheConnsThatThereAre(t *testing.T) {
	origin, other := serve(t, true, nil), serve(t, true, nil)
	std, _ := from(t, trusting())
	want(t, std, origin.URL, "HTTP/2")
	std.TLSClientConfig, std.Proxy = &tls.Config{RootCAs: nobody()}, http.ProxyURL(nil)
	want(t, std, other.URL, distrusted)
	want(t, std, origin.URL, "HTTP/2")
	std.DialContext = refuse
	want(t, std, origin.URL, "HTTP/2")
	simtest.Within(t, "conns", origin.conns.Load(), 1, 1)
}

func TestALaterDialerGetsNamesThatAreNeverResolved(t *testing.T) {
	origin := serve(t, false, nil)
	std, _ := from(t, new(http.Transport), func(e *evenkeel.Transport) {
		e.Dialer = &net.Dialer{Resolver: &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
			t.Error("a name was resolved")
			return nil, errChanged
		}}}
	})
	want(t, std, origin.URL, "HTTP/1.1")
	std.DialContext = origin.dial
	want(t, std, "http://daemon.test/", "both set")
	std.DialContext = nil
	want(t, std, origin.URL, "HTTP/1.1")

	std, handle := from(t, new(http.Transport))
	want(t, std, origin.URL, "HTTP/1.1")
	std.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if addr != "daemon.test:80" {
			t.Errorf("the dialer got %s", addr)
		}
		return origin.dial(ctx, network, addr)
	}
	want(t, std, "http://daemon.test/", "HTTP/1.1")
	wantRequests(t, handle, 2)
	if d := simtest.Decision(handle.Stats().Origins[1], "balancing"); !strings.Contains(d.Reason, "DialContext") {
		t.Errorf("the decision is %+v", d)
	}
}

func TestConfigureStandsUntilThatFieldChanges(t *testing.T) {
	origin := serve(t, true, nil)
	cert, _ := testcert.New("configured")
	var transport *evenkeel.Transport
	old := trusting()
	old.DialContext = refuse
	std, _ := from(t, old, func(e *evenkeel.Transport) {
		transport, e.DialContext, e.TLSClientConfig.Certificates = e, nil, []tls.Certificate{cert}
	})
	next := func(shows string) {
		t.Helper()
		std.CloseIdleConnections()
		want(t, std, origin.URL, shows)
	}
	next("caller=configured")
	std.TLSClientConfig, std.IdleConnTimeout = &tls.Config{RootCAs: simtest.ServerRoots}, time.Hour
	next("caller=configured")
	transport.SetRootCAs(nobody())
	std.IdleConnTimeout = time.Minute
	next(distrusted)
	std.TLSClientConfig.RootCAs = simtest.ServerRoots.Clone()
	next("caller=configured")
	std.DialContext = (&net.Dialer{Deadline: time.Unix(1, 0)}).DialContext
	next("timeout")
}

// Conns that are replaced for their age are dialled with no request waiting.
func TestDialsAheadUseTheLatestSettings(t *testing.T) {
	simtest.InBothProtocols(t, func(w *simtest.World, http2 bool) {
		w.Fleet(2, http2, simtest.After(20*time.Millisecond))
		old := trusting()
		old.DialContext = w.Dial
		std, _ := shim.From(old, func(e *evenkeel.Transport) { e.Resolver, e.MaxConnAge = w, 10*time.Second })
		defer std.CloseIdleConnections()
		for range 3 {
			before, dials := w.DialCount(), make(chan struct{}, 100)
			std.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
				dials <- struct{}{}
				return w.Dial(ctx, network, addr)
			}
			for range 600 {
				simtest.Together(2, func() { want(w, std, simtest.SecureURL, "ok") })
			}
			synctest.Wait()
			simtest.Within(w, "dials by the latest dialer", len(dials), max(w.DialCount()-before, 1), w.DialCount()-before)
		}
	})
}

// These only fail under the race detector.
func TestNoReadingRacesWithACorrectProgram(t *testing.T) {
	origin := serve(t, true, nil)
	t.Run("between requests", func(t *testing.T) {
		std, _ := from(t, trusting(), func(e *evenkeel.Transport) { e.MaxConnAge = 20 * time.Millisecond })
		for range 50 {
			want(t, std, origin.URL, "HTTP/2")
			cert, _ := testcert.New("other")
			std.TLSClientConfig.RootCAs.AddCert(cert.Leaf)
			std.TLSClientConfig.Certificates = append(std.TLSClientConfig.Certificates[:0], cert)
		}
	})
	t.Run("while no conn is needed", func(t *testing.T) {
		std, _ := from(t, trusting())
		want(t, std, origin.URL, "HTTP/2")
		done := make(chan struct{})
		go func() {
			defer close(done)
			std.DialContext, std.TLSClientConfig.ServerName = origin.dial, "svc.test"
		}()
		want(t, std, origin.URL, "HTTP/2")
		<-done
	})
	t.Run("TLS settings during cleartext", func(t *testing.T) {
		plain := serve(t, false, nil)
		std, _ := from(t, &http.Transport{DisableKeepAlives: true})
		want(t, std, plain.URL, "HTTP/1.1")
		done := make(chan struct{})
		go func() {
			defer close(done)
			std.TLSClientConfig = new(tls.Config)
		}()
		want(t, std, plain.URL, "HTTP/1.1")
		<-done
	})
}
