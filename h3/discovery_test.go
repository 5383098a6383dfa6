package h3_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"evenkeel.example/evenkeel/h3"
	"evenkeel.example/evenkeel/internal/testcert"
)

func TestOfferIsTakenUpAndWithdrawn(t *testing.T) {
	for name, c := range map[string]struct{ age, withdrawal string }{
		"clear":         {"", "clear"},
		"other offer":   {"", `h2=":1"`},
		"left to lapse": {"; ma=1", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).start()
			if w.advertise(w.offer + c.age); w.post() != 2 {
				t.Error("the first request did not go on TCP")
			}
			w.reach(3)
			w.advertise(c.withdrawal)
			w.until("withdrawn", func() bool { w.post(); return strings.Contains(w.decision(), "does not offer") })
			w.stayOnTCP("does not offer")
			w.until("rid of QUIC", func() bool { return w.stats().Conns.Idle == 1 })
			w.advertise(w.offer)
			w.reach(3)
		})
	}
}

func TestBadHeaderIsIgnored(t *testing.T) {
	w := newWorld(t).start()
	bad := []string{w.offer + "; ma=soon", w.offer + `; x="` + strings.Repeat("x", 100<<10) + `"`, "clear?"}
	for _, value := range bad {
		w.advertise(value)
		w.stayOnTCP("does not offer")
	}
	w.advertise(w.offer)
	w.reach(3)
	for _, value := range bad {
		w.advertise(value)
		if w.post(); strings.Contains(w.decision(), "does not offer") {
			t.Errorf("%.30q withdrew the offer", value)
		}
	}
}

func TestUsersWord(t *testing.T) {
	w := newWorld(t)
	known, err := h3.Origin(w.url)
	w.must(err)
	w.transport.HTTP3 = h3.New(known, h3.Always())
	w.advertise("clear")
	w.start().reach(3)
}

func TestAlternativeMustBeTheOrigin(t *testing.T) {
	other, _ := testcert.New("localhost")
	for name, cert := range map[string]tls.Certificate{"its own name": other, "the origin's name": certificate} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.transport.TLSClientConfig.RootCAs = roots.Clone()
			w.transport.TLSClientConfig.RootCAs.AddCert(other.Leaf)
			w.transport.Resolver = loopback{}
			w.quicTLS.Certificates = []tls.Certificate{cert}
			w.advertise(strings.Replace(w.offer, ":", "localhost:", 1))
			if w.start(); cert.Leaf == certificate.Leaf {
				w.reach(3)
			} else {
				w.stayOnTCP("certificate")
			}
		})
	}
}

type loopback struct{}

func (loopback) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
}

// tunnel is a proxy for CONNECT.
func tunnel(w http.ResponseWriter, r *http.Request) {
	server, err := net.Dial("tcp", r.Host)
	if err != nil {
		return
	}
	defer server.Close()
	client, _, _ := w.(http.Hijacker).Hijack()
	defer client.Close()
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(client, server) }()
	_, _ = io.Copy(server, client)
}

func TestNoPacketBypassesAProxyOrDialer(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(tunnel))
	defer proxy.Close()
	for phrase, set := range map[string]func(*world){
		"proxy": func(w *world) {
			w.transport.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(proxy.URL) }
		},
		"DialContext": func(w *world) { w.transport.DialContext = new(net.Dialer).DialContext },
		"DialTLSContext": func(w *world) {
			w.transport.DialTLSContext = (&tls.Dialer{Config: w.transport.TLSClientConfig}).DialContext
		},
	} {
		t.Run(phrase, func(t *testing.T) {
			w := newWorld(t)
			known, err := h3.Origin(w.url)
			w.must(err)
			w.transport.HTTP3 = h3.New(known, h3.Always())
			set(w)
			if w.start().stayOnTCP(phrase); w.udp.packets.Load() > 0 {
				t.Error("UDP was sent")
			}
		})
	}
}

func TestMisdirectedRequestGoesToTheOrigin(t *testing.T) {
	w := newWorld(t)
	var refused atomic.Int64
	w.handler = func(rw http.ResponseWriter, r *http.Request) {
		if text, _ := io.ReadAll(r.Body); r.ProtoMajor == 3 {
			refused.Add(1)
			rw.WriteHeader(http.StatusMisdirectedRequest)
		} else if string(text) != "text" {
			rw.WriteHeader(http.StatusBadRequest)
		}
	}
	if w.start().stayOnTCP("421"); refused.Load() == 0 {
		t.Error("the alternative was never tried")
	}
}

func TestWhatStaysOnTCP(t *testing.T) {
	w := newWorld(t)
	w.handler = func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }
	w.start().reach(3)
	for name, c := range map[string]struct {
		size   int
		header http.Header
	}{
		"gRPC":    {1, http.Header{"Content-Type": {"application/grpc"}}},
		"upgrade": {0, http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}},
		"bulk":    {4 << 20, http.Header{}},
	} {
		req, err := http.NewRequest(http.MethodPost, w.url, strings.NewReader(strings.Repeat("x", c.size)))
		w.must(err)
		req.Header = c.header
		r := w.do(req)
		if w.must(r.err); r.ProtoMajor == 3 {
			t.Errorf("%s went on HTTP/3", name)
		}
	}
}
