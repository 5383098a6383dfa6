package fleet

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/link"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/link/linktest"
	"evenkeel.example/evenkeel/internal/testcert"
)

// A replica is a server behind a link of its own. Every link has the same two
// addresses, so the port tells replicas apart.
type replica struct {
	network  *link.Link
	addr     netip.AddrPort
	requests atomic.Int64
}

type replicas []*replica

func (rs replicas) LookupEndpoints(context.Context, string, uint16) (addrs []netip.AddrPort, _ error) {
	for _, r := range rs {
		addrs = append(addrs, r.addr)
	}
	return addrs, nil
}

func (replicas) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return nil, errors.ErrUnsupported
}

func (rs replicas) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	return rs[netip.MustParseAddrPort(addr).Port()-firstPort].network.A.DialContext(ctx, network, addr)
}

const (
	firstPort = 8000
	url       = "https://svc.test/"
)

// acrossLinks returns a transport that can reach nothing but n new replicas.
func acrossLinks(t *testing.T, n uint16, http2 bool) (*evenkeel.Transport, replicas) {
	cert, roots := testcert.New("svc.test")
	var all replicas
	for i := range n {
		r := &replica{network: linktest.New(t, link.Config{Delay: 5 * time.Millisecond})}
		r.addr = netip.AddrPortFrom(r.network.B.Addr, firstPort+i)
		l, err := r.network.B.Listen(r.addr.Port())
		if err != nil {
			t.Fatal(err)
		}
		serve(t, l, cert, http2, func(_ http.ResponseWriter, _ *http.Request) {
			r.requests.Add(1)
		})
		all = append(all, r)
	}
	rt := trusting(t, roots)
	rt.Resolver, rt.DialContext = all, all.dial
	return rt, all
}

// lastLoss offers load to two replicas and cuts one off. It returns how long after
// that the last request began that was not answered.
func lastLoss(t *testing.T, http2 bool) (last time.Duration) {
	rt, all := acrossLinks(t, 2, http2)
	ctx, giveUp := context.WithCancel(t.Context())
	var mu sync.Mutex // It guards last and cut.
	var cut time.Time
	stop := offer(func() {
		start := time.Now()
		_, err := post(ctx, rt, url)
		mu.Lock()
		defer mu.Unlock()
		if err != nil && !cut.IsZero() {
			last = max(last, start.Sub(cut))
		}
	})
	defer stop()
	defer giveUp()
	eventually(t, "both have load", func() bool { return min(all[0].requests.Load(), all[1].requests.Load()) >= 20 })
	mu.Lock()
	cut = time.Now()
	mu.Unlock()
	all[0].network.Blackhole(true)

	time.Sleep(4 * time.Second) // The load goes on for twice the limit.
	time.AfterFunc(time.Second, giveUp)
	stop()
	return last
}

func TestNewRequestsLeaveABlackhole(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, http2 bool) {
		// A busy machine can make one run late, but never make one early.
		for range 5 {
			last := lastLoss(t, http2)
			t.Logf("the last request to be lost began %v after the cut", last)
			if last <= 2*time.Second {
				return
			}
		}
		t.Error("new requests kept going into the blackhole for more than 2 s")
	})
}
