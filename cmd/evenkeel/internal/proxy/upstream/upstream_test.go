package upstream

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/inbound"
)

// zoneFile answers with an address, "gone" or "down" for each name.
type zoneFile map[string]string

func (z zoneFile) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	if ip, err := netip.ParseAddr(z[host]); err == nil {
		return []netip.Addr{ip}, nil
	}
	return nil, &net.DNSError{IsNotFound: z[host] == "gone"}
}

func TestDiscoveryFollowsDNS(t *testing.T) {
	d := newDiscovery()
	d.setTargets([]config.HostPort{{Host: "a", Port: 1}, {Host: "b", Port: 2}})
	for _, step := range [][3]string{
		{"down", "127.0.0.2", "[127.0.0.2:2] false"},
		{"127.0.0.1", "127.0.0.3", "[127.0.0.1:1 127.0.0.3:2] false"},
		{"down", "gone", "[127.0.0.1:1] false"},
		{"gone", "down", "[] true"},
	} {
		d.dns = zoneFile{"a": step[0], "b": step[1]}
		d.used.Store(true)
		if addrs, err := d.LookupEndpoints(t.Context(), "", 0); fmt.Sprint(addrs, err != nil) != step[2] {
			t.Errorf("%q: got %v, %v", step, addrs, err)
		}
	}
}

func TestEachNameIsLoggedWhenItFailsAndWhenItWorksAgain(t *testing.T) {
	var log strings.Builder
	d := newDiscovery()
	d.log = slog.New(slog.NewTextHandler(&log, nil))
	d.setTargets([]config.HostPort{{Host: "a", Port: 1}, {Host: "b", Port: 2}})
	for _, b := range []string{"gone", "gone", "127.0.0.2", "127.0.0.2"} {
		d.dns = zoneFile{"a": "127.0.0.1", "b": b}
		if _, err := d.lookUp(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if lines := strings.Split(log.String(), "\n"); len(lines) != 3 || !strings.Contains(lines[0], `"lookup failed" name=b`) || !strings.Contains(lines[1], `again" name=b`) {
		t.Errorf("got %q", lines)
	}
}

func TestIdleUpstreamIsLookedUpSeldom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Client{discovery: newDiscovery(), config: config.Upstream{URL: new(url.URL)}}
		c.discovery.setTargets([]config.HostPort{{Host: "a", Port: 1}})
		next := netip.MustParseAddr("127.0.0.1")
		fresh := func() bool {
			next = next.Next()
			c.discovery.dns = zoneFile{"a": next.String()}
			addrs, err := c.discovery.LookupEndpoints(t.Context(), "", 0)
			return err == nil && addrs[0].Addr() == next
		}
		for second := range 30 {
			if got := fresh(); got != (second%10 == 0) {
				t.Errorf("at %d s, a lookup: %t", second, got)
			}
			time.Sleep(time.Second)
		}
		call := c.Begin(nil, new(inbound.Request), new(http.Request), Ordinary)
		if first, second := fresh(), fresh(); !first || !second {
			t.Error("a request under way got an old answer")
		}
		call.End(nil)
		if fresh() {
			t.Error("looked up again with no request")
		}
	})
}

type answering int

func (status answering) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: int(status), Body: http.NoBody}, nil
}

func TestTwoFailuresTakeAnAddressOutAndOnePassBringsItIn(t *testing.T) {
	k := checker{discovery: newDiscovery(), log: slog.New(slog.DiscardHandler)}
	k.config.URL, k.config.Health = &url.URL{Scheme: "http", Host: "up.test"}, config.Health{Path: "/", Timeout: time.Minute}
	k.discovery.setTargets([]config.HostPort{{Host: "127.0.0.1", Port: 1}})
	var got []bool
	for _, status := range []answering{500, 200, 500, 302, 404, 503, 204} {
		k.transport = status
		got = append(got, k.round(t.Context()))
	}
	if fmt.Sprint(got) != "[false true true true true false true]" {
		t.Errorf("got %v", got)
	}
}

func TestOwnZoneIsFoundFromTheHostsAddresses(t *testing.T) {
	c := &config.Config{Zones: map[string][]netip.Prefix{
		"far":  {netip.MustParsePrefix("0.0.0.0/32")},
		"here": {netip.MustParsePrefix("127.0.0.0/8")},
	}}
	if got := OwnZone(c); got != "here" {
		t.Errorf("got %q", got)
	}
}

func TestMisspeltNameStaysListed(t *testing.T) {
	c := config.NewUpstream("up")
	c.URL, c.Addresses = &url.URL{Scheme: "http", Host: "up.test"}, []config.HostPort{{Host: "a", Port: 1}, {Host: "typo", Port: 1}}
	u := New(c, config.Material{}, nil, nil)
	u.Start(slog.New(slog.DiscardHandler), nil, nil)
	u.Client.discovery.dns = zoneFile{"a": "127.0.0.1", "typo": "gone"}
	if _, err := u.Client.discovery.lookUp(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got := u.Describe(time.Now()).Addresses; len(got) != 2 || got[0].Name != "127.0.0.1:1" || got[1].Name != "typo:1" || got[1].State != "cannot be looked up" {
		t.Errorf("got %+v", got)
	}
}
