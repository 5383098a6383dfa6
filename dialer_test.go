package evenkeel_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/simtest"
)

// replicas are servers on loopback, and the resolver that names them.
type replicas struct {
	evenkeel.Resolver
	addrs []netip.AddrPort
	conns [3]atomic.Int64
}

func (r *replicas) LookupEndpoints(context.Context, string, uint16) ([]netip.AddrPort, error) {
	return r.addrs, nil
}

func startReplicas(t *testing.T) *replicas {
	r := new(replicas)
	for i := range r.conns {
		server := httptest.NewUnstartedServer(http.HandlerFunc(simtest.SayOK))
		server.Config.ConnState = func(net.Conn, http.ConnState) { r.conns[i].Store(1) }
		server.Start()
		t.Cleanup(server.Close)
		r.addrs = append(r.addrs, netip.MustParseAddrPort(server.Listener.Addr().String()))
	}
	return r
}

func fetchPlain(ctx context.Context, transport *evenkeel.Transport) error {
	_, _, err := simtest.Fetch(transport, simtest.NewRequest(ctx, "GET", simtest.PlainURL, nil))
	return err
}

// The refusals look like what would count against an address, if the network gave it.
var refusals = []error{errors.New("not allowed"), syscall.ECONNREFUSED, os.ErrDeadlineExceeded, &net.DNSError{Err: "not allowed"}}

func TestDialerPassesOverWhatItsHookRefuses(t *testing.T) {
	for _, refusal := range refusals {
		r := startReplicas(t)
		transport := &evenkeel.Transport{Resolver: r, Dialer: &net.Dialer{Control: func(network, addr string, _ syscall.RawConn) error {
			if network != "tcp4" || addr != r.addrs[2].String() {
				return refusal
			}
			return nil
		}}}
		simtest.Together(8, func() {
			for range 30 {
				if err := fetchPlain(t.Context(), transport); err != nil {
					t.Errorf("refusing with %v: %v", refusal, err)
				}
			}
		})
		o := transport.Stats().Origins[0]
		if reached := r.conns[0].Load() + r.conns[1].Load(); reached != 0 || len(o.Addresses) != 3 || o.Ejections != 0 {
			t.Errorf("refusing with %v: %d refused servers were reached, and the stats are %+v", refusal, reached, o)
		}
		transport.Close()
	}
}

func TestDialersRefusalReachesOnlyItsCaller(t *testing.T) {
	type refusalKey struct{}
	transport := &evenkeel.Transport{Resolver: startReplicas(t), DisableKeepAlives: true, Dialer: &net.Dialer{
		ControlContext: func(ctx context.Context, _, _ string, _ syscall.RawConn) error {
			err, _ := ctx.Value(refusalKey{}).(error)
			return err
		},
	}}
	defer transport.Close()
	var callers atomic.Int64
	simtest.Together(8, func() {
		var want error
		if n := callers.Add(1); n <= int64(len(refusals)) {
			want = fmt.Errorf("caller %d: %w", n, refusals[n-1])
		}
		for range 20 {
			err := fetchPlain(context.WithValue(t.Context(), refusalKey{}, want), transport)
			if op, ok := err.(*net.OpError); ok && op.Op == "dial" {
				err = op.Err
			}
			if err != want {
				t.Errorf("got %v, want %v", err, want)
			}
		}
	})
}

func TestDialersSettingsApply(t *testing.T) {
	for want, transport := range map[string]*evenkeel.Transport{
		"both set":    {Resolver: startReplicas(t), Dialer: new(net.Dialer), DialContext: new(net.Dialer).DialContext},
		"i/o timeout": {Resolver: startReplicas(t), Dialer: &net.Dialer{Deadline: time.Unix(1, 0)}},
		"no suitable": {Resolver: startReplicas(t), Dialer: &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv6loopback}}},
		"its resolver": {Dialer: &net.Dialer{Resolver: &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
			return nil, errors.New("its resolver")
		}}}},
	} {
		transport.Proxy = http.ProxyURL(nil)
		if err := fetchPlain(t.Context(), transport); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// manyBefore is a resolver whose answer begins with many addresses that cannot be used.
func manyBefore(unusable string, usable ...netip.AddrPort) *replicas {
	r := new(replicas)
	for port := range uint16(40) {
		r.addrs = append(r.addrs, netip.AddrPortFrom(netip.MustParseAddr(unusable), port+1))
	}
	r.addrs = append(r.addrs, usable...)
	return r
}

func TestDialerPassesOverAnyNumberOfRefusals(t *testing.T) {
	allowed := startReplicas(t).addrs[0]
	transport := &evenkeel.Transport{Resolver: manyBefore("127.0.0.1", allowed), Dialer: &net.Dialer{Control: func(_, addr string, _ syscall.RawConn) error {
		if addr != allowed.String() {
			return refusals[0]
		}
		return nil
	}}}
	defer transport.Close()
	simtest.Together(8, func() {
		if err := fetchPlain(t.Context(), transport); err != nil {
			t.Error(err)
		}
	})
}

func TestALocalAddressLeavesOutTheOtherFamily(t *testing.T) {
	transport := &evenkeel.Transport{
		Resolver: manyBefore("::1", startReplicas(t).addrs...), Proxy: http.ProxyURL(nil),
		Dialer: &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}},
	}
	defer transport.Close()
	simtest.Together(8, func() {
		if err := fetchPlain(t.Context(), transport); err != nil {
			t.Error(err)
		}
	})
	if o := transport.Stats().Origins[0]; len(o.Addresses) != 3 || o.DialErrors != 0 {
		t.Errorf("%d addresses, and %d dials failed", len(o.Addresses), o.DialErrors)
	}
}
