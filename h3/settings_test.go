package h3_test

import (
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"
)

func TestDialersHookGuardsQUIC(t *testing.T) {
	for _, allowed := range []bool{true, false} {
		w := newWorld(t)
		var asked atomic.Bool
		w.transport.Dialer = &net.Dialer{Control: func(network, addr string, _ syscall.RawConn) error {
			if addr != w.tcp.Addr().String() {
				t.Errorf("the hook saw %s %s", network, addr)
			}
			if network == "udp4" {
				asked.Store(true)
				if !allowed {
					return errors.New("not allowed")
				}
			}
			return nil
		}}
		w.start()
		if allowed {
			w.reach(3)
		} else {
			w.until("refused", func() bool { return w.post() < 3 && w.stats().DialErrors > 0 })
		}
		if sent := w.udp.packets.Load() > 0; !asked.Load() || sent != allowed {
			t.Errorf("allowed: %t, asked: %t, packets sent: %t", allowed, asked.Load(), sent)
		}
	}
}

func TestDialersLocalAddressMayBeAWildcardOfEitherFamily(t *testing.T) {
	for _, ip := range []net.IP{nil, net.IPv4zero, net.IPv6unspecified, net.IPv4(127, 0, 0, 1)} {
		w := newWorld(t)
		w.transport.Dialer = &net.Dialer{LocalAddr: &net.TCPAddr{IP: ip}}
		w.start().reach(3)
	}
}

func TestSetRootCAsCoversQUIC(t *testing.T) {
	w := newWorld(t).start()
	w.reach(3)
	w.transport.SetRootCAs(x509.NewCertPool())
	for range 20 {
		r := w.send(t.Context(), http.MethodGet, "/", nil)
		if _, ok := errors.AsType[x509.UnknownAuthorityError](r.err); !ok {
			t.Fatalf("got %v, want an unknown authority", r.err)
		}
	}
}
