package proxy

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/internal/memnet"
)

const upgradeRequest = "GET / HTTP/1.1\nHost: a\nConnection: Upgrade\nUpgrade: echo\n\n"

// upgrading is a backend that switches protocols and runs after.
func upgrading(after func(net.Conn, *bufio.Reader)) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\nX-Kept: 1\r\n\r\n")
		after(conn, buffered.Reader)
	}
}

// See caddyserver/caddy#8026.
func TestTunnelOutlivesAHalfClose(t *testing.T) {
	for _, protocol := range []string{"auto", "http2"} {
		synctest.Test(t, func(t *testing.T) {
			r := startInMemory(t, simple("http://up.test", "timeout: 100ms", "protocol: "+protocol), upgrading(func(conn net.Conn, in *bufio.Reader) {
				said, _ := io.ReadAll(in)
				time.Sleep(300 * time.Millisecond)
				fmt.Fprintf(conn, "heard %s", said)
			}))
			w := r.dial(upgradeRequest + "early ")
			if res := must(http.ReadResponse(w.in, nil)); res.StatusCode != http.StatusSwitchingProtocols || res.Header.Get("X-Kept") != "1" || res.Header.Get("Upgrade") != "echo" {
				t.Fatalf("got %d %v", res.StatusCode, res.Header)
			}
			time.Sleep(time.Hour)
			w.send("\n folded")
			_ = w.Conn.(interface{ CloseWrite() error }).CloseWrite()
			if got := string(must(io.ReadAll(w.in))); got != "heard early \r\n folded" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestSwitchThatWasNotOfferedIsRefused(t *testing.T) {
	t.Parallel()
	r := start(t, simple(backend(t, upgrading(func(net.Conn, *bufio.Reader) {})).URL, "", ""))
	r.get("/").want(t, 502, "bad_reply")
	r.get("/", "Connection", "upgrade", "Upgrade", "websocket").want(t, 502, "bad_reply")
}

// See caddyserver/caddy#4247.
func TestEventsArriveOneByOne(t *testing.T) {
	next := make(chan string)
	eachPair(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for event := ""; event != "end\n"; fmt.Fprint(w, event) {
			w.(http.Flusher).Flush()
			event = <-next
		}
	}, func(t *testing.T, r *rig, c *http.Client) {
		res := must(c.Get(r.url))
		defer res.Body.Close()
		lines := bufio.NewReader(res.Body)
		for _, event := range []string{"data: 1\n", "data: 2\n", "end\n"} {
			next <- event
			if got := must(lines.ReadString('\n')); got != event {
				t.Fatalf("got %q, want %q", got, event)
			}
		}
	})
}

// See golang/go#20437.
func TestGRPCTrailersPass(t *testing.T) {
	t.Parallel()
	r := start(t, simple(backend(t, func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor != 2 || r.Header.Get("Te") != "trailers" {
			t.Errorf("got %s with %v", r.Proto, r.Header)
		}
		w.Header()["Content-Length"] = nil
		if r.URL.Path == "/error" {
			w.Header().Set("Grpc-Status", "5")
			return
		}
		_, _ = io.Copy(w, r.Body)
		w.(http.Flusher).Flush()
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	}).URL, "", ""))
	call := func(path string) reply {
		return r.do(r.h2, r.request("POST", path, strings.NewReader("message"), "Content-Type", "application/grpc", "TE", "trailers"))
	}
	if res := call("/"); res.body != "message" || res.Trailer.Get("Grpc-Status") != "0" {
		t.Errorf("got %q with trailer %v", res.body, res.Trailer)
	}
	// A length of zero without the header shows that the head ended the stream.
	if res := call("/error"); res.Header.Get("Grpc-Status") != "5" || res.ContentLength != 0 || res.Header["Content-Length"] != nil {
		t.Errorf("got length %d and %v", res.ContentLength, res.Header)
	}
	open, sender := io.Pipe()
	defer sender.Close()
	if res := r.do(r.h2, r.request("POST", "/error", open, "Content-Type", "application/grpc", "TE", "trailers")); res.ContentLength != 0 {
		t.Errorf("while the caller was still sending, got length %d and %v", res.ContentLength, res.Header)
	}
}

func TestTrailersPassBothWays(t *testing.T) {
	eachPair(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Trailer", "X-Sum")
		w.Header().Set("X-Sum", "as a header")
		fmt.Fprint(w, "body")
		w.Header().Set("X-Sum", r.Trailer.Get("X-Sum"))
		w.Header().Set(http.TrailerPrefix+"X-Late", "late")
	}, func(t *testing.T, r *rig, c *http.Client) {
		req := r.request("POST", "/", io.MultiReader(strings.NewReader("upload")))
		req.Trailer = http.Header{"X-Sum": {"42"}}
		res := r.do(c, req)
		if got := fmt.Sprint(res.Trailer); res.body != "body" || got != "map[X-Late:[late] X-Sum:[42]]" || res.Header.Get("X-Sum") != "as a header" {
			t.Errorf("got %q, header %v, trailer %s", res.body, res.Header, got)
		}
	})
}

// See golang/go#40747.
func TestEchoWhileTheBodyIsStillComing(t *testing.T) {
	eachPair(t, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		for buffer := make([]byte, 1024); ; w.(http.Flusher).Flush() {
			n, err := r.Body.Read(buffer)
			_, _ = w.Write(buffer[:n])
			if err != nil {
				return
			}
		}
	}, func(t *testing.T, r *rig, c *http.Client) {
		body, feed := io.Pipe()
		go fmt.Fprintln(feed, "first")
		res := must(c.Do(r.request("POST", "/", body)))
		defer res.Body.Close()
		lines := bufio.NewReader(res.Body)
		if got := must(lines.ReadString('\n')); got != "first\n" {
			t.Fatalf("got %q", got)
		}
		rest := bytes.Repeat([]byte("0123456789"), 200_000)
		go func() {
			_, _ = feed.Write(rest)
			feed.Close()
		}()
		if got := must(io.ReadAll(lines)); !bytes.Equal(got, rest) {
			t.Errorf("got %d bytes of %d", len(got), len(rest))
		}
	})
}

func dying(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/sized" {
		w.Header().Set("Content-Length", "100")
	}
	fmt.Fprint(w, "half")
	w.(http.Flusher).Flush()
	panic(http.ErrAbortHandler)
}

// See traefik/traefik#13569.
func TestDeathInMidBodyIsNeverACleanEnd(t *testing.T) {
	eachPair(t, dying, func(t *testing.T, r *rig, c *http.Client) {
		for _, path := range []string{"/sized", "/chunked"} {
			res, err := c.Get(r.url + path)
			if err == nil {
				_, err = io.ReadAll(res.Body)
				res.Body.Close()
			}
			// On QUIC the reset can overtake the head.
			if err == nil && (reply{Response: res}).reason() != "upstream_closed" {
				t.Errorf("%s ended cleanly with status %d", path, res.StatusCode)
			}
		}
		if text, err := io.ReadAll(r.dial("GET /chunked HTTP/1.0\n\n")); err == nil && !bytes.HasPrefix(text, []byte("HTTP/1.0 502")) {
			t.Errorf("HTTP/1.0 ended cleanly: %q", text)
		}
	})
}

func TestInterimRepliesPass(t *testing.T) {
	eachPair(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Link", "</a.css>; rel=preload")
		w.WriteHeader(http.StatusEarlyHints)
		clear(w.Header())
	}, func(t *testing.T, r *rig, c *http.Client) {
		var got []string
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(code int, h textproto.MIMEHeader) error {
			got = append(got, fmt.Sprint(code, h["Link"]))
			return nil
		}})
		res := r.do(c, r.request("GET", "/", nil).WithContext(ctx)).want(t, 200, "")
		if !slices.Equal(got, []string{"103 [</a.css>; rel=preload]"}) || res.Header["Link"] != nil {
			t.Errorf("got %q, then %v", got, res.Header)
		}
		r.raw("GET / HTTP/1.0\n\n").want(t, 200, "")
	})
}

func TestExpectIsTheUpstreamsToAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, simple("http://up.test", "", ""), func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/no" {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			_, _ = w.Write(must(io.ReadAll(r.Body)))
		})
		const head = " HTTP/1.1\nHost: a\nExpect: 100-continue\nContent-Length: 4\n\n"
		r.raw("PUT /no"+head).want(t, 403, "")
		w := r.dial("PUT /yes" + head)
		w.reply().want(t, 100, "")
		w.send("body")
		if res := w.reply().want(t, 200, ""); res.body != "body" || res.Close {
			t.Errorf("got %q, close %t", res.body, res.Close)
		}
	})
}

func TestEarlyReplyLeavesNothingToBeReadAsARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		r := startInMemory(t, simple("http://up.test", "", ""), func(w http.ResponseWriter, _ *http.Request) {
			calls.Add(1)
			w.Header().Set("Connection", "close")
			http.Error(w, "too large", http.StatusRequestEntityTooLarge)
		})
		w := r.dial("PUT / HTTP/1.1\nHost: a\nContent-Length: 1000\n\nsome")
		if res := w.reply().want(t, 413, ""); !res.Close || res.body != "too large\n" {
			t.Errorf("got %q, close %t", res.body, res.Close)
		}
		time.Sleep(2 * skipTime)
		w.send("GET /smuggled HTTP/1.1\nHost: a\n\n")
		if rest, _ := io.ReadAll(w.in); len(rest) > 0 || calls.Load() != 1 {
			t.Errorf("got %q after %d calls", rest, calls.Load())
		}
	})
}

func TestSlowReaderHoldsTheUpstreamBackAndIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var written atomic.Int64
		r := startInMemory(t, simple("http://up.test", "", "")+"access_log: stdout", func(w http.ResponseWriter, _ *http.Request) {
			for piece := make([]byte, 4096); ; written.Add(4096) {
				if _, err := w.Write(piece); err != nil {
					return
				}
			}
		})
		r.dial("GET / HTTP/1.1\nHost: a\n\n")
		time.Sleep(time.Minute - time.Second)
		if n := written.Load(); n == 0 || n > 512<<10 || r.stdout.String() != "" {
			t.Errorf("the upstream wrote %d bytes; log: %s", n, r.stdout.String())
		}
		time.Sleep(3 * time.Second)
		if log := r.stdout.String(); !strings.Contains(log, `"reason":"slow_reader"`) {
			t.Errorf("log: %s", log)
		}
	})
}

func TestCancelReachesTheUpstream(t *testing.T) {
	arrived, cancelled := make(chan bool), make(chan bool)
	eachPair(t, func(_ http.ResponseWriter, r *http.Request) {
		arrived <- true
		<-r.Context().Done()
		cancelled <- true
	}, func(t *testing.T, r *rig, c *http.Client) {
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			<-arrived
			cancel()
		}()
		if _, err := c.Do(r.request("GET", "/", nil).WithContext(ctx)); err == nil {
			t.Error("got a reply")
		}
		<-cancelled
	})
}

func TestBodiesOfEverySizeArriveWhole(t *testing.T) {
	eachPair(t, func(w http.ResponseWriter, r *http.Request) {
		body := must(io.ReadAll(r.Body))
		w.Header().Set("Content-Length", fmt.Sprint(r.ContentLength))
		_, _ = w.Write(body)
	}, func(t *testing.T, r *rig, c *http.Client) {
		for _, size := range []int{0, 1, smallBuffer - 1, smallBuffer, smallBuffer + 1, maxBuffered, maxBuffered + 1, 1 << 20} {
			body := strings.Repeat("abcdefg", size/7+1)[:size]
			if res := r.do(c, r.request("POST", "/", strings.NewReader(body))); res.body != body || res.ContentLength != int64(size) || res.Close {
				t.Errorf("size %d: got %d bytes, length %d, close %t", size, len(res.body), res.ContentLength, res.Close)
			}
		}
	})
}

func TestEarlyReplyArrivesWhileTheCallerIsSilent(t *testing.T) {
	eachPair(t, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		_, _ = r.Body.Read(make([]byte, 1))
		w.Header().Set("Content-Length", "2")
		w.WriteHeader(http.StatusRequestEntityTooLarge)
		fmt.Fprint(w, "no")
	}, func(t *testing.T, r *rig, c *http.Client) {
		body, feed := io.Pipe()
		defer feed.Close()
		go fmt.Fprint(feed, "a beginning")
		if res := r.do(c, r.request("POST", "/", body)).want(t, 413, ""); res.body != "no" {
			t.Errorf("got %q", res.body)
		}
	})
}

// acceptsEarly is an upstream that replies to each head, and then counts the body.
func acceptsEarly(r *rig, reply string) (counts chan int64) {
	counts = make(chan int64, 10)
	dial := func(context.Context, string, string) (net.Conn, error) {
		near, far := memnet.Pipe()
		go func() {
			defer far.Close()
			for in := bufio.NewReader(far); ; {
				req, err := http.ReadRequest(in)
				if err != nil {
					return
				}
				_, _ = io.WriteString(far, reply)
				n, _ := io.Copy(io.Discard, req.Body)
				counts <- n
			}
		}()
		return near, nil
	}
	for _, transport := range r.plan.Load().upstreams["up"].Client.Transports {
		transport.DialContext = dial
	}
	return counts
}

func TestUploadThatIsAcceptedEarlyArrivesWhole(t *testing.T) {
	const pieces, piece = 4, 100 << 10
	data := strings.Repeat("x", piece)
	for _, reply := range []string{"HTTP/1.1 202 Accepted\r\nContent-Length: 2\r\n\r\nok", "HTTP/1.1 204 No Content\r\n\r\n"} {
		for _, c := range []struct{ field, piece, end string }{
			{fmt.Sprint("Content-Length: ", pieces*piece), data, ""},
			{"Transfer-Encoding: chunked", fmt.Sprintf("%x\n%s\n", piece, data), "0\n\n"},
		} {
			synctest.Test(t, func(t *testing.T) {
				r := startInMemory(t, simple("http://up.test", "", "")+"access_log: stdout", nil)
				counts, w := acceptsEarly(r, reply), r.dial("")
				for range 2 {
					w.send("PUT / HTTP/1.1\nHost: a\n" + c.field + "\n\n" + c.piece)
					if res := w.reply(); res.StatusCode/100 != 2 || res.Close {
						t.Fatalf("got %d, close %t", res.StatusCode, res.Close)
					}
					for range pieces - 1 {
						time.Sleep(senderTimeout - time.Second)
						w.send(c.piece)
					}
					w.send(c.end)
					if n := <-counts; n != pieces*piece {
						t.Errorf("%s: the upstream got %d bytes", c.field, n)
					}
				}
			})
		}
	}
}

func TestUploadThatStopsAfterItsReplyIsEnded(t *testing.T) {
	for reply, most := range map[string]time.Duration{"204 No Content": 2*senderTimeout + time.Second, "304 Not Modified": time.Second} {
		synctest.Test(t, func(t *testing.T) {
			r := startInMemory(t, simple("http://up.test", "", ""), nil)
			counts, began := acceptsEarly(r, "HTTP/1.1 "+reply+"\r\n\r\n"), time.Now()
			r.dial("PUT / HTTP/1.1\nHost: a\nContent-Length: 999999\n\nsome").reply()
			if n := <-counts; n != 4 || time.Since(began) > most {
				t.Errorf("%s: the upstream got %d bytes, and was left after %v", reply, n, time.Since(began))
			}
		})
	}
}

func TestRefusalOfAnUploadGoesAheadOfTheStreamsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, simple("http://up.test", "max_body: 1", ""), consuming)
		for size, ahead := range map[int]bool{100: false, 8 << 20: true} {
			res := must(r.h2.Do(r.request("PUT", "/", strings.NewReader(strings.Repeat("x", size)))))
			began := time.Now()
			r.read(res, nil).want(t, 413, "large_body")
			if lead := time.Since(began); lead > 0 != ahead {
				t.Errorf("%d bytes: the head was %v ahead", size, lead)
			}
		}
	})
}
