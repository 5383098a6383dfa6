package simtest

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// site is a workload's replicas, and the network that leads to them.
type site struct {
	*workload
	replicas []*replica
	halfWay  atomic.Bool
	down     atomic.Bool
	turn     atomic.Int64

	mu     sync.Mutex // It guards the rest.
	random *rand.Rand
	open   map[*wire]bool // These are the servers' ends.
	dials  int
}

// replica is one server, and its listener.
type replica struct {
	*site
	odd            string
	server         *http.Server
	backlog        chan *wire
	workers, slots chan struct{} // Each is nil if there is no such limit.
	closed         chan struct{}
}

func startSite(w *workload, random *rand.Rand) *site {
	s := &site{workload: w, random: random, open: map[*wire]bool{}}
	for i := range w.Replicas {
		r := &replica{site: s, backlog: make(chan *wire, 1<<14), closed: make(chan struct{})}
		if i == w.OddReplica {
			r.odd = w.Odd
		}
		switch w.Limit {
		case "workers":
			r.workers = make(chan struct{}, w.Size)
		case "slots":
			r.slots = make(chan struct{}, w.Size)
		}
		r.server = &http.Server{Handler: r, ErrorLog: log.New(io.Discard, "", 0)}
		var listener net.Listener = r
		if protocol, secure := map[string]string{"tls": "http/1.1", "h2": "h2"}[w.Protocol]; secure {
			listener = tls.NewListener(r, &tls.Config{Certificates: []tls.Certificate{ServerCert}, NextProtos: []string{protocol}})
		}
		go r.server.Serve(listener) //nolint:errcheck // It ends with stop.
		s.replicas = append(s.replicas, r)
	}
	return s
}

func (s *site) stop() {
	s.down.Store(true)
	for _, r := range s.replicas {
		r.server.Close()
	}
	s.eachConn(func(far *wire) { far.Close() })
}

func (s *site) eachConn(f func(far *wire)) {
	s.mu.Lock()
	var all []*wire
	for far := range s.open {
		all = append(all, far)
	}
	s.mu.Unlock()
	for _, far := range all {
		f(far)
	}
}

// happen brings on the workload's event.
func (s *site) happen() {
	s.halfWay.Store(true)
	switch s.Event {
	case "restart":
		s.down.Store(true)
		time.AfterFunc(times(time.Second, s.Factor), func() { s.down.Store(false) })
		fallthrough
	case "farther":
		s.eachConn(func(far *wire) { far.Close() })
	case "nat":
		s.eachConn(func(far *wire) { far.peer.forgotten.Store(true) })
	}
}

// LookupNetIP starts each answer one address later, as round-robin DNS does.
func (s *site) LookupNetIP(context.Context, string, string) (addrs []netip.Addr, _ error) {
	first := int(s.turn.Add(1) - 1)
	for i := range s.replicas {
		addrs = append(addrs, netip.AddrFrom4([4]byte{127, 0, 1, byte((first + i) % len(s.replicas))}))
	}
	return addrs, nil
}

// dial reaches the replica that an IP address names, or for a name each in turn.
func (s *site) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	var r *replica
	if ip, err := netip.ParseAddrPort(addr); err == nil {
		r = s.replicas[ip.Addr().As4()[3]]
	} else {
		r = s.replicas[int(s.turn.Add(1)-1)%len(s.replicas)]
	}
	rtt := s.RTT
	if s.Event == "farther" && s.halfWay.Load() {
		rtt = times(rtt, s.Factor)
	}
	if r.odd == "far" {
		rtt *= 2
	}
	s.mu.Lock()
	s.dials++
	jitter, unlucky := times(s.Jitter, s.random.Float64()), s.random.Float64() < s.Factor
	s.mu.Unlock()
	if !sleep(ctx, rtt+jitter) {
		return nil, &net.OpError{Op: "dial", Net: network, Err: ctx.Err()}
	}
	if s.down.Load() {
		return nil, &net.OpError{Op: "dial", Net: network, Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
	}
	near, far := newWire(rtt)
	near.forgotten.Store(s.Event == "resets" && s.halfWay.Load() && unlucky)
	far.onClose = func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.open, far)
	}
	s.mu.Lock()
	s.open[far] = true
	s.mu.Unlock()
	select {
	case r.backlog <- far:
	case <-r.closed: // The backlog was full to the end.
	}
	if s.Wrapped {
		return struct{ net.Conn }{near}, nil
	}
	return near, nil
}

func sleep(ctx context.Context, d time.Duration) (whole bool) {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// slotted is a conn that holds one of its server's accept slots.
type slotted struct {
	net.Conn
	free func()
}

func (c slotted) Close() error {
	c.free()
	return c.Conn.Close()
}

func (r *replica) Accept() (net.Conn, error) {
	free := func() {}
	if r.slots != nil {
		select {
		case r.slots <- struct{}{}:
			free = sync.OnceFunc(func() { <-r.slots })
		case <-r.closed:
		}
	}
	select {
	case c := <-r.backlog:
		return slotted{c, free}, nil
	case <-r.closed:
		return nil, net.ErrClosed
	}
}

func (r *replica) Close() error {
	close(r.closed)
	return nil
}

func (*replica) Addr() net.Addr { return &net.TCPAddr{} }

// ServeHTTP works for as long as the request asks, and stops if its caller leaves.
func (r *replica) ServeHTTP(rw http.ResponseWriter, req *http.Request) {
	_, _ = io.Copy(io.Discard, req.Body)
	ctx, kind := req.Context(), req.URL.Path[1:]
	work, _ := time.ParseDuration(req.URL.RawQuery)
	if r.odd == "slow" && kind != "poll" {
		work *= 3
	}
	if r.halfWay.Load() {
		if status := map[string]int{"503": 503, "500": 500, "404": 404}[r.odd]; status != 0 {
			rw.WriteHeader(status)
			return
		}
		if r.odd == "hung" {
			work = time.Hour
		} else if r.Event == "slower" && kind != "poll" {
			work = times(work, r.Factor)
		}
	}
	if r.workers != nil && kind != "poll" {
		select {
		case r.workers <- struct{}{}:
			defer func() { <-r.workers }()
		case <-ctx.Done():
			return
		}
	}
	if kind == "stream" {
		rw.(http.Flusher).Flush()
	}
	if sleep(ctx, work) {
		SayOK(rw, req)
	}
}
