package evenkeel_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"testing"
	"time"

	"evenkeel.example/evenkeel/internal/push"
	"evenkeel.example/evenkeel/internal/simtest"
)

func TestNameIsResolvedAgainBeforeARequestFails(t *testing.T) {
	simtest.InBothProtocols(t, func(w *simtest.World, http2 bool) {
		hosts, ips := w.Fleet(2, http2, simtest.SayOK)
		w.Answer(ips[0])
		w.Get(simtest.SecureURL)
		time.Sleep(500 * time.Millisecond)
		hosts[0].Refuse.Store(true)
		hosts[0].Stop()
		w.Answer(ips[1])
		time.Sleep(100 * time.Millisecond)
		w.Get(simtest.SecureURL)
	})
}

func TestNameIsResolvedAgainWhileADialHangs(t *testing.T) {
	simtest.InBothProtocols(t, func(w *simtest.World, http2 bool) {
		hosts, ips := w.Fleet(2, http2, simtest.SayOK)
		hosts[0].Silent.Store(true)
		w.Answer(ips[0])
		time.AfterFunc(time.Second, func() { w.Answer(ips[1]) })
		if err := w.Try("GET", simtest.SecureURL, 5*time.Second); err != nil {
			w.Error(err)
		}
	})
}

func TestDeletedNameGivesADNSErrorUnderTraffic(t *testing.T) {
	simtest.InWorld(t, func(w *simtest.World) {
		h := w.Serve("10.0.0.1", false, simtest.SayOK)
		w.Get(simtest.SecureURL)
		w.ResolveWith(func(context.Context) ([]netip.Addr, error) { return nil, nil })
		h.Refuse.Store(true)
		h.Stop()
		w.Load(1, time.Minute, time.Second)
		err := w.Try("GET", simtest.SecureURL, time.Second)
		if _, ok := errors.AsType[*net.DNSError](err); !ok {
			w.Errorf("the error is %v, want a DNSError", err)
		}
	})
}

// endpoints gives the world's answers as an EndpointResolver.
type endpoints struct{ *simtest.World }

func (e endpoints) LookupEndpoints(ctx context.Context, host string, port uint16) (all []netip.AddrPort, err error) {
	ips, err := e.LookupNetIP(ctx, "ip", host)
	for _, ip := range ips {
		all = append(all, netip.AddrPortFrom(ip, port+1))
	}
	return all, err
}

func TestRareRequestsFollowAnEndpointResolver(t *testing.T) {
	simtest.InBothProtocols(t, func(w *simtest.World, http2 bool) {
		w.Resolver = endpoints{w}
		hosts, ips := w.Fleet(2, http2, simtest.SayOK)
		for turn := range 6 { // which from DNS would look like a rotation
			w.Answer(ips[turn%2])
			time.Sleep(10 * time.Second)
			before := hosts[turn%2].Requests.Load()
			w.Get(simtest.SecureURL)
			simtest.Within(w, "requests to the address that is named", hosts[turn%2].Requests.Load()-before, 1, 1)
		}
		if got, want := w.Origin().Addresses[0].Addr, ips[1]+":444"; got != want {
			w.Errorf("the address is %s, want %s", got, want)
		}
	})
}

// pushing is an EndpointResolver that tells of changes. Each answer is 10 ms old.
type pushing struct {
	endpoints
	push.Signal
}

func (p *pushing) LookupEndpoints(ctx context.Context, host string, port uint16) ([]netip.AddrPort, error) {
	p.Listen(ctx)
	defer time.Sleep(10 * time.Millisecond)
	return p.endpoints.LookupEndpoints(ctx, host, port)
}

func TestPushedChangeTakesEffectAtOnce(t *testing.T) {
	simtest.InBothProtocols(t, func(w *simtest.World, http2 bool) {
		resolver := &pushing{endpoints: endpoints{w}}
		w.Resolver = resolver
		hosts, ips := w.Fleet(4, http2, simtest.SayOK)
		moveTo := func(i int) {
			w.Answer(ips[i])
			resolver.Fire()
		}
		expectAt := func(i int, when string) {
			time.Sleep(100 * time.Millisecond)
			before := hosts[i].Requests.Load()
			w.Get(simtest.SecureURL)
			simtest.Within(w, "requests to the address that is named "+when, hosts[i].Requests.Load()-before, 1, 1)
		}
		moveTo(0)
		expectAt(0, "at first")
		moveTo(1)
		expectAt(1, "with a conn open")
		moveTo(2)
		time.Sleep(5 * time.Millisecond)
		moveTo(3)
		expectAt(3, "during a lookup")
		w.CloseIdleConnections()
		moveTo(0)
		expectAt(0, "with no conn")

		w.CloseIdleConnections()
		go func() {
			for range 400 {
				moveTo(1)
				time.Sleep(5 * time.Millisecond)
			}
		}()
		time.Sleep(time.Millisecond)
		if err := w.Try("GET", simtest.SecureURL, time.Second); err != nil {
			w.Errorf("while changes come faster than lookups end: %v", err)
		}
	})
}
