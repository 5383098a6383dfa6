package load

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
)

// tunedConnLimit bounds the handshakes that net/http has under way in a storm.
// It is above what any scenario needs at once, so that it costs nothing else.
const tunedConnLimit = 256

// idlePerHost keeps every connection that a scenario opens.
const idlePerHost = 1000

// TunedMeans describes [Tuned] to a reader of the results.
var TunedMeans = fmt.Sprintf(`"tuned" is http.DefaultTransport with MaxIdleConnsPerHost: %d, no MaxIdleConns, `+
	"MaxConnsPerHost: %d and a TLS session cache", idlePerHost, tunedConnLimit)

// These are the ways in which the lab sets up net/http.
var (
	// Default is http.DefaultTransport.
	Default = NewTransportClient("default", func(s Setup) http.RoundTripper { return defaultTransport(s) })

	// Pooled only raises the limit on idle connections. It defines C.
	Pooled = NewTransportClient("pooled", func(s Setup) http.RoundTripper { return pooled(s) })

	// Tuned has a large idle pool, a TLS session cache and a connection cap.
	Tuned = NewTransportClient("tuned", func(s Setup) http.RoundTripper {
		t := resuming(s)
		t.MaxConnsPerHost = tunedConnLimit
		return t
	})

	// HTTP1 has the pool and the cache, and speaks only HTTP/1.1.
	HTTP1 = NewTransportClient("http1", func(s Setup) http.RoundTripper {
		t := resuming(s)
		t.Protocols = new(http.Protocols)
		t.Protocols.SetHTTP1(true)
		return t
	})

	// RoundRobin has a transport for each address of the first answer, and
	// uses them in turn.
	RoundRobin = NewTransportClient("round-robin", func(s Setup) http.RoundTripper {
		rr := new(roundRobin)
		for _, addr := range s.Answers[0].Addrs {
			one := s
			one.Answers = []Answer{{Addrs: []netip.Addr{addr}}}
			rr.transports = append(rr.transports, resuming(one))
		}
		return rr
	})
)

func defaultTransport(s Setup) *http.Transport {
	t := http.DefaultTransport.(*http.Transport).Clone()
	t.TLSClientConfig = s.TLS()
	t.TLSNextProto = nil // The cloned map is bound to the original's pool.
	if len(s.Answers) > 0 {
		t.DialContext = dialThrough(s.resolver(), t.DialContext)
	}
	return t
}

func pooled(s Setup) *http.Transport {
	t := defaultTransport(s)
	t.MaxIdleConns, t.MaxIdleConnsPerHost = 0, idlePerHost
	return t
}

func resuming(s Setup) *http.Transport {
	t := pooled(s)
	t.TLSClientConfig.ClientSessionCache = tls.NewLRUClientSessionCache(0)
	return t
}

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// dialThrough looks the host up for each dial and tries its addresses in
// order, as net.Dialer does with DNS.
func dialThrough(r *resolver, dial dialFunc) dialFunc {
	return func(ctx context.Context, network, addr string) (conn net.Conn, err error) {
		host, port, err := net.SplitHostPort(addr)
		if err != nil {
			return nil, err
		}
		ips, err := r.LookupNetIP(ctx, "ip", host)
		for _, ip := range ips {
			conn, err = dial(ctx, network, net.JoinHostPort(ip.String(), port))
			if err == nil {
				break
			}
		}
		return conn, err
	}
}

type roundRobin struct {
	transports []*http.Transport
	turn       atomic.Uint64
}

func (rr *roundRobin) RoundTrip(req *http.Request) (*http.Response, error) {
	return rr.transports[rr.turn.Add(1)%uint64(len(rr.transports))].RoundTrip(req)
}
