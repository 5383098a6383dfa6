// Package differential sends the same generated requests and scripted replies
// through net/http and through Evenkeel, and compares all that a server or a
// caller can see. It runs in memory, on a fake clock.
//
// The seed is fixed. To search further:
//
//	go test ./differential -rapid.seed=0 -rapid.checks=50000
package differential

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"pgregory.net/rapid"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/memnet"
)

func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "1000"), flag.Set("rapid.nofailfile", "true")); err != nil {
		log.Fatal(err)
	}
	log.SetOutput(io.Discard) // net/http logs what it dislikes in a reply.
	os.Exit(m.Run())
}

// settings are those of the http.Transport that both contenders come from.
type settings struct {
	NoGzip, NoKeepAlive bool
	ContinueWait        time.Duration
	Wrapped             bool          // The conn is of a type that cannot be polled.
	Deadline            time.Duration // The dialer sets it on the conn, unless it is zero.
}

func drawSettings(t *rapid.T) settings {
	return settings{
		NoGzip: rarely(t, "no gzip"), NoKeepAlive: rarely(t, "no keep-alive"), Wrapped: rarely(t, "wrapped"),
		ContinueWait: oneOf(t, "continue wait", time.Second, 0),
	}
}

// transport gives the far end of each conn that it dials to serve.
func (s settings) transport(serve func(net.Conn)) *http.Transport {
	return &http.Transport{
		DisableCompression: s.NoGzip, DisableKeepAlives: s.NoKeepAlive, ExpectContinueTimeout: s.ContinueWait,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			near, far := memnet.Pipe()
			if s.Deadline > 0 {
				_ = near.SetDeadline(time.Now().Add(s.Deadline))
			}
			serve(far)
			if s.Wrapped {
				return struct{ net.Conn }{near}, nil
			}
			return near, nil
		},
	}
}

// contender is what is put in front of the http.Transport: nothing, or Evenkeel.
type contender func(*http.Transport) *http.Client

// compare plays a script for each contender, and wants the same account of both.
func compare(t *rapid.T, play func(contender) []string) {
	var want, got []string
	rapid.SyncTest(t, func(*rapid.T) {
		want = play(func(t *http.Transport) *http.Client { return &http.Client{Transport: t} })
		got = play(func(t *http.Transport) *http.Client { return &http.Client{Transport: evenkeel.From(t)} })
	})
	for i := range max(len(want), len(got)) {
		if i >= min(len(want), len(got)) || want[i] != got[i] {
			t.Fatalf("after\n%s\nnet/http:\n%s\nEvenkeel:\n%s", lines(want[:i]), lines(want[i:]), lines(got[i:]))
		}
	}
}

func lines(account []string) (text string) {
	for _, line := range account {
		text += fmt.Sprintf("\t%.600s\n", line)
	}
	return text
}

func oneOf[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

func rarely(t *rapid.T, label string) bool { return rapid.Uint32().Draw(t, label)%8 == 7 }

// call is a RoundTrip and the reading of its response, on a goroutine.
type call struct {
	done   chan struct{}
	cancel context.CancelFunc

	mu     sync.Mutex // It guards the fields below.
	seen   []string
	events []string // It lists the trace's events.
	failed bool     // There was no response, or its body ended in an error.
}

func start(c *http.Client, r request) *call {
	ctx, cancel := context.WithCancel(context.Background())
	x := &call{done: make(chan struct{}), cancel: cancel}
	if r.Traced {
		ctx = httptrace.WithClientTrace(ctx, x.trace())
	}
	req, closes := r.build()
	req = req.WithContext(ctx)
	go func() {
		defer close(x.done)
		before := fmt.Sprint(req.Header, req.URL, req.ContentLength, req.Close)
		resp, err := c.Transport.RoundTrip(req)
		x.failed = err != nil
		switch {
		case !x.failed:
			x.read(req, resp)
		case r.faulty(): // A race decides whether net/http gives the body's error or its effect.
			x.note(&x.seen, "no response")
		default:
			x.note(&x.seen, "no response: %s", kind(err))
		}
		time.Sleep(time.Second) // A body may be closed after RoundTrip has returned.
		x.note(&x.seen, "request unchanged: %t, all bodies closed: %t", before == fmt.Sprint(req.Header, req.URL, req.ContentLength, req.Close), closes())
	}()
	return x
}

func (x *call) read(req *http.Request, resp *http.Response) {
	x.note(&x.seen, "status %d %q, %s %d.%d, own request: %t", resp.StatusCode, resp.Status, resp.Proto, resp.ProtoMajor, resp.ProtoMinor, resp.Request == req)
	x.note(&x.seen, "header %q", resp.Header)
	x.note(&x.seen, "length %d, encoding %q, close %t, uncompressed %t", resp.ContentLength, resp.TransferEncoding, resp.Close, resp.Uncompressed)
	x.note(&x.seen, "announced %q", resp.Trailer)
	body, err := io.ReadAll(resp.Body)
	x.failed = err != nil
	x.note(&x.seen, "body: %s, %d bytes %q", kind(err), len(body), body)
	if err == nil {
		x.note(&x.seen, "trailer %q", resp.Trailer)
	}
	resp.Body.Close()
}

func (x *call) note(to *[]string, format string, args ...any) {
	x.mu.Lock()
	defer x.mu.Unlock()
	*to = append(*to, fmt.Sprintf(format, args...))
}

func (x *call) trace() *httptrace.ClientTrace {
	event := func(format string, args ...any) { x.note(&x.events, format, args...) }
	return &httptrace.ClientTrace{
		GetConn:              func(to string) { event("GetConn %s", to) },
		GotConn:              func(info httptrace.GotConnInfo) { event("GotConn reused=%t idle=%t", info.Reused, info.WasIdle) },
		WroteHeaders:         func() { event("WroteHeaders") },
		Wait100Continue:      func() { event("Wait100Continue") },
		WroteRequest:         func(info httptrace.WroteRequestInfo) { event("WroteRequest %s", kind(info.Err)) },
		GotFirstResponseByte: func() { event("GotFirstResponseByte") },
		Got100Continue:       func() { event("Got100Continue") },
		PutIdleConn:          func(err error) { event("PutIdleConn %s", kind(err)) },
		Got1xxResponse: func(code int, header textproto.MIMEHeader) error {
			event("Got1xxResponse %d %q", code, header)
			return nil
		},
	}
}

// await lets the server take turns until the call ends, and returns what it heard.
func (x *call) await(turn func() []string) (heard []string) {
	defer x.cancel()
	for range 10 {
		heard = append(heard, turn()...)
		select {
		case <-x.done:
			return heard
		default:
		}
	}
	x.note(&x.seen, "hangs")
	x.cancel()
	<-x.done
	return heard
}

// kind is what a program can tell of an error.
func kind(err error) string {
	if err == nil {
		return "ok"
	}
	text, _, _ := strings.Cut(err.Error(), `"`)
	if broken, ok := errors.AsType[http2.StreamError](err); ok && broken.Code == http2.ErrCodeProtocol {
		return fmt.Sprint("protocol error on stream ", broken.StreamID)
	}
	if text == "http: unexpected EOF reading trailer" || text == "http: suspiciously long trailer after chunked body" {
		return io.ErrUnexpectedEOF.Error() // Evenkeel reports this, since no trailer here is long.
	}
	return text
}
