package evenkeel_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"testing/synctest"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/simtest"
)

// addressesDialled makes a request whose dials all fail, and returns where they were to go.
func addressesDialled(t *testing.T, target, proxy *url.URL) (addrs []string) {
	synctest.Test(t, func(t *testing.T) {
		transport := &evenkeel.Transport{Proxy: http.ProxyURL(proxy), DialContext: func(_ context.Context, _, addr string) (net.Conn, error) {
			addrs = append(addrs, addr)
			return nil, errors.New("no network")
		}}
		defer transport.Close()
		if _, _, err := simtest.Fetch(transport, &http.Request{URL: target, Header: http.Header{}}); err == nil {
			t.Error("the request succeeded")
		}
	})
	return slices.Compact(addrs)
}

func TestHostThatLosesALabelIsNeverDialled(t *testing.T) {
	for _, host := range []string{"\u200b", "\ufeff\u2060:8080", "\u034f.", "\u00ad\u3002\u00ad", "\u200b.svc.test", "a.\u00ad.test", "xn--\u00ad"} {
		for _, scheme := range []string{"http", "https"} {
			for _, proxy := range []*url.URL{nil, {Scheme: "http", Host: "proxy.test"}, {Scheme: "socks5", Host: "proxy.test"}} {
				if got := addressesDialled(t, &url.URL{Scheme: scheme, Host: host}, proxy); got != nil {
					t.Errorf("%s://%+q through %v: dialled %+q", scheme, host, proxy, got)
				}
			}
			if got := addressesDialled(t, &url.URL{Scheme: scheme, Host: "svc.test"}, &url.URL{Scheme: "http", Host: host}); got != nil {
				t.Errorf("through %+q: dialled %+q", host, got)
			}
		}
	}
}

func TestHostIsDialledAsItWasNamed(t *testing.T) {
	for host, want := range map[string]string{
		"Bücher.test.":   "xn--bcher-kva.test.:80",
		"s\u00advc.test": "svc.test:80",
		"[fe80::1%é]:81": "[fe80::1%é]:81",
		// This is the Punycode for "svc", which must not become that name.
		"xn--svc-\u00ad.test": "xn--svc-\u00ad.test:80",
	} {
		if got := addressesDialled(t, &url.URL{Scheme: "http", Host: host}, nil); !slices.Equal(got, []string{want}) {
			t.Errorf("%+q: dialled %+q, want %+q", host, got, want)
		}
	}
}
