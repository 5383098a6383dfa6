package h3_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"evenkeel.example/evenkeel"
)

type endpoints []netip.AddrPort

func (endpoints) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) { return nil, nil }

func (e endpoints) LookupEndpoints(context.Context, string, uint16) ([]netip.AddrPort, error) {
	return e, nil
}

func TestKeyKeepsItsReplicaAndCarriesItsDeadlineOnHTTP3(t *testing.T) {
	var w *world
	var fleet endpoints
	for i := range 3 {
		w = newWorld(t)
		w.advertise(`h3=":443"`)
		w.handler = func(rw http.ResponseWriter, r *http.Request) {
			fmt.Fprint(rw, i, r.Header.Get("X-Envoy-Expected-Rq-Timeout-Ms") != "")
		}
		fleet = append(fleet, w.start().tcp.Addr().(*net.TCPAddr).AddrPort())
	}
	w.url, w.transport.Resolver, w.transport.SendDeadline = "https://fleet.test", fleet, true
	w.transport.TLSClientConfig.ServerName = "127.0.0.1"
	get := func(key int) reply {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		r := w.send(evenkeel.WithOptions(ctx, evenkeel.Options{Affinity: fmt.Sprint(key)}), http.MethodGet, "/", nil)
		w.must(r.err)
		return r
	}
	var onTCP []string
	for key := range 12 {
		w.transport.CloseIdleConnections()
		onTCP = append(onTCP, get(key).text[:1])
	}
	for key, replica := range onTCP {
		w.until("on HTTP/3", func() bool {
			r := get(key)
			if r.text != replica+" true" {
				t.Fatalf("key %d got %q on %s, and went to replica %s before", key, r.text, r.Proto, replica)
			}
			return r.ProtoMajor == 3
		})
	}
}
