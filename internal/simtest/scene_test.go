package simtest

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel"
)

// scene is one use, which is played through net/http and then through Evenkeel.
type scene struct {
	protocol    string // It is cleartext, tls or h2.
	replicas    int
	rtt         time.Duration
	maxConns    int
	noKeepAlive bool
	hedge       bool
	streams     int
	six         int // So many of the first replicas have IPv6 addresses.
	play        func(s *stage)
}

// stage is a scene's network, and the tally of its requests.
type stage struct {
	scene
	rt      http.RoundTripper
	start   time.Time
	over    context.Context
	servers []*http.Server
	doors   []door
	// handle serves a request at a replica. By default it works for as long as the query says.
	handle func(replica int, rw http.ResponseWriter, r *http.Request)
	// beforeDial may delay or fail a dial.
	beforeDial func(ctx context.Context, replica int) error
	turn       atomic.Int64

	mu     sync.Mutex // It guards the rest.
	listed []int
	conns  map[*wire]int
	took   []time.Duration
	result score
}

type door struct {
	backlog chan net.Conn
	closed  chan struct{}
}

func (d door) Accept() (net.Conn, error) {
	select {
	case c := <-d.backlog:
		return c, nil
	case <-d.closed:
		return nil, net.ErrClosed
	}
}
func (d door) Close() error { close(d.closed); return nil }
func (door) Addr() net.Addr { return &net.TCPAddr{} }

type connKey struct{}

// servedConn counts the requests on a server's conn.
type servedConn struct {
	net.Conn
	requests atomic.Int64
}

func work(rw http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	if d, _ := time.ParseDuration(r.URL.RawQuery); sleep(r.Context(), d) {
		SayOK(rw, r)
	}
}

func (s *stage) age() time.Duration { return time.Since(s.start) }

func (s *stage) list(replicas ...int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listed = replicas
}

// rotated starts each answer one address later, as round-robin DNS does.
func (s *stage) rotated() []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	first := int(s.turn.Add(1)-1) % len(s.listed)
	return slices.Concat(s.listed[first:], s.listed[:first])
}

func (s *stage) LookupNetIP(context.Context, string, string) (addrs []netip.Addr, _ error) {
	var six []netip.Addr
	for _, i := range s.rotated() {
		if i < s.six {
			six = append(six, netip.AddrFrom16([16]byte{0: 0xfd, 14: byte(i >> 8), 15: byte(i)}))
		} else {
			addrs = append(addrs, netip.AddrFrom4([4]byte{127, 1, byte(i >> 8), byte(i)}))
		}
	}
	addrs = append(six, addrs...)
	return addrs, nil
}

func (s *stage) dial(ctx context.Context, _, addr string) (c net.Conn, err error) {
	if ip, err := netip.ParseAddrPort(addr); err == nil {
		b := ip.Addr().As16()
		return s.dialReplica(ctx, int(b[14])<<8|int(b[15]))
	}
	if s.six > 0 && !sleep(ctx, 300*ms) { // IPv6 is silent in every such scene, and net.Dialer gives it this long.
		return nil, ctx.Err()
	}
	for _, i := range s.rotated() {
		if i < s.six {
			continue
		}
		if c, err = s.dialReplica(ctx, i); err == nil {
			break
		}
	}
	return c, err
}

func (s *stage) dialReplica(ctx context.Context, i int) (net.Conn, error) {
	s.mu.Lock()
	s.result.dials++
	s.mu.Unlock()
	if !sleep(ctx, s.rtt) {
		return nil, ctx.Err()
	}
	if s.beforeDial != nil {
		if err := s.beforeDial(ctx, i); err != nil {
			return nil, &net.OpError{Op: "dial", Net: "tcp", Err: err}
		}
	}
	near, far := newWire(s.rtt)
	s.mu.Lock()
	s.conns[far] = i
	s.mu.Unlock()
	s.doors[i].backlog <- far
	return near, nil
}

// cut closes the conns of a replica.
func (s *stage) cut(replica int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c, i := range s.conns {
		if i == replica {
			c.Close()
			delete(s.conns, c)
		}
	}
}

// send makes a request that is not judged. A timeout of zero is none.
func (s *stage) send(ctx context.Context, method, target string, timeout time.Duration) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	url := "https://svc.test"
	if s.protocol == "cleartext" {
		url = "http://svc.test"
	}
	var body io.Reader
	if method == http.MethodPost {
		body = strings.NewReader("data")
	}
	resp, _, err := Fetch(s.rt, NewRequest(ctx, method, url+target, body))
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("status %d", resp.StatusCode)
	}
	return err
}

func (s *stage) judge(request func() error) {
	start := time.Now()
	err := request()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.result.requests++
	if err != nil {
		s.result.failures++
		s.result.errors[err.Error()[strings.LastIndex(err.Error(), ":")+1:]]++
	} else {
		s.took = append(s.took, time.Since(start))
	}
}

func (s *stage) get(target string, timeout time.Duration) {
	s.judge(func() error { return s.send(s.over, http.MethodGet, target, timeout) })
}

// offer starts f at random times, at the given rate, and waits for them all.
func offer(perSecond float64, length time.Duration, f func()) {
	var all sync.WaitGroup
	random := rand.New(rand.NewPCG(1, 1))
	for start := time.Now(); time.Since(start) < length; time.Sleep(times(time.Second, random.ExpFloat64()/perSecond)) {
		all.Go(f)
	}
	all.Wait()
}

func (c scene) run(t *testing.T, ours bool) (result score) {
	synctest.Test(t, func(*testing.T) {
		c.replicas, c.rtt = max(c.replicas, 1), cmp.Or(c.rtt, 2*ms)
		over, end := context.WithCancel(context.Background())
		s := &stage{scene: c, start: time.Now(), over: over, conns: map[*wire]int{}, result: score{errors: map[string]int{}}}
		s.handle = func(_ int, rw http.ResponseWriter, r *http.Request) { work(rw, r) }
		for i := range c.replicas {
			d := door{make(chan net.Conn, 64), make(chan struct{})}
			server := &http.Server{
				Handler:  http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { s.handle(i, rw, r) }),
				ErrorLog: log.New(io.Discard, "", 0), HTTP2: &http.HTTP2Config{MaxConcurrentStreams: c.streams},
				ConnContext: func(ctx context.Context, c net.Conn) context.Context {
					return context.WithValue(ctx, connKey{}, &servedConn{Conn: c})
				},
			}
			var l net.Listener = d
			if protocol, secure := map[string]string{"tls": "http/1.1", "h2": "h2"}[c.protocol]; secure {
				l = tls.NewListener(d, &tls.Config{Certificates: []tls.Certificate{ServerCert}, NextProtos: []string{protocol, "http/1.1"}})
			}
			go server.Serve(l) //nolint:errcheck // It ends with the scene.
			s.servers, s.doors, s.listed = append(s.servers, server), append(s.doors, d), append(s.listed, i)
		}
		config := &tls.Config{InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}
		s.rt = &http.Transport{
			DialContext: s.dial, TLSClientConfig: config, MaxConnsPerHost: c.maxConns, DisableKeepAlives: c.noKeepAlive, ForceAttemptHTTP2: true,
			MaxIdleConnsPerHost: 1000, IdleConnTimeout: 90 * time.Second, TLSHandshakeTimeout: 10 * time.Second,
		}
		if ours {
			s.rt = &evenkeel.Transport{
				Proxy: http.ProxyURL(nil), DialContext: s.dial, Resolver: s, TLSClientConfig: config,
				MaxConnsPerHost: c.maxConns, DisableKeepAlives: c.noKeepAlive, Hedge: c.hedge,
			}
		}
		c.play(s)
		end()
		time.Sleep(time.Minute)
		(&http.Client{Transport: s.rt}).CloseIdleConnections()
		for i, server := range s.servers {
			server.Close()
			s.cut(i)
		}
		time.Sleep(time.Minute)
		if slices.Sort(s.took); len(s.took) > 0 {
			s.result.p99 = s.took[len(s.took)*99/100]
		}
		result = s.result
	})
	return result
}

// compare plays a scene in each of the protocols, which spaces separate.
func compare(t *testing.T, name, protocols string, c scene) {
	for c.protocol = range strings.FieldsSeq(protocols) {
		t.Run(name+"/"+c.protocol, func(t *testing.T) {
			// Both draw lots, so a scene fails only if it comes out worse each time.
			for range 3 {
				control, ours := c.run(t, false), c.run(t, true)
				t.Logf("net/http: %v | evenkeel: %v", control, ours)
				if !ours.worse(control, c.rtt) && (control.failures > 0 || ours.failures < ours.requests) {
					return
				}
			}
			t.Fail()
		})
	}
}
