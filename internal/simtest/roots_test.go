package simtest

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"testing"
	"time"
)

func (w *World) wantDistrust(url string) {
	w.Helper()
	err := w.Try("GET", url, time.Minute)
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); !ok {
		w.Errorf("got %v, want an unknown authority", err)
	}
}

func TestSetRootCAs(t *testing.T) {
	for name, cache := range map[string]func() tls.ClientSessionCache{
		"our cache":        func() tls.ClientSessionCache { return nil },
		"the user's cache": func() tls.ClientSessionCache { return tls.NewLRUClientSessionCache(0) },
	} {
		t.Run(name, func(t *testing.T) {
			InBothProtocols(t, func(w *World, http2 bool) {
				w.TLSClientConfig.ClientSessionCache = cache()
				h := w.Serve("10.0.0.1", http2, After(time.Second))
				Together(2, func() { w.Get(SecureURL) })
				resumed := w.Origin().ResumedHandshakes
				w.SetRootCAs(ServerRoots)
				w.Get(SecureURL)
				Within(w, "sessions resumed under new roots", w.Origin().ResumedHandshakes-resumed, 0, 0)

				go w.Get(SecureURL)
				time.Sleep(time.Second / 2)
				w.SetRootCAs(x509.NewCertPool())
				w.wantDistrust(SecureURL)
				time.Sleep(time.Second)
				Within(w, "conns left", h.Open.Load(), 0, 0)
			})
		})
	}
}

func TestSetRootCAsBeforeTheFirstRequest(t *testing.T) {
	InWorld(t, func(w *World) {
		w.Serve("10.0.0.1", true, SayOK)
		roots := x509.NewCertPool()
		w.SetRootCAs(roots)
		roots.AddCert(ServerCert.Leaf)
		w.DisableKeepAlives = true
		w.wantDistrust(SecureURL)
		w.SetRootCAs(roots)
		w.Get(SecureURL)
		if Decision(w.Origin(), "resumption").Choice != "off" {
			w.Error("the call froze the settings")
		}
	})
}

func TestSetRootCAsOverrulesADialUnderWay(t *testing.T) {
	for _, trusted := range []bool{true, false} {
		InWorld(t, func(w *World) {
			w.Serve("10.0.0.1", true, SayOK)
			w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
				time.Sleep(time.Second)
				return w.Dial(ctx, network, addr)
			}
			roots, verdict := x509.NewCertPool(), w.wantDistrust
			if trusted {
				w.TLSClientConfig.RootCAs, roots, verdict = roots, ServerRoots, w.Get
			}
			time.AfterFunc(time.Second/2, func() { w.SetRootCAs(roots) })
			verdict(SecureURL)
		})
	}
}

func TestSetRootCAsCoversAnHTTPSProxy(t *testing.T) {
	InWorld(t, func(w *World) {
		w.Serve("127.0.0.1", false, func(rw http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(rw, r.RequestURI) })
		w.Proxy = http.ProxyURL(&url.URL{Scheme: "https", Host: "127.0.0.1"})
		w.Get(PlainURL)
		w.SetRootCAs(x509.NewCertPool())
		w.wantDistrust(PlainURL)
	})
}
