package evenkeel_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/simtest"
)

// A fleetOf is a resolver that names so many addresses.
type fleetOf int

func (n fleetOf) LookupNetIP(context.Context, string, string) (ips []netip.Addr, err error) {
	for i := range int(n) {
		ips = append(ips, netip.AddrFrom4([4]byte{127, 1, byte(i >> 8), byte(i)}))
	}
	return ips, nil
}

// BenchmarkAddresses shows the time of a request, the server's included, as the
// addresses of its origin grow in number. All lead to one server. net/http knows
// only one, and "std-each" is a net/http transport for each, used in turn.
func BenchmarkAddresses(b *testing.B) {
	for _, major := range []int{1, 2} {
		for _, c := range []struct {
			client    string
			addresses int
		}{{"std", 1}, {"evenkeel", 1}, {"evenkeel", 10}, {"evenkeel", 100}, {"evenkeel", 1000}, {"std-each", 1000}} {
			b.Run(fmt.Sprintf("HTTP%d/%s/%d", major, c.client, c.addresses), func(b *testing.B) {
				var protocols http.Protocols
				protocols.SetHTTP1(major == 1)
				protocols.SetUnencryptedHTTP2(major == 2)
				server := httptest.NewUnstartedServer(http.HandlerFunc(simtest.SayOK))
				server.Config.Protocols = &protocols
				server.Start()
				defer server.Close()
				var conns atomic.Int64
				dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
					conns.Add(1)
					return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
				}
				var clients []http.RoundTripper
				if c.client == "evenkeel" {
					clients = append(clients, &evenkeel.Transport{Protocols: &protocols, DialContext: dial, Resolver: fleetOf(c.addresses)})
				} else {
					for range c.addresses {
						clients = append(clients, &http.Transport{Protocols: &protocols, DialContext: dial, MaxIdleConnsPerHost: 100})
					}
				}

				warm := time.Now().Add(2 * time.Second) // Load is spread as it lasts.
				callWhile(b, clients, func(int) bool { return time.Now().Before(warm) })
				const batch = 10_000
				for b.Loop() {
					callWhile(b, clients, func(sent int) bool { return sent < batch })
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*batch), "ns/op")
				b.ReportMetric(float64(conns.Load()), "conns")
				for _, client := range clients {
					(&http.Client{Transport: client}).CloseIdleConnections()
				}
			})
		}
	}
}

// callWhile has 32 callers send requests through the clients in turn.
func callWhile(b *testing.B, clients []http.RoundTripper, more func(sent int) bool) {
	var count atomic.Int64
	var callers sync.WaitGroup
	for range 32 {
		callers.Go(func() {
			req := simtest.NewRequest(b.Context(), http.MethodGet, "http://fleet.test", nil)
			for n := int(count.Add(1)) - 1; more(n); n = int(count.Add(1)) - 1 {
				if _, _, err := simtest.Fetch(clients[n%len(clients)], req); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	callers.Wait()
}
