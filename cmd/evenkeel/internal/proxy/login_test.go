package proxy

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// domain is a server that logs in connections. "SCHEME begin" gets a challenge,
// after which "SCHEME as NAME" logs in. "SCHEME ticket NAME" does so at once.
type domain struct {
	*httptest.Server
	loggedIn atomic.Int32 // It counts the open connections that have a user.
	busy     atomic.Int32 // This many more requests of users are to get 503.
}

type domainSession struct {
	challenged bool
	user       string
}

func newDomain(t *testing.T, secure bool) *domain {
	type sessionKey struct{}
	var sessions sync.Map
	d := new(domain)
	d.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s := r.Context().Value(sessionKey{}).(*atomic.Pointer[domainSession])
		words := append(strings.Fields(strings.Join(r.Header["Authorization"], " ")), "", "", "")
		if words[0] == "Basic" {
			words = words[2:]
		}
		_, _ = io.Copy(io.Discard, r.Body)
		switch {
		case words[1] == "begin":
			s.Store(&domainSession{challenged: true})
			w.Header()["Www-Authenticate"] = []string{`Basic realm="a, b"`, "Bearer, " + words[0] + " nonce"}
			w.WriteHeader(http.StatusUnauthorized)
			return
		case words[1] == "ticket" || words[1] == "as" && s.Load().challenged:
			s.Store(&domainSession{user: words[2]})
			d.loggedIn.Add(1)
		}
		if user := s.Load().user; user == "" {
			w.Header()["Www-Authenticate"] = []string{"Negotiate", "NTLM"}
			w.WriteHeader(http.StatusUnauthorized)
		} else if d.busy.Add(-1) >= 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			w.Header().Set("X-User", user)
			fmt.Fprint(w, user, " ", r.Proto)
		}
	}))
	d.Config.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		s := new(atomic.Pointer[domainSession])
		s.Store(new(domainSession))
		sessions.Store(c, s)
		return context.WithValue(ctx, sessionKey{}, s)
	}
	d.Config.ConnState = func(c net.Conn, state http.ConnState) {
		if s, _ := sessions.Load(c); state == http.StateClosed && s.(*atomic.Pointer[domainSession]).Load().user != "" {
			d.loggedIn.Add(-1)
		}
	}
	d.EnableHTTP2 = secure
	if secure {
		d.StartTLS()
	} else {
		d.Config.Protocols = cleartextH2()
		d.Config.Protocols.SetHTTP1(true)
		d.Start()
	}
	t.Cleanup(d.Close)
	return d
}

func (d *domain) awaitLogout(t *testing.T) {
	t.Helper()
	eventually(t, "the logged-in connections close", func() bool { return d.loggedIn.Load() == 0 })
}

// ask sends a GET on the wire's connection, with one Authorization if given.
func (w *wire) ask(authorization string) reply {
	w.r.t.Helper()
	if authorization != "" {
		authorization = "Authorization: " + authorization + "\n"
	}
	w.send("GET / HTTP/1.1\nHost: front.test\n" + authorization + "\n")
	return w.reply()
}

func (w *wire) logIn(scheme, user string) reply {
	w.r.t.Helper()
	w.ask(scheme+" begin").want(w.r.t, 401, "")
	return w.ask(scheme+" as "+user).want(w.r.t, 200, "")
}

func TestLoggedInConnectionServesOnlyItsCaller(t *testing.T) {
	for name, c := range map[string]struct {
		secure              bool
		scheme, keys, proto string
	}{
		"NTLM":            {false, "NTLM", "", "HTTP/1.1"},
		"lower case":      {false, "negotiate", "", "HTTP/1.1"},
		"after Basic":     {false, "Basic eA==\nAuthorization: Kerberos", "", "HTTP/1.1"},
		"HTTP/2 on offer": {true, "Negotiate", "tls: {insecure: true}", "HTTP/1.1"},
		"only HTTP/2":     {false, "Negotiate", "protocol: http2", "HTTP/2.0"},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDomain(t, c.secure)
			r := start(t, simple(d.URL, "", c.keys))
			callers := map[string]*wire{"ann": r.dial(""), "bob": r.dial("")}
			for _, w := range callers {
				w.ask("").want(t, 401, "")
				w.ask(c.scheme+" begin").want(t, 401, "")
			}
			for user, w := range callers {
				w.ask(c.scheme+" as "+user).want(t, 200, "")
			}
			for range 3 {
				r.get("/").want(t, 401, "")
				r.get("/", "Authorization", "NTLM nonsense").want(t, 401, "")
				for user, w := range callers {
					if got := w.ask("").body; got != user+" "+c.proto {
						t.Errorf("%s was served as %q", user, got)
					}
				}
			}
			for _, w := range callers {
				w.Close()
			}
			d.awaitLogout(t)
		})
	}
}

func TestMultiplexedCallerIsLoggedInForOneRequest(t *testing.T) {
	d, id := newDomain(t, false), newIdentity(t)
	r := start(t, secured(id, "", "http3: true", d.URL, ""))
	users := []string{"ann", "bob", "cy"}
	for _, client := range []*http.Client{r.h2, r.overQUIC(id.trust())} {
		ask := func(user string, header ...string) reply {
			return r.do(client, r.request("POST", "/"+user, strings.NewReader("body"), header...))
		}
		for _, user := range users {
			ask(user, "Authorization", "NTLM begin").want(t, 401, "")
		}
		for _, user := range users {
			if got := ask(user, "Authorization", "NTLM as "+user).body; got != user+" HTTP/1.1" {
				t.Errorf("%s was served as %q", user, got)
			}
			ask(user).want(t, 401, "")
			ask(user, "Authorization", "NTLM nonsense").want(t, 401, "")
		}
		ask("dee", "Authorization", "Negotiate ticket dee").want(t, 200, "")
		ask("dee").want(t, 401, "")
		d.awaitLogout(t)
	}
}

func TestLoginLastsThroughRetriesAndReloads(t *testing.T) {
	a, b := newDomain(t, false), newDomain(t, false)
	at := func(keys string, addrs ...string) string {
		return simple("http://service.test", "retries: 2", fmt.Sprintf("addresses: [%s], %s", strings.Join(addrs, ", "), keys))
	}
	addrA, addrB := a.Listener.Addr().String(), b.Listener.Addr().String()
	r := start(t, at("", addrA, addrB, deadAddr(t)))
	for range 10 {
		w := r.dial("")
		w.logIn("NTLM", "ann")
		w.Close()
	}

	r.mustReload(at("", addrA))
	w := r.dial("")
	a.busy.Store(1)
	w.logIn("NTLM", "bob")
	r.mustReload(at("timeout: 30s", addrB, addrA))
	w.ask("").want(t, 200, "")
	r.get("/").want(t, 401, "")

	r.mustReload(at("", addrB)) // This removes the login's address.
	w.ask("").want(t, 401, "")
	a.awaitLogout(t)
	w.logIn("NTLM", "bob")
	r.mustReload(at("connect_timeout: 9s", addrB)) // This replaces the login's pool.
	b.awaitLogout(t)
	w.logIn("NTLM", "bob")
}

func TestLoginAtTheAuthServiceServesOnlyItsCaller(t *testing.T) {
	d := newDomain(t, false)
	app := backend(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("X-User")) })
	r := start(t, simple(app.URL, fmt.Sprintf("auth: {url: %q, headers: X-User}", d.URL), ""))
	w := r.dial("")
	w.logIn("NTLM", "ann")
	r.get("/").want(t, 401, "")
	if got := w.ask("").body; got != "ann" {
		t.Errorf("served as %q", got)
	}
}

func TestLoginPassesThroughTwoSidecars(t *testing.T) {
	d := newDomain(t, false)
	near, _, _, _ := quicPair(t, d.URL)
	w := near.dial("")
	w.logIn("NTLM", "ann")
	near.get("/").want(t, 401, "")
	w.ask("").want(t, 200, "")
	w.Close()
	d.awaitLogout(t)
}
