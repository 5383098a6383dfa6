package proxy

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/h2/h2test"
)

// scripted starts a proxy whose HTTP/2 upstream answers each request by script.
func scripted(t *testing.T, script func(p *h2test.Peer, stream uint32)) *rig {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer conn.Close()
				if p, err := h2test.New(conn); err == nil {
					p.Serve(func(f h2test.Frame) bool {
						if f.Type == http2.FrameHeaders {
							script(p, f.StreamID)
						}
						return true
					})
				}
			}()
		}
	}()
	return start(t, simple("http://"+l.Addr().String(), "", "protocol: http2"))
}

func TestCallerNeverGetsABadLength(t *testing.T) {
	for lengths, want := range map[string]string{
		"4": "[4]", "4|4": "[4]", "4|3": "[]", "3, 4": "[]", "+4": "[]", "-4": "[]", "four": "[]", "": "[]", "99999999999999999999": "[]",
	} {
		r := scripted(t, func(p *h2test.Peer, stream uint32) {
			var fields []string
			for length := range strings.SplitSeq(lengths, "|") {
				fields = append(fields, "content-length", length)
			}
			p.Head(stream, false, 200, fields...)
			p.Data(stream, true, []byte("text"))
		})
		res := r.get("/").want(t, 200, "")
		if got := fmt.Sprint(res.Header["Content-Length"]); got != want || res.body != "text" {
			t.Errorf("%q: got %s and %q, want %s", lengths, got, res.body, want)
		}
	}
}

func TestLengthIsNoTrailer(t *testing.T) {
	r := scripted(t, func(p *h2test.Peer, stream uint32) {
		p.Head(stream, false, 200, "trailer", "content-length, x-sum")
		p.Data(stream, false, []byte("text"))
		p.Fields(stream, true, "content-length", "1", "x-sum", "7")
	})
	text := string(must(io.ReadAll(r.dial("GET / HTTP/1.1\nHost: a\nConnection: close\n\n"))))
	if strings.Contains(text, "Content-Length") || !strings.Contains(text, "X-Sum: 7") {
		t.Errorf("got %q", text)
	}
}

func TestBodyThatDiffersFromItsLengthIsCut(t *testing.T) {
	for _, length := range []string{"3", "5"} {
		r := scripted(t, func(p *h2test.Peer, stream uint32) {
			p.Head(stream, false, 200, "content-length", length)
			p.Data(stream, true, []byte("text"))
		})
		if res, err := r.h1.Get(r.url); err == nil {
			if body, err := io.ReadAll(res.Body); err == nil && res.StatusCode == http.StatusOK {
				t.Errorf("length %s: got %q as a whole reply", length, body)
			}
			res.Body.Close()
		}
	}
}

func TestStalledBodyOfDeclaredLengthIsCut(t *testing.T) {
	for _, c := range []struct {
		keys  string
		pause time.Duration
		whole bool
	}{
		{"", 2 * time.Minute, false},
		{"timeout: 1s", 50 * time.Second, true},
		{"timeout: 3m", 2 * time.Minute, true},
		{"timeout: none", 2 * time.Minute, true},
		{"body_idle_timeout: none", 2 * time.Minute, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := startInMemory(t, simple("http://up.test", "", c.keys), func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Length", "4")
				for range 4 {
					fmt.Fprint(w, "x")
					w.(http.Flusher).Flush()
					time.Sleep(c.pause)
				}
			})
			res := must(r.h1.Get(r.url))
			defer res.Body.Close()
			if _, err := io.ReadAll(res.Body); (err == nil) != c.whole {
				t.Errorf("%q: got %v", c.keys, err)
			}
		})
	}
}
