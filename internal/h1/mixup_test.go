package h1

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
)

// TestNoCallerGetsAnothersBytes lets cancels, closes, timeouts and salvages fall
// where they may. Each reply is made of its request's id.
func TestNoCallerGetsAnothersBytes(t *testing.T) {
	for _, m := range media {
		for seed := range uint64(3) {
			t.Run(fmt.Sprint(m.name, " seed ", seed), func(t *testing.T) {
				if m.real {
					mixUp(t, m, seed)
				} else {
					synctest.Test(t, func(t *testing.T) { mixUp(t, m, seed) })
				}
			})
		}
	}
}

// dice are one goroutine's choices.
type dice struct {
	*rand.Rand
	real bool
}

func (d dice) fork() dice { return dice{rand.New(rand.NewPCG(d.Uint64(), 0)), d.real} }

// dawdle lets others run. On the fake clock it takes a few whole steps, so that
// many events fall at the same instant and truly race.
func (d dice) dawdle(most int) {
	if n := d.IntN(most); !d.real {
		time.Sleep(time.Duration(n) * time.Millisecond)
	} else {
		for range n * n {
			runtime.Gosched()
		}
	}
}

func mixUp(t *testing.T, m medium, seed uint64) {
	d := dice{rand.New(rand.NewPCG(seed, 1)), m.real}
	settings := &exchange.Settings{ResponseHeaderTimeout: 4 * time.Millisecond}
	if m.real {
		settings.ResponseHeaderTimeout = time.Minute
	}
	var running sync.WaitGroup
	var k *keeper
	whole, reused := 0, 0
	for i := range 300 {
		fresh := k == nil || k.closedFor() != 0
		if fresh {
			link, peer := m.connect(t)
			k = newKeeper(t, link, settings)
			k.grace = time.Duration(d.IntN(20)) * time.Millisecond
			d := d.fork()
			running.Go(func() { echoIDs(peer, d) })
		}
		id := fmt.Sprintf("%07d;", i)
		ctx, cancel := context.WithCancel(t.Context())
		req := request(ctx, http.MethodPost, []io.Reader{nil, strings.NewReader(id), stream(strings.NewReader(id))}[d.IntN(3)])
		req.Header.Set("Id", id)
		a := attempt(req)
		a.Reused, a.NoSalvage = !fresh, d.IntN(10) == 0
		meddle := func(odds int, f func()) {
			if d := d.fork(); d.IntN(odds) == 0 {
				running.Go(func() { d.dawdle(10); f() })
			}
		}
		meddle(2, cancel)
		c := k.conn
		meddle(30, func() { c.Close(exchange.Shutdown) })

		if resp := k.roundTrip(a).resp; resp != nil {
			equal(t, resp.Header.Get("Id"), id)
			meddle(3, func() { resp.Body.Close() })
			d.dawdle(3)
			data, err := io.ReadAll(resp.Body)
			equal(t, string(data), strings.Repeat(id, len(data)/len(id)+1)[:len(data)])
			if err == nil {
				equal(t, fmt.Sprint(len(data)), resp.Header.Get("Size"))
				whole++
			}
		}
		if meddle(1, cancel); !fresh {
			reused++
		}
		<-k.released
	}
	k.conn.Close(exchange.Shutdown)
	running.Wait()
	if whole == 0 || reused == 0 {
		t.Errorf("the test proved nothing: %d whole replies, %d reuses", whole, reused)
	}
}

func echoIDs(peer net.Conn, d dice) {
	defer peer.Close()
	for heard := bufio.NewReader(peer); ; {
		req, err := http.ReadRequest(heard)
		if err != nil {
			return
		}
		_, _ = io.Copy(io.Discard, req.Body)
		id := req.Header.Get("Id")
		data := strings.Repeat(id, []int{0, 1, 30, 2000}[d.IntN(4)])
		reply := fmt.Sprintf("%sId: %s\r\nSize: %d\r\n", statusOK, id, len(data))
		if data != "" && d.IntN(2) == 0 {
			reply += fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", len(data), data)
		} else {
			reply += fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(data), data)
		}
		cut := d.IntN(len(reply))
		for _, piece := range []string{reply[:cut], reply[cut:]} {
			if d.dawdle(4); d.IntN(60) == 0 {
				return
			}
			_, _ = io.WriteString(peer, piece)
		}
	}
}
