package fleet

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
	"evenkeel.example/evenkeel/internal/testcert"
)

// nameServer is dnsmasq with no upstream, and with one name.
type nameServer struct {
	*peer.Server
	hosts string
}

func startNameServer(t *testing.T, ip string) *nameServer {
	s := &nameServer{hosts: filepath.Join(t.TempDir(), "hosts")}
	s.write(t, ip)
	s.Server = peer.Start(t, peer.Loopback, `
no-resolv
no-hosts
local=/#/
bind-interfaces
listen-address={host}
port={port}
addn-hosts=`+s.hosts+`
`, "dnsmasq", "--no-daemon", "--conf-file={config}")
	return s
}

func (s *nameServer) write(t *testing.T, ips ...string) {
	var lines string
	for _, ip := range ips {
		lines += ip + " svc.test\n"
	}
	if err := os.WriteFile(s.hosts, []byte(lines), 0o600); err != nil {
		t.Fatal(err)
	}
}

func (s *nameServer) answer(t *testing.T, ips ...string) {
	s.write(t, ips...)
	if err := syscall.Kill(s.PID, syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
}

func (s *nameServer) resolver() *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, s.Addr)
	}}
}

// twoListeners have one port on two addresses, as replicas do.
func twoListeners(t *testing.T) (first, second net.Listener, port string) {
	var err error
	for range 10 {
		first = peer.Loopback.Listen(t)
		_, port, _ = net.SplitHostPort(first.Addr().String())
		second, err = net.Listen("tcp", "127.0.0.2:"+port)
		if err == nil {
			return first, second, port
		}
	}
	t.Fatal(err)
	return nil, nil, ""
}

// See golang/go#23427.
func TestTrafficFollowsARealNameServer(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, http2 bool) {
		dns := startNameServer(t, "127.0.0.1")
		cert, roots := testcert.New("svc.test")
		first, second, port := twoListeners(t)
		var atFirst, atSecond, inARow atomic.Int64
		old := serve(t, first, cert, http2, func(http.ResponseWriter, *http.Request) { atFirst.Add(1); inARow.Store(0) })
		serve(t, second, cert, http2, func(http.ResponseWriter, *http.Request) { atSecond.Add(1); inARow.Add(1) })
		rt := trusting(t, roots)
		rt.Resolver = dns.resolver()
		url := "https://svc.test:" + port
		stop := offer(func() {
			if _, err := post(context.Background(), rt, url); err != nil {
				t.Error(err)
			}
		})
		defer stop()
		origin := func() evenkeel.OriginStats { return rt.Stats().Origins[0] }

		eventually(t, "the first address has load", func() bool { return atFirst.Load() >= 20 })
		dns.answer(t, "127.0.0.2")
		eventually(t, "the second has all of it", func() bool { return inARow.Load() >= 50 })
		eventually(t, "the first is drained and forgotten", func() bool { return len(origin().Addresses) == 1 })
		old.Close()

		dns.answer(t)
		eventually(t, "the name is gone", func() bool {
			_, err := dns.resolver().LookupHost(t.Context(), "svc.test")
			return err != nil
		})
		served := atSecond.Load()
		eventually(t, "the last good answer has outlasted two lookups", func() bool { return atSecond.Load() >= served+250 })
		stop()

		cold := trusting(t, roots)
		cold.Resolver = dns.resolver()
		_, err := post(t.Context(), cold, url)
		if failure, ok := errors.AsType[*net.DNSError](err); !ok || !failure.IsNotFound {
			t.Errorf("with no conns the error is %v, want that there is no such host", err)
		}
	})
}
