package h1

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h1wire"
)

func TestBodiesOfEverySizeAndKindArrive(t *testing.T) {
	everywhere(t, func(r *rig) {
		for _, size := range []int{1, h1wire.SmallestBuffer, pieceSize, inlineLimit, inlineLimit + 1, 300_000} {
			text := strings.Repeat("0123456", size/7+1)[:size]
			path := filepath.Join(r.TempDir(), "body")
			equal(r, os.WriteFile(path, []byte(text), 0o600), nil)
			for _, length := range []int{size, -1} {
				for _, body := range []io.Reader{strings.NewReader(text), iotest.DataErrReader(strings.NewReader(text)), must(os.Open(path))} {
					req := request(r.Context(), http.MethodPut, body)
					req.ContentLength = int64(length)
					done := r.start(req)
					heard := r.hearHead()
					equal(r, heard.ContentLength, req.ContentLength)
					equal(r, r.readAll(heard.Body), text)
					r.uploaded(done)
				}
			}
		}
	})
}

// uploaded replies to a request that the peer has read, with no race between
// the reply and the writer's last steps.
func (r *rig) uploaded(done <-chan result) {
	r.Helper()
	r.say(okReply)
	resp := r.answered(<-done)
	equal(r, resp.Body.(*body).upload.await(time.Minute), true)
	equal(r, r.readAll(resp.Body), "ok")
	r.kept()
}

func TestWrongLengthNeverMakesAWholeRequest(t *testing.T) {
	for _, c := range []struct {
		declared int64
		phrase   string
	}{{3, "ContentLength=3 with Body length 5"}, {7, "ContentLength=7 with Body length 5"}} {
		for _, body := range []func() io.Reader{
			func() io.Reader { return strings.NewReader("hello") },
			func() io.Reader { return stream(strings.NewReader("hello")) },
		} {
			inMemory(t, func(r *rig) {
				req := request(r.Context(), http.MethodPost, body())
				req.ContentLength = c.declared
				r.mentions((<-r.start(req)).err, c.phrase)
				r.conn.Close(exchange.Shutdown)
				if heard, err := http.ReadRequest(r.heard); err == nil {
					_, err = io.ReadAll(heard.Body)
					equal(r, err, io.ErrUnexpectedEOF)
				}
			})
		}
	}
}

func TestBodyErrorReachesTheCallerUnchanged(t *testing.T) {
	everywhere(t, func(r *rig) {
		fault := errors.New("disk on fire")
		body := stream(io.MultiReader(strings.NewReader("start"), iotest.ErrReader(fault)))
		equal(r, <-r.start(request(r.Context(), http.MethodPost, body)), result{nil, exchange.Failed, fault})
		<-body.closed
		r.lost(exchange.Broken)
	})
}

func TestFullDuplex(t *testing.T) {
	for _, method := range []string{http.MethodPost, http.MethodConnect} {
		everywhere(t, func(r *rig) {
			from, to := io.Pipe()
			done := r.start(request(r.Context(), method, from))
			var heard io.Reader = r.hearHead().Body
			if method == http.MethodConnect {
				heard = r.heard
			}
			r.say(statusOK + "\r\n")
			resp := r.answered(<-done)
			for _, word := range []string{"ping", "pong"} {
				p := make([]byte, 4)
				_, _ = io.WriteString(to, word)
				must(io.ReadFull(heard, p))
				r.say(string(p))
				must(io.ReadFull(resp.Body, p))
				equal(r, string(p), word)
			}
			resp.Body.Close()
			r.lost(exchange.Cancelled)
			for err := error(nil); err == nil; { // until the body is closed
				_, err = io.WriteString(to, "more")
			}
		})
	}
}

// trailing sets a request's trailer as its body ends.
type trailing struct {
	req   *http.Request
	value string
}

func (t trailing) Read([]byte) (int, error) {
	t.req.Trailer.Set("Sum", t.value)
	return 0, io.EOF
}

func TestTrailersAreReadAfterTheBody(t *testing.T) {
	inMemory(t, func(r *rig) {
		post := func(value string) <-chan result {
			req := request(r.Context(), http.MethodPost, nil)
			req.Trailer = http.Header{"Sum": nil}
			req.Body = stream(io.MultiReader(strings.NewReader("data"), trailing{req, value}))
			return r.start(req)
		}
		done := post("42")
		heard := r.hearHead()
		equal(r, r.readAll(heard.Body), "data")
		equal(r, heard.Trailer.Get("Sum"), "42")
		r.uploaded(done)

		r.mentions((<-post("42\r\nInjected: yes")).err, `invalid trailer field value for "Sum"`)
		r.lost(exchange.Broken)
	})
}

func TestBodyOfUnknownLengthOnAGetIsProbed(t *testing.T) {
	inMemory(t, func(r *rig) {
		for _, c := range []struct {
			text        string
			delay, head time.Duration
			chunked     bool
		}{{"", 0, 0, false}, {"query", 0, 0, true}, {"", time.Hour, probeWait, true}, {"query", time.Hour, probeWait, true}} {
			from, to := io.Pipe()
			time.AfterFunc(c.delay, func() {
				_, _ = io.Copy(to, strings.NewReader(c.text))
				to.Close()
			})
			start := time.Now()
			done := r.start(request(r.Context(), http.MethodGet, from))
			heard := r.hearHead()
			equal(r, time.Since(start), c.head)
			equal(r, heard.TransferEncoding != nil, c.chunked)
			equal(r, r.readAll(heard.Body), c.text)
			r.uploaded(done)
		}
	})
}

func TestEarlyRefusalIsNeverLost(t *testing.T) {
	payload := make([]byte, 16<<20)
	for range 10 {
		everywhere(t, func(r *rig) {
			done := r.start(request(r.Context(), http.MethodPut, bytes.NewReader(payload)))
			r.hearHead()
			r.say("HTTP/1.1 413 Too Large\r\nConnection: close\r\nContent-Length: 2\r\n\r\nno")
			r.peer.Close()
			resp := r.answered(<-done)
			equal(r, r.readAll(resp.Body), "no")
			clear(payload[:1<<20]) // the race detector would see a writer that still had it
			r.lost(exchange.NotReusable)
		})
	}
}

func TestHalfSentRequestIsNeverPooled(t *testing.T) {
	inMemory(t, func(r *rig) {
		from, _ := io.Pipe()
		body := stream(from)
		done, start := r.start(request(r.Context(), http.MethodPut, body)), time.Now()
		r.hearHead()
		r.say("HTTP/1.1 204 No Content\r\n\r\n")
		r.answered(<-done)
		equal(r, time.Since(start), writeGrace)
		r.lost(exchange.NotReusable)
		<-body.closed
	})
}

func TestCancelledUploadIsNeverFinished(t *testing.T) {
	for name, prepare := range map[string]func(*http.Request){
		"blocked body":  func(req *http.Request) { req.Body, _ = io.Pipe() },
		"blocked write": func(req *http.Request) { req.Body = io.NopCloser(bytes.NewReader(make([]byte, 1<<20))) },
		"huge head":     func(req *http.Request) { req.Header.Set("Pad", strings.Repeat("a", 1<<20)) },
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(r *rig) {
				ctx, cancel := context.WithTimeout(r.Context(), time.Second)
				defer cancel()
				req := request(ctx, http.MethodPut, nil)
				prepare(req)
				equal(r, <-r.start(req), result{nil, exchange.Failed, context.DeadlineExceeded})
				r.lost(exchange.Cancelled)
				r.wasAsked()
			})
		})
	}
}

func TestHeadLargerThanTheSocketArrives(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.warm()
		req, pad := r.get(), strings.Repeat("a", 6<<20)
		req.Header.Set("Pad", pad)
		done := r.start(req)
		equal(r, r.hearHead().Header.Get("Pad"), pad)
		r.uploaded(done)
	})
}

func TestExpect(t *testing.T) {
	const forbidden = "HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n"
	expecting := func(name string, script func(*rig, <-chan result, io.Reader)) {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(r *rig) {
				r.settings.ExpectContinueTimeout = time.Second
				req := request(r.Context(), http.MethodPut, strings.NewReader("data"))
				req.Header.Set("Expect", "100-continue")
				done, body := r.start(req), r.hearHead().Body
				r.say("HTTP/1.1 103 Early Hints\r\n\r\n")
				r.settle()
				equal(r, r.heard.Buffered(), 0)
				script(r, done, body)
			})
		})
	}
	const goOn = "HTTP/1.1 100 Continue\r\n\r\n"
	expecting("100", func(r *rig, done <-chan result, body io.Reader) {
		start := time.Now()
		r.say(goOn + goOn)
		equal(r, r.readAll(body), "data")
		equal(r, time.Since(start), 0)
		r.uploaded(done)
	})
	expecting("silence and a late 100", func(r *rig, done <-chan result, body io.Reader) {
		start := time.Now()
		equal(r, r.readAll(body), "data")
		equal(r, time.Since(start), time.Second)
		r.say(goOn)
		r.uploaded(done)
	})
	expecting("403", func(r *rig, done <-chan result, body io.Reader) {
		r.say(forbidden + "\r\n")
		equal(r, r.answered(<-done).StatusCode, 403)
		equal(r, r.readAll(body), "data")
		r.kept()
	})
	expecting("403 and close", func(r *rig, done <-chan result, _ io.Reader) {
		r.say(forbidden + "Connection: close\r\n\r\n")
		equal(r, r.answered(<-done).StatusCode, 403)
		equal(r, r.readAll(r.heard), "")
		r.lost(exchange.NotReusable)
	})
}

// leaky takes so many bytes and then fails, while its reads go on waiting.
type leaky struct {
	net.Conn
	takes int
}

func (l leaky) Write([]byte) (int, error) { return l.takes, io.ErrClosedPipe }

func TestWriteErrorSaysWhetherAnythingWasSent(t *testing.T) {
	for takes, want := range []exchange.Outcome{exchange.Unsent, exchange.Unanswered} {
		on(t, media[:1], func(r *rig) {
			link, peer := r.medium.connect(r.T)
			c := leaky{link.Conn, takes}
			r = rigOn(r.T, r.medium, exchange.Link{Conn: c, Raw: c}, peer)
			equal(r, <-r.start(r.get()), result{nil, want, io.ErrClosedPipe})
			r.lost(exchange.Broken)
		})
	}
}
