package evenkeel_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"evenkeel.example/evenkeel/internal/simtest"
)

var seed = flag.Uint64("seed", 1, "for the randomised tests")

// stamped is size bytes that only the request with this id can have.
func stamped(id string, size int) []byte {
	return bytes.Repeat([]byte(id+";"), size/len(id)+1)[:size]
}

// echoID answers as the request's header asks, in two parts with a pause before each.
func echoID(rw http.ResponseWriter, r *http.Request) {
	id := r.Header.Get("Id")
	var size int
	var chunked bool
	var pauses [2]time.Duration
	_, _ = fmt.Sscan(r.Header.Get("Reply"), &size, &chunked, &pauses[0], &pauses[1])
	if sent, _ := io.ReadAll(r.Body); !bytes.Equal(sent, stamped(id, len(sent))) {
		id = "a request with another's body"
	}
	rw.Header().Set("Id", id)
	if !chunked {
		rw.Header().Set("Content-Length", strconv.Itoa(size))
	}
	reply := stamped(id, size)
	for i, part := range [][]byte{reply[:size/2], reply[size/2:]} {
		time.Sleep(pauses[i])
		_, _ = rw.Write(part)
		_ = http.NewResponseController(rw).Flush()
	}
}

// exchangeAtRandom makes one request and leaves it at a random point.
func exchangeAtRandom(t *testing.T, rt http.RoundTripper, url, id string, random *rand.Rand) (whole bool) {
	pause := func() time.Duration { return time.Duration(random.IntN(2) * random.IntN(int(3*time.Millisecond))) }
	someSize := func() int { return random.IntN([]int{1, 100, 100, 5000, 5000, 70_000}[random.IntN(6)]) }
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel() // which, after the end of a reply, must not disturb the conn's next user

	req := simtest.NewRequest(ctx, "GET", url, nil)
	switch upload := bytes.NewReader(stamped(id, someSize())); random.IntN(4) {
	case 0:
		req = simtest.NewRequest(ctx, "POST", url, upload)
	case 1:
		req = simtest.NewRequest(ctx, "POST", url, &simtest.SpyBody{Reader: upload})
	}
	size := someSize()
	req.Header.Set("Id", id)
	req.Header.Set("Reply", fmt.Sprint(size, random.IntN(2) == 0, int(pause()), int(pause())))

	const cancelled, closedEarly, closedElsewhere = 0, 1, 2
	ending := random.IntN(6)
	if ending == cancelled {
		time.AfterFunc(pause()+pause(), cancel)
	}
	resp, err := rt.RoundTrip(req)
	if err != nil {
		if ending != cancelled || !errors.Is(err, context.Canceled) {
			t.Errorf("%s: %v", id, err)
		}
		return false
	}
	defer resp.Body.Close()
	var body io.Reader = resp.Body
	switch ending {
	case closedEarly:
		body = io.LimitReader(body, int64(random.IntN(size+1)))
	case closedElsewhere:
		time.AfterFunc(pause(), func() { resp.Body.Close() })
	}
	got, err := io.ReadAll(body)
	switch want := stamped(id, size); {
	case resp.Header.Get("Id") != id || !bytes.HasPrefix(want, got):
		t.Errorf("%s got the reply to %s: %.40q", id, resp.Header.Get("Id"), got)
	case err != nil && ending != cancelled && ending != closedElsewhere:
		t.Errorf("%s: %v", id, err)
	case err == nil && ending != closedEarly && len(got) != size:
		t.Errorf("%s ended cleanly after %d bytes of %d", id, len(got), size)
	}
	return len(got) == size
}

func TestNoCallerGetsAnothersReply(t *testing.T) {
	const callers, each = 12, 150
	inEveryFlavor(t, func(t *testing.T, f flavor) {
		server, rt := serveLocally(t, f, echoID), localTransport(t)
		rt.MaxConnsPerHost = callers * 2 / 3 // so that a conn passes straight to a waiter
		var all sync.WaitGroup
		var whole atomic.Int64
		for caller := range uint64(callers) {
			all.Go(func() {
				random := rand.New(rand.NewPCG(*seed, caller))
				for i := 0; i < each && !t.Failed(); i++ {
					if exchangeAtRandom(t, rt, server.URL, fmt.Sprint(caller, "-", i), random) {
						whole.Add(1)
					}
				}
			})
		}
		all.Wait()
		eventually(t, "every slot is free", func() bool {
			o := rt.Stats().Origins[0]
			return o.InFlight+o.Waiting+o.Conns.Active+o.Conns.Salvaging == 0
		})
		simtest.Within(t, "whole replies", whole.Load(), callers*each/3, callers*each-1)
		if f != overHTTP2 && rt.Stats().Origins[0].Salvages == 0 {
			t.Error("no conn was salvaged")
		}
	})
}

// influxdata/telegraf#15177
func TestDroppedTransportsLeaveNothing(t *testing.T) {
	inEveryFlavor(t, func(t *testing.T, f flavor) {
		t.Parallel()
		if childsURL() == "" {
			runInChild(t, serveLocally(t, f, simtest.SayOK).URL)
			return
		}
		mustGet(t, localTransport(t), childsURL()) // whatever starts once has started
		goroutines, sockets := runtime.NumGoroutine(), openDescriptors()
		for range 200 {
			mustGet(t, newLocalTransport(), childsURL())
		}
		eventually(t, "their goroutines and sockets are gone", func() bool {
			runtime.GC()
			return runtime.NumGoroutine() <= goroutines && openDescriptors() <= sockets
		})
	})
}

// A QUIC conn keeps the context of its dial, as may a user's tunnel.
func TestADialsContextKeepsNeitherRequestNorTransport(t *testing.T) {
	url := serveLocally(t, overCleartext, simtest.SayOK).URL
	dials := make(chan context.Context, 8)
	var closed atomic.Bool
	rt := newLocalTransport()
	rt.BodyIdleTimeout = time.Minute
	rt.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		dials <- ctx
		c, err := new(net.Dialer).DialContext(ctx, network, addr)
		return closeNoter{c, &closed}, err
	}
	body := strings.NewReader("data")
	sent := weak.Make(body)
	resp, err := (&http.Client{Transport: rt, Timeout: time.Minute}).Post(url, "text/plain", struct{ io.Reader }{body})
	if err != nil {
		t.Fatal(err)
	}
	_, _ = io.Copy(io.Discard, resp.Body)
	resp.Body.Close()
	eventually(t, "the body is collected and the conn closed", func() bool {
		runtime.GC()
		return sent.Value() == nil && closed.Load()
	})
	runtime.KeepAlive(<-dials)
}

type closeNoter struct {
	net.Conn
	closed *atomic.Bool
}

func (c closeNoter) Close() error {
	c.closed.Store(true)
	return c.Conn.Close()
}

// golang/go#51109
func TestAnEarlyRefusalOfAnUploadIsNeverLost(t *testing.T) {
	upload := make([]byte, 16<<20)
	inEveryFlavor(t, func(t *testing.T, f flavor) {
		server := serveLocally(t, f, func(rw http.ResponseWriter, _ *http.Request) {
			c, _, err := http.NewResponseController(rw).Hijack()
			if err != nil {
				rw.WriteHeader(http.StatusRequestEntityTooLarge)
				return
			}
			_, _ = io.WriteString(c, "HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
			c.Close() // with bytes unread, so the kernel sends a reset
		})
		rt := localTransport(t)
		for i := range 100 {
			resp, _, err := simtest.Fetch(rt, simtest.NewRequest(t.Context(), "PUT", server.URL, bytes.NewReader(upload)))
			if err != nil || resp.StatusCode != http.StatusRequestEntityTooLarge {
				t.Fatalf("upload %d: %+v, %v", i, resp, err)
			}
		}
	})
}

// golang/go#30597
func TestTheRequestIsTheCallersAgainOnceItsReplyIsClosed(t *testing.T) {
	inEveryFlavor(t, func(t *testing.T, f flavor) {
		server := serveLocally(t, f, func(rw http.ResponseWriter, r *http.Request) {
			control := http.NewResponseController(rw)
			_ = control.EnableFullDuplex()
			simtest.SayOK(rw, r)
			_ = control.Flush()
			if sent, _ := io.ReadAll(r.Body); bytes.IndexByte(sent, 'x') >= 0 {
				t.Error("the server got bytes that were written after Close")
			}
		})
		rt, buffer := localTransport(t), make([]byte, 2<<20)
		overwritten := bytes.Repeat([]byte("x"), len(buffer))
		for range 10 {
			clear(buffer)
			req := simtest.NewRequest(t.Context(), "POST", server.URL, bytes.NewReader(buffer))
			resp, err := rt.RoundTrip(req)
			if err != nil {
				t.Fatal(err)
			}
			resp.Body.Close()
			copy(buffer, overwritten)
			req.Header.Set("Changed", "yes")
			req.URL.Path, req.ContentLength = "/changed", 0
		}
	})
}

func TestAnIdleConnHasNoGoroutineAndNoBuffer(t *testing.T) {
	const conns, buffer = 200, 64 << 10
	// What crypto/tls keeps for each conn is not ours to release.
	for f, mostBytes := range map[flavor]int64{overCleartext: 3 << 10, overTLS: 16 << 10} {
		t.Run(string(f), func(t *testing.T) {
			if childsURL() == "" {
				runInChild(t, serveLocally(t, f, simtest.SayOK).URL)
				return
			}
			rt := localTransport(t)
			rt.ReadBufferSize, rt.WriteBufferSize = buffer, buffer
			goroutines := runtime.NumGoroutine()
			mustGet(t, rt, childsURL())
			before := liveHeap()
			var open []io.ReadCloser
			for range conns {
				resp, err := rt.RoundTrip(simtest.NewRequest(t.Context(), "POST", childsURL(), strings.NewReader("data")))
				if err != nil {
					t.Fatal(err)
				}
				open = append(open, resp.Body)
			}
			for _, body := range open {
				_, _ = io.Copy(io.Discard, body)
			}
			eventually(t, "nothing runs", func() bool { return runtime.NumGoroutine() <= goroutines })
			each := (liveHeap() - before) / conns
			t.Logf("%d bytes for each idle conn", each)
			simtest.Within(t, "bytes for each idle conn", each, 0, mostBytes)
			simtest.Within(t, "idle conns", rt.Stats().Origins[0].Conns.Idle, conns, 2*conns)
		})
	}
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // a sync.Pool takes two to empty
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}
