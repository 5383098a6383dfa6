package evenkeel_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"testing"
	"time"
)

func TestNameIsResolvedAgainBeforeARequestFails(t *testing.T) {
	inBothProtocols(t, func(w *world, http2 bool) {
		hosts, ips := w.fleet(2, http2, sayOK)
		w.answer(ips[0])
		w.get(secureURL)
		time.Sleep(500 * time.Millisecond)
		hosts[0].refuse.Store(true)
		hosts[0].stop()
		w.answer(ips[1])
		time.Sleep(100 * time.Millisecond)
		w.get(secureURL)
	})
}

func TestNameIsResolvedAgainWhileADialHangs(t *testing.T) {
	inBothProtocols(t, func(w *world, http2 bool) {
		hosts, ips := w.fleet(2, http2, sayOK)
		hosts[0].silent.Store(true)
		w.answer(ips[0])
		time.AfterFunc(time.Second, func() { w.answer(ips[1]) })
		if err := w.try("GET", secureURL, 5*time.Second); err != nil {
			w.Error(err)
		}
	})
}

func TestDeletedNameGivesADNSErrorUnderTraffic(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.serve("10.0.0.1", false, sayOK)
		w.get(secureURL)
		w.resolveWith(func(context.Context) ([]netip.Addr, error) { return nil, nil })
		h.refuse.Store(true)
		h.stop()
		w.load(1, time.Minute, time.Second)
		err := w.try("GET", secureURL, time.Second)
		if _, ok := errors.AsType[*net.DNSError](err); !ok {
			w.Errorf("the error is %v, want a DNSError", err)
		}
	})
}

// endpoints gives the world's answers as an EndpointResolver.
type endpoints struct{ *world }

func (e endpoints) LookupEndpoints(ctx context.Context, host string, port uint16) (all []netip.AddrPort, err error) {
	ips, err := e.LookupNetIP(ctx, "ip", host)
	for _, ip := range ips {
		all = append(all, netip.AddrPortFrom(ip, port+1))
	}
	return all, err
}

func TestRareRequestsFollowAnEndpointResolver(t *testing.T) {
	inBothProtocols(t, func(w *world, http2 bool) {
		w.Resolver = endpoints{w}
		hosts, ips := w.fleet(2, http2, sayOK)
		for turn := range 6 { // which from DNS would look like a rotation
			w.answer(ips[turn%2])
			time.Sleep(10 * time.Second)
			before := hosts[turn%2].requests.Load()
			w.get(secureURL)
			within(w, "requests to the address that is named", hosts[turn%2].requests.Load()-before, 1, 1)
		}
		if got, want := w.origin().Addresses[0].Addr, ips[1]+":444"; got != want {
			w.Errorf("the address is %s, want %s", got, want)
		}
	})
}
