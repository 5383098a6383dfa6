package h2

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/fields"
	"evenkeel.example/evenkeel/internal/memnet"
)

// withServer runs test on a conn to Go's own server.
func withServer(t *testing.T, settings exchange.Settings, handler http.HandlerFunc, test func(*testing.T, *keeper)) {
	synctest.Test(t, func(t *testing.T) {
		listener := memnet.Listen()
		server := &http.Server{Handler: handler, Protocols: new(http.Protocols)}
		server.Protocols.SetUnencryptedHTTP2(true)
		go func() { _ = server.Serve(listener) }()
		link, err := listener.DialContext(t.Context(), "tcp", "example.test:80")
		if err != nil {
			t.Fatal(err)
		}
		k := newKeeper(t, link, settings)
		defer func() {
			k.conn.Close(exchange.Shutdown)
			server.Close()
			time.Sleep(time.Second) // handlers that sleep
			k.audit()
		}()
		test(t, k)
	})
}

func echo(w http.ResponseWriter, r *http.Request) {
	buf := make([]byte, 32<<10)
	for {
		n, err := r.Body.Read(buf)
		_, _ = w.Write(buf[:n])
		if err != nil {
			break
		}
		w.(http.Flusher).Flush()
	}
	for key, values := range r.Trailer {
		w.Header()[http.TrailerPrefix+key] = values
	}
}

func pattern(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(data)
	return data
}

func TestBodiesOfEverySizeAreEchoed(t *testing.T) {
	sources := map[string]func([]byte) io.Reader{
		"in memory":      func(b []byte) io.Reader { return bytes.NewReader(b) },
		"unknown length": func(b []byte) io.Reader { return iotest.HalfReader(bytes.NewReader(b)) },
		"EOF with data":  func(b []byte) io.Reader { return iotest.DataErrReader(bytes.NewReader(b)) },
	}
	withServer(t, exchange.Settings{}, echo, func(t *testing.T, k *keeper) {
		for name, source := range sources {
			for _, size := range []int{0, 1, mediumChunk, mediumChunk + 1, initialWindow, fields.InlineLimit, fields.InlineLimit + 1, 5 << 20} {
				sent := pattern(size)
				req := newRequest(t.Context(), "POST", source(sent))
				req.Trailer = http.Header{"Size": {strconv.Itoa(size)}}
				res, err := k.RoundTrip(req)
				if err != nil {
					t.Fatalf("%s, %d bytes: %v", name, size, err)
				}
				got, err := io.ReadAll(res.Body)
				if err != nil || !bytes.Equal(got, sent) || res.Trailer.Get("Size") != strconv.Itoa(size) {
					t.Errorf("%s, %d bytes: got %d, trailer %v, error %v", name, size, len(got), res.Trailer, err)
				}
				if l := k.told(); l.released != l.begun {
					t.Errorf("%s, %d bytes: EOF came before Release", name, size)
				}
			}
		}
	})
}

func TestFullDuplex(t *testing.T) {
	withServer(t, exchange.Settings{}, echo, func(t *testing.T, k *keeper) {
		pr, pw := io.Pipe()
		go func() { _, _ = io.WriteString(pw, "0") }()
		res, err := k.RoundTrip(newRequest(t.Context(), "POST", pr))
		if err != nil {
			t.Fatal(err)
		}
		for i := range 5 {
			var got [1]byte
			if _, err := io.ReadFull(res.Body, got[:]); err != nil || string(got[:]) != strconv.Itoa(i) {
				t.Fatalf("message %d: %q, %v", i, got, err)
			}
			time.Sleep(time.Minute)
			fmt.Fprint(pw, i+1)
		}
		pw.Close()
		if rest, err := io.ReadAll(res.Body); string(rest) != "5" || err != nil {
			t.Errorf("the end: %q, %v", rest, err)
		}
	})
}

func TestHeadsLargerThanAFrame(t *testing.T) {
	mirror := func(w http.ResponseWriter, r *http.Request) { w.Header()["Big"] = r.Header["Big"] }
	withServer(t, exchange.Settings{}, mirror, func(t *testing.T, k *keeper) {
		req := newRequest(t.Context(), "GET", nil)
		req.Header.Set("Big", strings.Repeat("~", 500<<10))
		if res, err := k.RoundTrip(req); err != nil || res.Header.Get("Big") != req.Header.Get("Big") {
			t.Errorf("the header did not come back: %v", err)
		}
	})
}

// Whatever callers do and whenever, each gets its own bytes or its own error,
// and no slot or credit is lost.
func TestRandomCancels(t *testing.T) {
	slowEcho := func(w http.ResponseWriter, r *http.Request) {
		delay, _ := time.ParseDuration(r.Header.Get("Delay"))
		time.Sleep(delay)
		echo(w, r)
	}
	for seed, config := range []http.HTTP2Config{{}, {MaxReceiveBufferPerConnection: 1 << 20, MaxReceiveBufferPerStream: 20_000}} {
		withServer(t, exchange.Settings{HTTP2: config}, slowEcho, func(t *testing.T, k *keeper) {
			var callers sync.WaitGroup
			for caller := range 12 {
				callers.Go(func() {
					random := rand.New(rand.NewPCG(uint64(seed), uint64(caller)))
					for range 60 {
						if err := randomExchange(t.Context(), k, random); err != nil {
							t.Errorf("seed %d, caller %d: %v", seed, caller, err)
						}
					}
				})
			}
			callers.Wait()
			time.Sleep(time.Second)
			if l := k.told(); l.released != l.begun || len(l.closed) > 0 {
				t.Errorf("%d of %d released, closed for %v", l.released, l.begun, l.closed)
			}
			k.conn.mu.Lock()
			defer k.conn.mu.Unlock()
			if w := k.conn.inflow; w.open+w.owed != w.size {
				t.Errorf("credit was lost: %+v", w)
			}
		})
	}
}

func randomExchange(ctx context.Context, k *keeper, random *rand.Rand) error {
	ticks := func(n int) time.Duration { return time.Duration(random.IntN(n)) * time.Millisecond }
	sent := pattern(random.IntN(1 << random.IntN(18)))
	memory := bytes.Clone(sent)
	var body io.Reader = bytes.NewReader(memory)
	if random.IntN(2) == 0 {
		body = iotest.HalfReader(bytes.NewReader(sent))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(ticks(6), cancel).Stop()
	req := newRequest(ctx, "POST", body)
	req.Header.Set("Delay", ticks(4).String())
	req.Trailer = http.Header{"Sum": {"1"}}
	defer func() { // for the race detector
		clear(memory)
		clear(req.Header)
		clear(req.Trailer)
	}()

	res, _, err := k.send(exchange.Attempt{Request: req, Nudge: exchange.Nudge{After: time.Millisecond, Every: time.Millisecond, Times: 2}})
	if err == nil {
		defer res.Body.Close()
		closing := random.IntN(4) == 0
		if closing {
			time.AfterFunc(ticks(2), func() { res.Body.Close() })
		}
		time.Sleep(ticks(2))
		var got []byte
		got, err = io.ReadAll(res.Body)
		if !bytes.HasPrefix(sent, got) || err == nil && len(got) != len(sent) {
			return fmt.Errorf("got %d bytes that are not the %d sent", len(got), len(sent))
		}
		if closing && err == errBodyClosed {
			return nil
		}
	}
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return nil
	}
	return err
}
