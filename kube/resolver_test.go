package kube

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/simtest"
)

var _ evenkeel.EndpointResolver = Resolver{}

func TestTransportFollowsTheSlicesAndTheirZones(t *testing.T) {
	withFake(t, func(f *fake) {
		hosts, ips := f.Fleet(3, false, simtest.After(5*time.Millisecond))
		w := f.watch()
		defer w.Close()
		resolver := Resolver{"svc.test": w}
		f.Resolver, f.PreferAddr = resolver, resolver.InZone("near")
		for _, step := range []struct {
			endpoints []string
			used      string
		}{
			{[]string{ips[0]}, "[0]"},
			{[]string{ips[0], ips[1]}, "[0 1]"},
			{[]string{ips[1], ips[2]}, "[1 2]"},
			{[]string{ips[0] + "@far", ips[1] + "@far", ips[2] + "@near"}, "[2]"},
			{[]string{ips[0] + "@near", ips[1] + "@far", ips[2] + "@far"}, "[0]"},
		} {
			f.send("MODIFIED", "a", step.endpoints...)
			synctest.Wait()
			failed := f.Load(1000, 60*time.Millisecond, time.Second)
			for _, h := range hosts {
				h.Requests.Store(0)
			}
			failed += f.Load(1000, 60*time.Millisecond, time.Second)
			var used []int
			for i, h := range hosts {
				if h.Requests.Load() > 0 {
					used = append(used, i)
				}
			}
			if fmt.Sprint(used) != step.used || failed > 0 {
				f.Errorf("with %v, %d failed and %v were used, want %s", step.endpoints, failed, used, step.used)
			}
		}
	})
}

func TestKeys(t *testing.T) {
	web, admin := new(Watch), new(Watch)
	r := Resolver{"Orders": web, "orders:9090": admin, "stock.shop.svc.:8080": web}
	for _, c := range []struct {
		host, port string
		want       *Watch
		complaint  string
	}{
		{"orders", "80", web, ""},
		{"ORDERS.", "443", web, ""},
		{"orders", "9090", admin, ""},
		{"stock.shop.svc", "8080", web, ""},
		{"orders", "8080", nil, `add the key "orders:8080"`},
		{"stock.shop.svc", "80", nil, `add the key "stock.shop.svc:80"`},
		{"orders.example.com", "443", nil, ""},
	} {
		got, err := r.find(c.host, c.port)
		if got != c.want || (err == nil) != (c.complaint == "") || !strings.Contains(fmt.Sprint(err), c.complaint) {
			t.Errorf("%s:%s: got %p and %v, want %p and %q", c.host, c.port, got, err, c.want, c.complaint)
		}
	}
	if _, err := (Resolver{"http://orders": web}).find("orders", "80"); err == nil {
		t.Error("a URL was taken for a key")
	}
	// Package net answers for an IP address without asking a server.
	if addrs, err := r.LookupEndpoints(t.Context(), "127.0.0.1", 81); err != nil || len(addrs) != 1 || addrs[0].Port() != 81 {
		t.Errorf("another host gave %v, %v", addrs, err)
	}
}
